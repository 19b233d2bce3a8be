"""Expands a command line's files and manifests into the sources of a comparison."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from hintfarm._build.entries import Manifest
from hintfarm._build.manifest import read_manifest
from hintfarm_core.comparison.plan import MAX_SOURCES
from hintfarm_core.errors import RequestError
from hintfarm_core.request import check_source_size
from hintfarm_core.v1.blob_pb2 import Content
from hintfarm_core.v1.compare_pb2 import CompareRequest, CompareSource


def add_sources(request: CompareRequest, paths: Sequence[Path]) -> None:
    """Add each file, and each entry of each `.toml` manifest, to a request that has its arms."""
    paths = list(dict.fromkeys(paths))
    names = Counter(path.name for path in paths)
    own_targets = not all(arm.target for arm in request.arms)
    for path in paths:
        if path.suffix.lower() == ".toml":
            _add_manifest(request, path, own_targets)
        elif own_targets:
            raise RequestError(f"name a target with -t: only a manifest has its own, and {path} is none")
        else:
            name = os.fsencode(path.name if names[path.name] == 1 else path).decode(errors="replace")
            request.sources.add(name=name, content=_read(path))


def _add_manifest(request: CompareRequest, path: Path, own_targets: bool) -> None:
    manifest = read_manifest(path)
    for source in _entries(manifest, own_targets):
        if len(request.sources) == MAX_SOURCES:
            raise RequestError(f"{path}: a comparison takes at most {MAX_SOURCES:,} sources")
        request.sources.append(source)
    # A request has one time limit, so it must be enough for every entry.
    request.timeout_seconds = max(
        request.timeout_seconds, *(build.timeout_seconds for build in manifest.builds)
    )


def _entries(manifest: Manifest, own_targets: bool) -> Iterator[CompareSource]:
    several = own_targets and len({target for build in manifest.builds for target in build.targets}) > 1
    for entry in manifest.entries():
        for target in entry.targets if own_targets else [""]:
            source = CompareSource(
                name=f"{entry.name}/{target}" if several else entry.name,
                content=_read(entry.source),
                target=target,
                options=entry.options,
            )
            if entry.tuning_spec:
                source.options.tuning_spec.data = entry.tuning_spec.read_bytes()
            yield source


def _read(path: Path) -> Content:
    try:
        if path.is_file():
            check_source_size(path.stat().st_size)
    except RequestError as error:
        raise RequestError(f"{path}: {error}") from error
    return Content(data=path.read_bytes())
