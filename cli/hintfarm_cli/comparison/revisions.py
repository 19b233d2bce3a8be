"""Compares two revisions: sources, manifests, output folders or lock files, in any mix."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, TypeVar

from hintfarm._build import folder
from hintfarm._build.entries import LOCK_FILE
from hintfarm._build.lock import Record, read_lock
from hintfarm._client import Client
from hintfarm._files import FAILURE, REPORT
from hintfarm._interface import CompileService
from hintfarm._results import Result
from hintfarm._saved import LazyArtifacts, read_result
from hintfarm_cli.comparison.artifacts import as_request
from hintfarm_cli.comparison.sources import Sources
from hintfarm_core.comparison.builder import Builder
from hintfarm_core.comparison.plan import MAX_SOURCES, compile_requests
from hintfarm_core.content import artifact_set, digest_of
from hintfarm_core.errors import NotFoundError, RequestError
from hintfarm_core.v1.compare_pb2 import CompareRequest, Comparison
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_COMPILE, Failure, TargetResult
from hintfarm_core.v1.pins_pb2 import WantedResult
from hintfarm_core.v1.report_pb2 import Compiler

# Connects to the farm, which two folders do not need.
Connect = Callable[[], CompileService]
T = TypeVar("T")


class Output(NamedTuple):
    result: Result
    # The digest of its source, where that is known.
    source: str = ""


# By the output's folder in a build.
Revision = dict[str, Output]


def is_built(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".lock"


def is_edit(old: Output | None, new: Output | None) -> bool:
    """Say whether two outputs may come from different sources."""
    return not (old and new and old.source and old.source == new.source)


def artifacts_of(output: Output) -> str:
    return artifact_set(each.digest.sha256 for each in output.result.proto.artifacts)


def read_built(path: Path, connect: Connect) -> Revision:
    """Read an output folder or a lock file. The farm supplies what does not lie beside the lock file."""
    lock = path / LOCK_FILE if path.is_dir() else path
    if not lock.exists():
        found = sorted({each.parent for name in (REPORT, FAILURE) for each in path.rglob(name)})
        if not found:
            raise RequestError(f"there is no {LOCK_FILE} in {path}, and no {REPORT} in or below it")
        return {
            _text(each.relative_to(path)): Output(read_result(each)) for each in _within_limit(found, path)
        }
    records, root = _within_limit(list(read_lock(lock, "compare another one")), path), lock.parent
    missing = [each for each in records if not each.failure and any(folder.mismatches(root, each))]
    fetched = dict(_fetch(missing, lock, connect)) if missing else {}
    return {
        each.folder: Output(fetched.get(each.folder) or _saved(root, each), each.source) for each in records
    }


def compile_revision(
    sources: Sources, request: CompareRequest, timeout: float | None, connect: Connect
) -> Revision:
    """Compile a source or a manifest under the request's one arm."""
    sources.add_to(request, as_outputs=True)
    request.timeout_seconds = timeout or request.timeout_seconds
    entries = [compile_requests(request, source)[0] for source in request.sources]
    revision, client = {}, connect()
    requests = (as_request(each, cache=not request.skip_cache, download=False) for each in entries)
    with closing(client.compile_batch(requests)) as items:
        for item in items:
            if item.error:
                raise item.error
            assert item.response is not None
            result, source = item.response[0].proto, request.sources[item.index]
            if result.HasField("failure") and (model := sources.models.get(sources.files[item.index])):
                model.name_operator(result.failure)
            revision[source.name] = Output(_on_farm(result, client), digest_of(source.content.data).sha256)
    return revision


def pair_outputs(old: Revision, new: Revision) -> dict[str, tuple[Output | None, Output | None]]:
    """Pair outputs by their folders. Where each side has one source, its name may differ."""
    if len(old) == len(new) == 1:
        old = dict(zip(new, old.values(), strict=True))
    elif all(len({name.rpartition("/")[0] for name in side}) == 1 for side in (old, new)):
        old, new = ({each.result.target: each for each in side.values()} for side in (old, new))
    if old.keys().isdisjoint(new):
        raise RequestError(f"the two have no output in common, such as {min(old)!r} and {min(new)!r}")
    return {name: (old.get(name), new.get(name)) for name in sorted(old.keys() | new.keys())}


def compare_outputs(
    paths: Sequence[Path], pairs: dict[str, tuple[Output | None, Output | None]], gates: CompareRequest
) -> Comparison:
    request = CompareRequest(fail_on=gates.fail_on, min_instructions=gates.min_instructions)
    for path in paths:
        request.arms.add(name=_text(path))
    for name in pairs:
        request.sources.add(name=name)
    builder, comparison = Builder(request), Comparison()
    rows = list(builder.head())
    for index, (old, new) in enumerate(pairs.values()):
        rows += builder.source(
            index, [_without_times(each) for each in (old, new)], is_edit=is_edit(old, new)
        )
    for row in (*rows, *builder.tail()):
        comparison.MergeFrom(row)
    return comparison


def _without_times(output: Output | None) -> TargetResult | None:
    """A build's folder has no times, and those of two compiles on different days say nothing."""
    if output is None:
        return None
    for report in (output.result.report, *output.result.report.kernels) if output.result.ok else ():
        report.ClearField("stages")
    return output.result.proto


def _saved(root: Path, record: Record) -> Result:
    if not record.failure:
        return read_result(root / record.folder, record.farm_artifacts)
    failure = Failure(kind=FAILURE_KIND_COMPILE, message=f"it failed when it was built ({record.failure})")
    return Result(TargetResult(target=record.target, failure=failure), {})


def _fetch(records: Sequence[Record], lock: Path, connect: Connect) -> Iterator[tuple[str, Result]]:
    if not isinstance(client := connect(), Client):
        raise RequestError(
            f"the outputs of {lock} do not lie beside it, so it needs the farm that built them"
        )
    for record, result in zip(records, client.find_results(list(map(_wanted, records))), strict=True):
        if result is None:
            raise NotFoundError(
                f"{lock}: the farm no longer has {record.folder}. Build that revision again, or compare its "
                "output folder; `hintfarm build --pin` keeps a build on the farm"
            )
        result.cached = True
        yield record.folder, _on_farm(result, client)


def _wanted(record: Record) -> WantedResult:
    compiler = Compiler(
        version=record.compiler_version,
        build=record.compiler_build,
        pipeline_revision=record.pipeline_revision,
    )
    artifacts = artifact_set(record.farm_artifacts.values())
    return WantedResult(
        artifacts=artifacts, target=record.target, pipeline=record.pipeline, compiler=compiler
    )


def _on_farm(result: TargetResult, client: CompileService) -> Result:
    return Result(result, LazyArtifacts(result, lambda artifact: client.download(artifact.digest)))


def _within_limit(outputs: list[T], path: Path) -> list[T]:
    if not 1 <= len(outputs) <= MAX_SOURCES:
        raise RequestError(
            f"{path} has {len(outputs):,} outputs, and a comparison takes 1 to {MAX_SOURCES:,}"
        )
    return outputs


def _text(path: Path) -> str:
    return os.fsencode(path).decode(errors="replace")
