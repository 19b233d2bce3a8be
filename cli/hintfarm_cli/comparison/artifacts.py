"""Fetches the artifacts of a comparison, which the Compare RPC names only by digest."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from hintfarm._interface import CompileService
from hintfarm._request import Request, option_keywords
from hintfarm._results import Result
from hintfarm_core.comparison.plan import compile_requests
from hintfarm_core.errors import NotFoundError
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.compare_pb2 import ArmResult, CompareRequest, Comparison
from hintfarm_core.v1.compile_pb2 import CompileRequest


def assembly_listings(read: Callable[[Digest], bytes], comparison: Comparison) -> dict[str, bytes]:
    """Return each kernel's assembly by SHA-256. An evicted listing is left out, and the page says so."""
    sides = [side for pair in comparison.pairs for side in (pair.baseline, pair.kernel)]
    digests = {side.assembly.sha256: side.assembly for side in sides if side.HasField("assembly")}
    listings = {}
    for sha256, digest in digests.items():
        with suppress(NotFoundError):
            listings[sha256] = read(digest)
    return listings


def full_results(
    client: CompileService, request: CompareRequest, rows: Sequence[ArmResult]
) -> list[Result | None]:
    """Return the result behind each row of one source, or None for a failed row, which is not cached."""
    results: list[Result | None] = [None] * len(rows)
    wanted = [index for index, row in enumerate(rows) if not row.HasField("failure")]
    entries = compile_requests(request, request.sources[rows[0].source])
    with closing(client.compile_batch(as_request(entries[rows[index].arm]) for index in wanted)) as items:
        for item in items:
            if item.error:
                raise item.error
            assert item.response is not None
            results[wanted[item.index]] = item.response[0]
    return results


def as_request(message: CompileRequest, *, cache: bool = True, download: bool = True) -> Request:
    """Convert a message whose content is inline."""
    keywords = option_keywords(message.options)
    keywords |= {"tuning_spec": message.options.tuning_spec.data or None, "timeout": message.timeout_seconds}
    keywords |= {"cache": cache, "download": download}
    return Request(message.source.data, message.targets, **keywords)
