"""Compiles a manifest's outputs on a farm, a window at a time."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from hintfarm._build.entries import Entry, Manifest
from hintfarm._build.lock import Record, planned
from hintfarm._interface import CompileService
from hintfarm_core.errors import NotFoundError, RequestError, UnavailableError
from hintfarm._models.model import ImportedModel
from hintfarm._models.sources import import_model, is_model
from hintfarm._models.weights import WEIGHTS_FILE
from hintfarm._request import Request, option_keywords
from hintfarm._results import BatchItem, Result
from hintfarm_core.compilers import match_compiler
from hintfarm_core.content import digest_of_file
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_INTERNAL, Failure, TargetResult
from hintfarm_core.v1.report_pb2 import Compiler
from hintfarm_core.v1.status_pb2 import GetCapabilitiesResponse

# A CI job may start a farm and build at once, and the gateway is up before the workers are.
FIRST_WORKER_SECONDS = 60.0


@dataclass(frozen=True, kw_only=True)
class _Request(Request):
    entry: Entry
    # One for each of `targets`.
    records: Sequence[Record]


class ManifestCompiler:
    def __init__(self, client: CompileService, manifest: Manifest, *, cache: bool) -> None:
        """Refuse a manifest that this farm cannot build."""
        self._client, self.manifest, self.cache = client, manifest, cache
        capabilities = _capabilities(client)
        self._window = max(1, capabilities.limits.batch_window)
        self._compilers: dict[str, Compiler] = {}
        longest = capabilities.limits.max_timeout_seconds
        for number, build in enumerate(manifest.builds, 1):
            if longest and build.timeout_seconds > longest:
                raise RequestError(f"build[{number}].timeout: this farm allows at most {longest:g} seconds")
            for options in build.variants.values():
                version = options.compiler_version
                self._compilers[version] = _compiler(version, capabilities.compilers, number)

    def results(
        self, needed: Callable[[Record], bool], *, download: bool
    ) -> Generator[tuple[Record, Path, Result]]:
        """Yield the record, source and result of each output that is `needed`, as it finishes."""
        batch = self._client.compile_batch(self._requests(needed, download), window=self._window)
        with closing(batch):
            for item in batch:
                assert isinstance(item.request, _Request)
                for record, result in zip(item.request.records, _results(item, item.request), strict=True):
                    finished = record.with_result(result.proto)
                    if isinstance(model := item.request.source, ImportedModel) and result.ok and model.weights:
                        finished.artifacts[WEIGHTS_FILE] = model.weights_sha256
                    yield finished, item.request.entry.source, result

    def _requests(self, needed: Callable[[Record], bool], download: bool) -> Iterator[_Request]:
        # The entries of one source follow each other.
        imported = lru_cache(1)(_imported)
        for entry in self.manifest.entries():
            options, model = entry.options, imported(entry.source)
            source = model.sha256 if model else _sha256(entry.source)
            compiler = self._compilers[options.compiler_version]
            records = list(filter(needed, (planned(entry, each, source, compiler) for each in entry.targets)))
            if records:
                keywords = option_keywords(options)
                # Pinned, so that a newer worker that joins in the middle does not split the build.
                keywords |= {"compiler_version": compiler.version, "tuning_spec": entry.tuning_spec}
                keywords |= {"timeout": entry.timeout_seconds, "cache": self.cache, "download": download}
                keywords |= {"name": entry.name}
                targets = [record.target for record in records]
                yield _Request(model or entry.source, targets, entry=entry, records=records, **keywords)


def _imported(path: Path) -> ImportedModel | None:
    """Import a model. If that fails, the client tries too, and names the cause as that entry's failure."""
    with suppress(RequestError):
        return import_model(path) if is_model(path) else None
    return None


def _capabilities(client: CompileService) -> GetCapabilitiesResponse:
    deadline = time.monotonic() + FIRST_WORKER_SECONDS
    while not (capabilities := client.capabilities()).compilers:
        if time.monotonic() > deadline:
            raise UnavailableError(f"no worker has joined the farm in {FIRST_WORKER_SECONDS:g} seconds")
        time.sleep(0.25)
    return capabilities


def _compiler(version: str, available: Sequence[Compiler], table: int) -> Compiler:
    if compiler := match_compiler(version, available):
        return compiler
    versions = ", ".join(compiler.version for compiler in available)
    raise NotFoundError(f"build[{table}].compiler_version: no worker has {version!r}; available: {versions}")


def _results(item: BatchItem, request: _Request) -> Sequence[Result]:
    """Return an entry's results. A refused entry becomes a failed result, so that the build goes on."""
    entry, record = request.entry, request.records[0]
    model = request.source if isinstance(request.source, ImportedModel) else None
    is_current = model.is_current if model else _sha256(entry.source) == record.source
    if item.response is None:
        cause = str(item.error)
    elif not is_current or _sha256(entry.tuning_spec) != record.tuning_spec:
        # The lock file could otherwise pair one version's digest with another's artifacts.
        cause = "its source or tuning spec changed during the build; build again"
    else:
        return item.response.results
    failure = Failure(kind=FAILURE_KIND_INTERNAL, message=cause)
    return [Result(TargetResult(target=target, failure=failure), {}) for target in request.targets]


def _sha256(path: Path | None) -> str:
    try:
        return digest_of_file(path).sha256 if path else ""
    except OSError:
        # It was there when the manifest was read. The client names the cause, as that entry's failure.
        return ""
