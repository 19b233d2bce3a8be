"""Pins files on a farm, and uploads those that it lacks."""

from collections.abc import Iterable, Iterator

from hintfarm._blobs import Blob, stage
from hintfarm._request import Mlir
from hintfarm._retry import Call
from hintfarm_core.content import check_pin_name
from hintfarm_core.errors import NotFoundError
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.pins_pb2 import PinRequest

_DIGESTS_IN_A_MESSAGE = 10_000


async def pin(call: Call, name: str, contents: Iterable[Digest | Mlir]) -> None:
    check_pin_name(name)
    blobs: dict[str, Blob] = {}
    digests = []
    for content in contents:
        if not isinstance(content, Digest):
            blob = await stage(call, content, keep_on_disk=True)
            blobs[blob.digest.sha256], content = blob, blob.digest
        digests.append(content)

    def messages() -> Iterator[PinRequest]:
        for start in range(0, len(digests) or 1, _DIGESTS_IN_A_MESSAGE):
            yield PinRequest(name=name, digests=digests[start : start + _DIGESTS_IN_A_MESSAGE])

    while missing := (
        await call.retry(lambda: call.transport.call("Pin", messages(), call.seconds_left()))
    ).missing:
        for digest in missing:
            if digest.sha256 not in blobs:
                raise NotFoundError(f"the farm does not have the blob {digest.sha256}, so nothing was pinned")
            await blobs.pop(digest.sha256).upload(call)
