"""Recovers from cache evictions: it uploads a missing source again, and recompiles a lost result."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from hintfarm._blobs import Blob
from hintfarm._retry import Call, MissingContentError
from hintfarm._transport import T
from hintfarm_core.errors import NotFoundError, UnavailableError
from hintfarm_core.v1.compile_pb2 import CompileRequest

_ATTEMPTS = 3


@dataclass
class EvictionRetry:
    """Counts the evictions that one request has met, and decides whether to send it again."""

    uploads: int = 0
    lost_results: int = 0

    def allow_upload(self) -> bool:
        self.uploads += 1
        return self.uploads <= _ATTEMPTS

    def result_lost(self, request: CompileRequest, cause: NotFoundError) -> UnavailableError | None:
        """Prepare the request to be sent again, or return the error to give up with."""
        self.lost_results += 1
        # Normally the farm sees the loss itself, and compiles only what is missing.
        request.skip_cache |= self.lost_results == _ATTEMPTS - 1
        message = f"the farm lost the result {_ATTEMPTS} times; its cache may be too small: {cause}"
        return UnavailableError(message) if self.lost_results == _ATTEMPTS else None


async def send_with_uploads(
    call: Call, blobs: Sequence[Blob], attempt: Callable[[], Awaitable[T]], *, upload_first: bool = False
) -> T:
    """Run `attempt` with retries, and upload the blobs whenever the farm lacks them."""
    retry = EvictionRetry(uploads=int(upload_first))
    while True:
        for blob in blobs if retry.uploads else ():
            await blob.upload(call)
        try:
            return await call.retry(attempt)
        except MissingContentError:
            if not retry.allow_upload():
                raise
