"""Sends a batch of any length over one stream, a window at a time, and reopens the stream if it breaks."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice

import grpc

from hintfarm._eviction import EvictionRetry
from hintfarm._request import Request
from hintfarm._results import BatchItem
from hintfarm._retry import Call, MissingContentError, exception_for
from hintfarm._session import Session, Staged, complete
from hintfarm._transport import StatusError, Stream
from hintfarm_core.errors import Error, NotFoundError, RequestError
from hintfarm_core.v1.farm_pb2 import CompileBatchRequest, CompileBatchResponse, Refusal

_CODE_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}
# A refusal has no trailer to say how long a full queue needs.
_FULL_QUEUE_SECONDS = 0.5


@dataclass
class _Entry:
    index: int
    request: Request
    staged: Staged
    retry: EvictionRetry = field(default_factory=EvictionRetry)
    # This entry's blobs that another entry has uploaded since this one was sent.
    uploaded: set[str] = field(default_factory=set)

    def message(self) -> CompileBatchRequest:
        return CompileBatchRequest(index=self.index, request=self.staged.message)


async def compile_batch(
    session: Session, requests: Iterable[Request], window: int | None, deadline: float | None
) -> AsyncGenerator[BatchItem]:
    if window is not None and window < 1:
        raise RequestError(f"the window must hold at least one entry, not {window}")
    call = session.call(deadline)
    if window is None:
        capabilities = await session.capabilities(call.seconds_left())
        window = max(1, capabilities.limits.batch_window)
    waiting = enumerate(requests)
    unanswered: dict[int, _Entry] = {}
    while True:
        try:
            with closing(call.transport.stream("CompileBatch", None, call.seconds_left())) as stream:
                for entry in unanswered.values():
                    stream.send(entry.message())
                while True:
                    while len(unanswered) < window and (following := list(islice(waiting, 1))):
                        [(index, request)] = following
                        try:
                            unanswered[index] = _Entry(index, request, await session.stage(call, request))
                        except RequestError as error:
                            yield BatchItem(index, request, None, error)
                        else:
                            stream.send(unanswered[index].message())
                    if not unanswered:
                        return
                    if item := await _receive(call, stream, unanswered):
                        del unanswered[item.index]
                        yield item
        except StatusError as status:
            await call.recover(status)


async def _receive(call: Call, stream: Stream, unanswered: dict[int, _Entry]) -> BatchItem | None:
    """Receive the next answer. Return the finished item, or send its entry again and return None."""
    answer: CompileBatchResponse | None = await stream.receive()
    if answer is None:
        raise StatusError("UNAVAILABLE", "the stream ended before the batch")
    entry = unanswered[answer.index]
    error: Error | None = None
    if answer.HasField("refusal"):
        error = await _refused(call, entry, answer.refusal, unanswered.values())
    else:
        call.record_success()
        try:
            response = await complete(call, answer.response, entry.request.download, entry.staged)
            return BatchItem(entry.index, entry.request, response, None)
        except NotFoundError as cause:
            error = entry.retry.result_lost(entry.staged.message, cause)
    if error:
        return BatchItem(entry.index, entry.request, None, error)
    stream.send(entry.message())
    return None


async def _refused(call: Call, entry: _Entry, refusal: Refusal, window: Iterable[_Entry]) -> Error | None:
    """Remove a refusal's cause if that is possible, and otherwise return its exception."""
    status = StatusError(
        _CODE_NAMES.get(refusal.code, "UNKNOWN"), refusal.message, pushback=_FULL_QUEUE_SECONDS
    )
    if status.code == "UNAVAILABLE":
        # The other entries would fail at this gateway too.
        raise status
    if status.code == "RESOURCE_EXHAUSTED":
        await call.recover(status)
        return None
    error = exception_for(status)
    if not isinstance(error, MissingContentError) or not entry.retry.allow_upload():
        return error
    try:
        await _upload(call, entry, window)
    except RequestError as unreadable:
        return unreadable
    return None


async def _upload(call: Call, entry: _Entry, window: Iterable[_Entry]) -> None:
    """Upload an entry's blobs. A blob that several entries of the window share is uploaded only once."""
    for blob in entry.staged.blobs:
        if blob.digest.sha256 not in entry.uploaded:
            await blob.upload(call)
            for other in window:
                if any(blob.digest == shared.digest for shared in other.staged.blobs):
                    other.uploaded.add(blob.digest.sha256)
    entry.uploaded.clear()
