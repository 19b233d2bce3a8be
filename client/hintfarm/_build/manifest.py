"""Reads a manifest, and finds its errors before anything is compiled."""

from collections.abc import Callable
from itertools import chain, product
from pathlib import Path
from typing import Any, TypeVar

from hintfarm._build.document import Document, choose, expect
from hintfarm._build.entries import Build, Manifest, check_name
from hintfarm._build.line_index import KeyPath
from hintfarm._build.sources import Source, match, readable_size
from hintfarm._build.warning_policy import WarningPolicy, parse_acceptance, parse_code
from hintfarm._models.names import without_names
from hintfarm._models.sources import SUFFIXES
from hintfarm_core import limits
from hintfarm_core.content import digest_of_file
from hintfarm_core.errors import RequestError
from hintfarm_core.flags import parse_flag
from hintfarm_core.hints import parse_hint
from hintfarm_core.preferences import canonical_preferences
from hintfarm_core.request import canonical_options, check_source_size
from hintfarm_core.targets import parse_target
from hintfarm_core.v1.compile_pb2 import CompileOptions

FORMAT_VERSION = 1
OUTPUTS = 1_000_000
_TOP_KEYS = ("format_version", "defaults", "hint_sets", "flag_sets", "build")
_DEFAULT_KEYS = (
    *("targets", "hints", "hint_sets", "prefer", "flags", "flag_sets", "pipeline", "tuning_spec"),
    *("compiler_version", "guards", "intermediates", "timeout", "fail_on", "accept"),
)
_BUILD_KEYS = ("name", "sources", "exclude", *_DEFAULT_KEYS)
T = TypeVar("T")


def read_manifest(path: Path, output: Path | None = None) -> Manifest:
    """Return the manifest, or raise one RequestError that lists its errors. Globs skip `output`."""
    document = Document(path)
    _check_version(document)
    reader = _Reader(document, path.parent, output)
    manifest = Manifest([_Table(reader, index, table).build() for index, table in enumerate(reader.tables)])
    document.raise_errors()
    if manifest.output_count > OUTPUTS:
        document.add_error((), f"it asks for {manifest.output_count:,} outputs, and the limit is {OUTPUTS:,}")
    else:
        _check_collisions(document, manifest)
    document.raise_errors()
    return manifest


def _check_version(document: Document) -> None:
    version = document.root.get("format_version")
    if version is None:
        document.add_error((), f"start the manifest with the line: format_version = {FORMAT_VERSION}")
    elif type(version) is not int or version != FORMAT_VERSION:
        cause = f"this hintfarm reads only format_version = {FORMAT_VERSION}, not {version!r:.40}"
        document.add_error(("format_version",), cause)
        # The other keys of another format are not errors.
        document.raise_errors()


class _Reader:
    """Reads the defaults and the named sets, which the [[build]] tables share."""

    def __init__(self, document: Document, folder: Path, output: Path | None) -> None:
        self.document, self.folder, self.output = document, folder, output
        root = document.table((), document.root, (*_TOP_KEYS, *_BUILD_KEYS))
        for key in root.keys() - _TOP_KEYS:
            tables = "[defaults] or [[build]]" if key in _DEFAULT_KEYS else "[[build]]"
            named = f"; named sets go under [{key[:-1]}_sets]" if key in ("hints", "flags") else ""
            document.add_error((key,), f"it belongs under {tables}{named}")
        self.defaults = document.table(("defaults",), root.get("defaults", {}), _DEFAULT_KEYS)
        # A model's own names can be checked only when it is imported.
        self.has_models = any(f"{suffix}'" in repr(root.get("build")).lower() for suffix in SUFFIXES)
        self.hint_sets = self._sets(root, "hint_sets", self.hint)
        self.flag_sets = self._sets(root, "flag_sets", parse_flag)
        self.tables: list[object] = root.get("build", [])
        if not isinstance(self.tables, list) or not self.tables:
            document.add_error(("build",), "list the work in [[build]] tables, with two brackets")
            self.tables = []

    def hint(self, text: str) -> str:
        if self.is_named(text):
            parse_hint(without_names(text))
            return text.strip()
        return str(parse_hint(text))

    def preferences(self, text: str) -> list[str]:
        if self.is_named(text):
            canonical_preferences([without_names(text)])
            return [text.strip()]
        return canonical_preferences([text])

    def is_named(self, text: str) -> bool:
        return self.has_models and without_names(text) != text

    def canonical(self, options: CompileOptions) -> CompileOptions:
        """Do as `canonical_options` does, and keep what has a model's names as it was typed."""
        hints, prefer = (sorted(filter(self.is_named, each)) for each in (options.hints, options.prefer))
        options.hints[:] = [each for each in options.hints if each not in hints]
        options.prefer[:] = [each for each in options.prefer if each not in prefer]
        canonical = canonical_options(options)
        canonical.MergeFrom(CompileOptions(hints=hints, prefer=prefer))
        return canonical

    def _sets(self, root: dict[str, Any], key: str, parse: Callable[[str], str]) -> dict[str, list[str]]:
        sets = {}
        for name, value in self.document.table((key,), root.get(key, {})).items():
            with self.document.at((key, name)):
                check_name(name)
            sets[name] = self.document.each((key, name), value, parse)
        return sets


