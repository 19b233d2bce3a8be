"""Keeps every message under gRPC's limit."""

from collections.abc import Awaitable, Callable, Iterator
from copy import copy

from hintfarm_core.limits import MESSAGE_BYTES
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.compile_pb2 import CompileResponse, TargetResult
from hintfarm_core.v1.farm_pb2 import Progress

# Leaves room for the message that carries the response in a stream.
RESPONSE_BYTES = MESSAGE_BYTES - 1024
# Leaves room for the usual reports, so that little is read from Redis only to be dropped here.
INLINE_BYTES = 3 * 2**20
_PROGRESS_BYTES = 2**20
_MESSAGE_CHARACTERS = 4096


async def fit(response: CompileResponse, put: Callable[[bytes], Awaitable[Digest]]) -> None:
    """Leave out artifact data until a response fits, and if that is not enough, whole results."""
    excess = response.ByteSize() - RESPONSE_BYTES
    if excess <= 0:
        return
    artifacts = [each for result in response.results for each in result.artifacts if each.HasField("data")]
    # The largest go first, since each one that is left out costs the caller a call.
    for artifact in sorted(artifacts, key=lambda each: each.digest.size, reverse=True):
        excess -= len(artifact.data)
        artifact.ClearField("data")
        if excess <= 0:
            return
    for result in sorted(response.results, key=TargetResult.ByteSize, reverse=True):
        data = result.SerializeToString()
        result.CopyFrom(TargetResult(target=result.target, cached=result.cached, detached=await put(data)))
        excess -= len(data) - result.ByteSize()
        if excess <= 0:
            return


def split_progress(progress: Progress) -> Iterator[Progress]:
    """Spread the kernels of a large event over several, without the details of their failures."""
    if progress.ByteSize() <= _PROGRESS_BYTES:
        yield progress
        return
    counts = copy(progress)
    counts.ClearField("kernels")
    part, size = copy(counts), 0
    for kernel in progress.kernels:
        if size > _PROGRESS_BYTES:
            yield part
            part, size = copy(counts), 0
        brief = part.kernels.add(name=kernel.name[:_MESSAGE_CHARACTERS], cached=kernel.cached, key=kernel.key)
        if kernel.HasField("failure"):
            brief.failure.kind = kernel.failure.kind
            brief.failure.message = kernel.failure.message[:_MESSAGE_CHARACTERS]
        size += brief.ByteSize()
    yield part
