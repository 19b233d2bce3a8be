"""Models a parsed manifest: its [[build]] tables, and the entries that they expand to."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

from hintfarm._build.sources import Source
from hintfarm._build.warning_policy import WarningPolicy, names_output
from hintfarm_core.errors import RequestError
from hintfarm_core.v1.compile_pb2 import CompileOptions

LOCK_FILE = "hintfarm.lock"


class Entry(NamedTuple):
    """Describes one source under one hint set and one flag set. Each of its targets gives one output."""

    # Folders joined by `/`. An output lies in `name/target`.
    name: str
    source: Path
    targets: tuple[str, ...]
    # Canonical, and shared between entries: copy before changing. The tuning spec is in it as a digest.
    options: CompileOptions
    tuning_spec: Path | None
    # 0 means the farm's default.
    timeout_seconds: float


@dataclass(frozen=True)
class Build:
    """Holds one [[build]] table, which expands to the product of its sources, variants and targets."""

    name: str
    sources: list[Source]
    # By the names of the hint set and the flag set, joined by `/`.
    variants: dict[str, CompileOptions]
    targets: tuple[str, ...]
    tuning_spec: Path | None
    timeout_seconds: float
    warnings: WarningPolicy

    def entries(self) -> Iterator[Entry]:
        for source, (variant, options) in product(self.sources, self.variants.items()):
            name = "/".join(filter(None, (self.name, source.name, variant)))
            yield Entry(
                name, Path(source.path), self.targets, options, self.tuning_spec, self.timeout_seconds
            )


@dataclass(frozen=True)
class Manifest:
    builds: list[Build]
    # If there are any, the manifest stands only for the outputs that one of the globs and targets names.
    only: Sequence[str] = ()
    only_targets: Sequence[str] = ()

    def part(self, patterns: Sequence[str], targets: Sequence[str]) -> "Manifest":
        """Return a part of the manifest. Refuse a glob or a target that names nothing."""
        asked = [(each, Manifest(self.builds, [each], targets)) for each in patterns]
        for text, part in asked + [(each, Manifest(self.builds, patterns, [each])) for each in targets]:
            if not any(part.folders()):
                raise RequestError(f"{text!r} names none of the outputs to build; --list shows them")
        return Manifest(self.builds, patterns, targets)

    @property
    def is_part(self) -> bool:
        return bool(self.only or self.only_targets)

    def entries(self) -> Iterator[Entry]:
        """Yield the entries in the manifest's order, without reading any source."""
        for entry in (entry for build in self.builds for entry in build.entries()):
            if targets := tuple(each for each in entry.targets if self._has(entry.name, each)):
                yield entry._replace(targets=targets)

    def folders(self) -> Iterator[str]:
        return (f"{entry.name}/{target}" for entry in self.entries() for target in entry.targets)

    @property
    def output_count(self) -> int:
        if self.is_part:
            return sum(1 for _ in self.folders())
        return sum(len(build.sources) * len(build.variants) * len(build.targets) for build in self.builds)

    def _has(self, name: str, target: str) -> bool:
        is_named = not self.only or any(names_output(each, f"{name}/{target}") for each in self.only)
        return is_named and target in (self.only_targets or [target])


def check_name(name: str) -> str:
    """Refuse a name that would escape the output folder, or clash with the build's own files."""
    parts = name.split("/")
    if not name.isprintable():
        raise RequestError(f"{name!r} cannot name an output: it has an invisible character")
    if re.search(r"[\\:]", name) or not all(parts):
        raise RequestError(f"{name!r} cannot name an output: it must be a relative path without \\ or :")
    if any(part.startswith(".") or part.lower() == LOCK_FILE or len(part.encode()) > 255 for part in parts):
        raise RequestError(
            f"{name!r} cannot name an output: no part may start with a dot, pass 255 bytes or be {LOCK_FILE}"
        )
    return name