class _Table:
    """Reads one [[build]] table, with the defaults filled in."""

    def __init__(self, reader: _Reader, index: int, table: object) -> None:
        self._reader, self._document = reader, reader.document
        self._here: KeyPath = ("build", index)
        self._own = self._document.table(self._here, table, _BUILD_KEYS)
        self._values = reader.defaults | self._own

    def build(self) -> Build:
        for key in ("sources", "targets"):
            if self._values.get(key, []) == []:
                self._document.add_error(self._key_path(key), f"name at least one of `{key}`")
        spec = self._one("tuning_spec", lambda value: self._tuning_spec(expect(value, str)), None)
        return Build(
            name=self._one("name", lambda value: check_name(expect(value, str)), ""),
            sources=self._sources(),
            variants=self._variants(spec),
            targets=self._targets(),
            tuning_spec=spec,
            timeout_seconds=self._one("timeout", _seconds, 0.0),
            warnings=WarningPolicy(
                frozenset(self._each("fail_on", parse_code)), tuple(self._each("accept", parse_acceptance))
            ),
        )

    def _key_path(self, key: str) -> KeyPath:
        return ("defaults", key) if key in self._values and key not in self._own else (*self._here, key)

    def _one(self, key: str, parse: Callable[[object], T], default: T) -> T:
        with self._document.at(self._key_path(key)):
            if key in self._values:
                return parse(self._values[key])
        return default

    def _each(self, key: str, parse: Callable[[str], T]) -> list[T]:
        return self._document.each(self._key_path(key), self._values.get(key, []), parse)

    def _targets(self) -> tuple[str, ...]:
        targets = tuple(dict.fromkeys(self._each("targets", lambda text: parse_target(text).name)))
        if len(targets) > limits.TARGETS:
            self._document.add_error(self._key_path("targets"), f"a table may have {limits.TARGETS} targets")
        return targets

    def _sources(self) -> list[Source]:
        folder = self._reader.folder
        patterns = self._each("exclude", lambda pattern: [source.path for source in match(pattern, folder)])
        excluded = {path for paths in patterns for path in paths}
        # A file that two patterns match is built once, under the name that the first gives it.
        sources: dict[str, Source] = {}

        def add(pattern: str) -> None:
            found = [
                each for each in match(pattern, folder, self._reader.output) if each.path not in excluded
            ]
            if not found:
                raise RequestError(
                    f"{pattern!r} matches no file{' that is not excluded' if excluded else ''}"
                )
            for source in found:
                with self._document.at(self._key_path("sources"), pattern):
                    sources.setdefault(source.path, _checked(source))

        self._each("sources", add)
        return list(sources.values())

    def _tuning_spec(self, name: str) -> Path:
        found = [source.path for source in match(name, self._reader.folder)]
        if len(found) != 1:
            raise RequestError(f"{name!r} matches {len(found)} files, and must name one")
        if not 0 < readable_size(found[0]) <= limits.TUNING_SPEC_BYTES:
            raise RequestError(
                f"a tuning spec must not be empty or pass {limits.TUNING_SPEC_BYTES // 2**20} MiB"
            )
        return Path(found[0])

    def _variants(self, tuning_spec: Path | None) -> dict[str, CompileOptions]:
        common = CompileOptions(
            hints=self._each("hints", self._reader.hint),
            prefer=chain.from_iterable(self._each("prefer", self._reader.preferences)),
            flags=self._each("flags", parse_flag),
            pipeline=self._one("pipeline", _pipeline, ""),
            compiler_version=self._one("compiler_version", lambda value: expect(value, str), ""),
            no_guards=not self._one("guards", lambda value: expect(value, bool), True),
            intermediates=self._one("intermediates", lambda value: expect(value, bool), False),
        )
        if tuning_spec:
            common.tuning_spec.digest.CopyFrom(digest_of_file(tuning_spec))
        variants = {}
        for (hint_set, hints), (flag_set, flags) in product(
            self._chosen("hint_sets", self._reader.hint_sets),
            self._chosen("flag_sets", self._reader.flag_sets),
        ):
            options = CompileOptions()
            options.CopyFrom(common)
            options.MergeFrom(CompileOptions(hints=hints, flags=flags))
            with self._document.at(self._here):
                variants["/".join(filter(None, (hint_set, flag_set)))] = self._reader.canonical(options)
        return variants

    def _chosen(self, key: str, sets: dict[str, list[str]]) -> list[tuple[str, list[str]]]:
        names = self._each(key, lambda name: choose(name, sets, key[:-1].replace("_", " ")))
        return [(name, sets[name]) for name in names] or [("", [])]


def _pipeline(value: object) -> str:
    return canonical_options(CompileOptions(pipeline=expect(value, str))).pipeline


def _seconds(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e9:
        raise RequestError("expected a positive number of seconds")
    return float(value)


def _checked(source: Source) -> Source:
    try:
        size = readable_size(source.path)
        if not source.path.lower().endswith(SUFFIXES):
            check_source_size(size)
    except RequestError as error:
        raise RequestError(f"{Path(source.path).name!r}: {error}") from error
    check_name(source.name)
    return source


def _check_collisions(document: Document, manifest: Manifest) -> None:
    """Check that no two outputs share a folder or are nested, even if the file system ignores case."""
    owners: dict[str, int] = {}
    advice = "give the tables a `name` each, or match the files with a glob that spans their folders"
    for index, build in enumerate(manifest.builds):
        for entry in build.entries():
            for folder in (f"{entry.name}/{target}" for target in entry.targets):
                if (other := owners.get(folder.casefold())) is not None:
                    also = "two of its sources" if other == index else f"it and build[{other + 1}]"
                    document.add_error(("build", index), f"{also} would both write {folder!r}; {advice}")
                owners[folder.casefold()] = index
    for folder, index in owners.items():
        outer = folder
        while outer := outer.rpartition("/")[0]:
            if outer in owners:
                document.add_error(
                    ("build", index), f"{folder!r} would lie inside the output {outer!r}; {advice}"
                )
