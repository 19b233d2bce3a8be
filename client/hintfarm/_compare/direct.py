"""A comparison's compiles as plain compile calls, for what the Compare RPC does not give."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing

from hintfarm._client import Client
from hintfarm._compare.builder import Builder
from hintfarm._compare.order import sort_rows
from hintfarm._compare.plan import compile_requests
from hintfarm._request import Request
from hintfarm._results import Result
from hintfarm.v1.compare_pb2 import CompareRequest, Comparison
from hintfarm.v1.compile_pb2 import CompileRequest


def results_by_source(
    client: Client, request: CompareRequest, download: bool
) -> Iterator[tuple[int, list[Result]]]:
    """Each source's place and its result under each arm. The content must be inline."""
    arms = len(request.arms)
    entries = (
        _as_request(entry, download)
        for source in request.sources
        for entry in compile_requests(request, source)
    )
    ended: dict[int, dict[int, Result]] = defaultdict(dict)
    with closing(client.compile_batch(entries, window=2 * arms)) as items:
        for item in items:
            if item.error:
                raise item.error
            assert item.response is not None
            source, arm = divmod(item.index, arms)
            ended[source][arm] = item.response[0]
            if len(ended[source]) == arms:
                yield source, [result for _, result in sorted(ended.pop(source).items())]


def compare_directly(
    client: Client, request: CompareRequest, on_progress: Callable[[int, int], object]
) -> Comparison:
    """What a gateway would answer, for a client that has none."""
    builder = Builder(request)
    rows = list(builder.head())
    for done, (source, results) in enumerate(results_by_source(client, request, download=False), 1):
        rows += builder.source(source, [result.proto for result in results])
        on_progress(done, len(request.sources))
    comparison = Comparison()
    for row in (*rows, *builder.tail()):
        comparison.MergeFrom(row)
    sort_rows(comparison)
    return comparison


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
