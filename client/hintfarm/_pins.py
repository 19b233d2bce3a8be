"""Pins files on a farm, uploads those that it lacks, and finds results by their artifacts."""

from collections.abc import Iterable, Iterator, Sequence

from hintfarm._blobs import Blob, download, stage
from hintfarm._request import Mlir
from hintfarm._retry import Call
from hintfarm_core.content import artifact_set, check_pin_name
from hintfarm_core.errors import NotFoundError
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_core.v1.pins_pb2 import FindResultsRequest, PinRequest, WantedResult

_DIGESTS_IN_A_MESSAGE = 10_000


async def pin(
    call: Call, name: str, contents: Iterable[Digest | Mlir], results: Iterable[TargetResult] = ()
) -> None:
    check_pin_name(name)
    blobs: dict[str, Blob] = {}

    async def staged(content: Digest | Mlir) -> Digest:
        if isinstance(content, Digest):
            return content
        blob = await stage(call, content, keep_on_disk=True)
        blobs[blob.digest.sha256] = blob
        return blob.digest

    digests = [await staged(each) for each in contents]
    named = [
        (
            artifact_set(each.digest.sha256 for each in result.artifacts),
            await staged(result.SerializeToString()),
        )
        for result in results
    ]

    def messages() -> Iterator[PinRequest]:
        for start in range(0, max(len(digests), len(named), 1), _DIGESTS_IN_A_MESSAGE):
            part = slice(start, start + _DIGESTS_IN_A_MESSAGE)
            yield PinRequest(name=name, digests=digests[part], results=dict(named[part]))

    while missing := (
        await call.retry(lambda: call.transport.call("Pin", messages(), call.seconds_left()))
    ).missing:
        for digest in missing:
            if digest.sha256 not in blobs:
                raise NotFoundError(f"the farm does not have the blob {digest.sha256}, so nothing was pinned")
            await blobs.pop(digest.sha256).upload(call)


async def find_results(call: Call, wanted: Sequence[WantedResult]) -> list[TargetResult | None]:
    answer = await call.rpc("FindResults", FindResultsRequest(wanted=wanted))
    return [
        TargetResult.FromString(await download(call, each)) if each.size else None for each in answer.results
    ]
