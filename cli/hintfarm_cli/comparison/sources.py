"""Expands a command line's files and manifests into the sources of a comparison."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from hintfarm._build.entries import Manifest
from hintfarm._build.manifest import read_manifest
from hintfarm._models.names import Names
from hintfarm._models.sources import import_model, is_model
from hintfarm_core.comparison.plan import MAX_SOURCES
from hintfarm_core.errors import RequestError
from hintfarm_core.request import check_source_size
from hintfarm_core.v1.blob_pb2 import Content
from hintfarm_core.v1.compare_pb2 import CompareRequest, CompareSource


class Sources:
    """Holds each file, and each entry of each `.toml` manifest, with the models among them imported."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = list(dict.fromkeys(paths))
        self._manifests = {
            each: read_manifest(each) for each in self._paths if each.suffix.lower() == ".toml"
        }
        listed = (entry.source for each in self._manifests.values() for entry in each.entries())
        self.models = {each: import_model(each) for each in {*self._paths, *listed} if is_model(each)}
        # For each source that has been added to a request.
        self.files: list[Path] = []

    def add_to(self, request: CompareRequest, *, as_outputs: bool = False) -> None:
        """Add them to a request that has its arms. `as_outputs` names them as a build names its folders."""
        names = Counter(path.name for path in self._paths)
        own_targets = not all(arm.target for arm in request.arms)
        for path in self._paths:
            if path in self._manifests:
                self._add_manifest(request, path, own_targets, as_outputs)
            elif own_targets:
                raise RequestError(f"name a target with -t: only a manifest has its own, and {path} is none")
            else:
                name = os.fsencode(path.name if names[path.name] == 1 else path).decode(errors="replace")
                name = f"{PurePath(name).stem}/{request.arms[0].target}" if as_outputs else name
                request.sources.add(name=name, content=self._read(path))

    def _add_manifest(self, request: CompareRequest, path: Path, own_targets: bool, as_outputs: bool) -> None:
        manifest = self._manifests[path]
        for source in self._entries(manifest, own_targets, as_outputs):
            source.name += f"/{request.arms[0].target}" * (as_outputs and not own_targets)
            if len(request.sources) == MAX_SOURCES:
                raise RequestError(f"{path}: a comparison takes at most {MAX_SOURCES:,} sources")
            request.sources.append(source)
        # A request has one time limit, so it must be enough for every entry.
        request.timeout_seconds = max(
            request.timeout_seconds, *(build.timeout_seconds for build in manifest.builds)
        )

    def _entries(self, manifest: Manifest, own_targets: bool, as_outputs: bool) -> Iterator[CompareSource]:
        targets = {target for build in manifest.builds for target in build.targets}
        several = own_targets and (as_outputs or len(targets) > 1)
        for entry in manifest.entries():
            for target in entry.targets if own_targets else [""]:
                source = CompareSource(
                    name=f"{entry.name}/{target}" if several else entry.name,
                    content=self._read(entry.source),
                    target=target,
                    options=entry.options,
                )
                if entry.source in self.models:
                    Names([self.models[entry.source].function]).translate(source.options)
                if entry.tuning_spec:
                    source.options.tuning_spec.data = entry.tuning_spec.read_bytes()
                yield source

    def _read(self, path: Path) -> Content:
        self.files.append(path)
        if path in self.models:
            return Content(data=self.models[path].mlir)
        try:
            if path.is_file():
                check_source_size(path.stat().st_size)
        except RequestError as error:
            raise RequestError(f"{path}: {error}") from error
        return Content(data=path.read_bytes())
