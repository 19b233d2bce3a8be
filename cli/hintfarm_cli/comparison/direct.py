"""A comparison's compiles as plain compile calls, for what the Compare RPC does not give.

The request's content must be inline.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing

from hintfarm._client import Client
from hintfarm._request import Request
from hintfarm._results import Result
from hintfarm_core.comparison.builder import Builder
from hintfarm_core.comparison.order import sort_rows
from hintfarm_core.comparison.plan import compile_requests
from hintfarm_core.v1.compare_pb2 import ArmResult, CompareRequest, Comparison
from hintfarm_core.v1.compile_pb2 import CompileRequest, TargetResult


def compare_directly(
    client: Client, request: CompareRequest, on_progress: Callable[[int, int], object]
) -> Comparison:
    """What a gateway would answer, for a client that has none."""
    builder = Builder(request)
    rows = list(builder.head())
    for done, (source, results) in enumerate(_results_by_source(client, request), 1):
        rows += builder.source(source, results)
        on_progress(done, len(request.sources))
    comparison = Comparison()
    for row in (*rows, *builder.tail()):
        comparison.MergeFrom(row)
    sort_rows(comparison)
    return comparison


def with_artifacts(client: Client, request: CompareRequest, rows: Sequence[ArmResult]) -> list[Result | None]:
    """The whole result behind each row, or None for a failed one, which the cache would not have."""
    results: list[Result | None] = [None] * len(rows)
    wanted = [place for place, row in enumerate(rows) if not row.HasField("failure")]
    entries = compile_requests(request, request.sources[rows[0].source])
    for index, result in _batch(client, (entries[rows[place].arm] for place in wanted), download=True):
        results[wanted[index]] = result
    return results


def _results_by_source(client: Client, request: CompareRequest) -> Iterator[tuple[int, list[TargetResult]]]:
    entries = (entry for source in request.sources for entry in compile_requests(request, source))
    ended: dict[int, dict[int, TargetResult]] = defaultdict(dict)
    for index, result in _batch(client, entries, download=False):
        source, arm = divmod(index, len(request.arms))
        ended[source][arm] = result.proto
        if len(ended[source]) == len(request.arms):
            yield source, [each for _, each in sorted(ended.pop(source).items())]


def _batch(client: Client, entries: Iterable[CompileRequest], download: bool) -> Iterator[tuple[int, Result]]:
    with closing(client.compile_batch(_as_request(entry, download) for entry in entries)) as items:
        for item in items:
            if item.error:
                raise item.error
            assert item.response is not None
            yield item.index, item.response[0]


def _as_request(message: CompileRequest, download: bool) -> Request:
    options = message.options
    return Request(
        message.source.data,
        list(message.targets),
        hints=list(options.hints),
        pipeline=options.pipeline,
        flags=list(options.flags),
        tuning_spec=options.tuning_spec.data or None,
        compiler_version=options.compiler_version,
        guards=not options.no_guards,
        intermediates=options.intermediates,
        timeout=message.timeout_seconds or None,
        download=download,
    )
