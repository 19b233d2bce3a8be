"""The client's logic for one compile, shared by the blocking and the asyncio client."""

import hashlib
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import Any, NamedTuple

from google.protobuf.message import Message

from hintfarm._blobs import Blob, download, stage
from hintfarm._link import Call, Link, MissingContentError
from hintfarm._request import Request, request_message
from hintfarm._results import Response, Result
from hintfarm._transport import StatusError, T
from hintfarm_core.errors import NotFoundError, UnavailableError
from hintfarm_core.v1.compile_pb2 import CompileRequest, CompileResponse, TargetResult
from hintfarm_core.v1.farm_pb2 import Progress, SubmitRequest, WatchRequest

OnProgress = Callable[[Progress], object]

# How often content or a result may vanish from the farm's cache in one call.
EVICTIONS = 3
_REMEMBERED_SOURCES = 4096


class Staged(NamedTuple):
    """A request as it goes to the farm, with the content that the farm may ask for."""

    message: CompileRequest
    blobs: list[Blob]

    async def upload(self, call: Call) -> None:
        for blob in self.blobs:
            await blob.upload(call)


class Session:
    def __init__(self, link: Link) -> None:
        self.link = link
        # The farm has had these, so their digests will most likely do.
        self._sent: set[str] = set()

    async def ask(self, method: str, request: Message, deadline: float | None) -> Any:
        call = Call(self.link, deadline)
        return await call.retry(lambda: call.transport.call(method, request, call.left()))

    async def compile(
        self, request: Request, deadline: float | None, on_progress: OnProgress | None
    ) -> Response:
        call = Call(self.link, deadline)
        staged = await self.stage(call, request)

        def attempt() -> Awaitable[CompileResponse]:
            if on_progress:
                return _follow(call, staged.message, on_progress)
            return call.transport.call("Compile", staged.message, call.left())

        for evictions in range(1, EVICTIONS + 1):
            answer = await _send(call, staged, attempt)
            self.remember(staged)
            try:
                return await complete(call, answer, request.download)
            except NotFoundError as error:
                cause = error
                # Normally the farm sees the loss itself, and compiles only what is missing.
                staged.message.skip_cache |= evictions == EVICTIONS - 1
        raise result_lost(cause)

    async def submit(self, request: Request, deadline: float | None) -> str:
        call = Call(self.link, deadline)
        staged = await self.stage(call, request)

        async def attempt() -> str:
            answer = await call.transport.call("Submit", SubmitRequest(request=staged.message), call.left())
            return str(answer.id)

        return await _send(call, staged, attempt)

    async def watch(
        self, submission: str, deadline: float | None, on_progress: OnProgress | None, with_data: bool
    ) -> Response:
        call = Call(self.link, deadline)
        answer = await call.retry(lambda: _watch(call, submission, on_progress))
        return await complete(call, answer, with_data)

    async def stage(self, call: Call, request: Request) -> Staged:
        message = request_message(request)
        parts = [(request.source, message.source)]
        if request.tuning_spec is not None:
            parts.append((request.tuning_spec, message.options.tuning_spec))
        blobs = []
        for source, content in parts:
            blob = await stage(call, source)
            blob.put(content, inline=blob.digest.sha256 not in self._sent)
            blobs.append(blob)
        return Staged(message, blobs)

    def remember(self, staged: Staged) -> None:
        if len(self._sent) > _REMEMBERED_SOURCES:
            self._sent.clear()
        for blob in staged.blobs:
            self._sent.add(blob.digest.sha256)


async def complete(call: Call, answer: CompileResponse, with_data: bool) -> Response:
    """Fetch what did not fit in the answer. Raises NotFoundError when some of it has left the cache."""
    results = []
    for result in answer.results:
        if result.HasField("detached"):
            target, cached = result.target, result.cached
            result.ParseFromString(await download(call, result.detached))
            result.target, result.cached = target, cached
        results.append(Result(result, await _artifacts(call, result) if with_data else None))
    return Response(answer, results)


def result_lost(cause: NotFoundError) -> UnavailableError:
    return UnavailableError(
        f"the farm lost the result {EVICTIONS} times; its cache may be too small: {cause}"
    )


async def _artifacts(call: Call, result: TargetResult) -> dict[str, bytes]:
    artifacts = {}
    for artifact in result.artifacts:
        data, digest = artifact.data, artifact.digest
        intact = hashlib.sha256(data).hexdigest() == digest.sha256
        artifacts[artifact.name] = data if intact else await download(call, digest)
        artifact.ClearField("data")
    return artifacts


async def _send(call: Call, staged: Staged, attempt: Callable[[], Awaitable[T]]) -> T:
    for _ in range(EVICTIONS):
        try:
            return await call.retry(attempt)
        except MissingContentError:
            await staged.upload(call)
    return await call.retry(attempt)


async def _follow(call: Call, request: CompileRequest, on_progress: OnProgress) -> CompileResponse:
    """Compile with progress. Like a Compile call, the work is cancelled when the caller leaves."""
    submitted = await call.transport.call(
        "Submit", SubmitRequest(request=request, needs_watcher=True), call.left()
    )
    try:
        return await _watch(call, submitted.id, on_progress)
    except StatusError as status:
        # Submitting again joins the same jobs, and also works after Redis has lost the submission.
        if status.code == "NOT_FOUND":
            raise StatusError("UNAVAILABLE", status.message) from None
        raise


async def _watch(call: Call, submission: str, on_progress: OnProgress | None) -> CompileResponse:
    with closing(call.transport.stream("Watch", WatchRequest(id=submission), call.left())) as stream:
        while (event := await stream.receive()) is not None:
            call.answered()
            if event.HasField("response"):
                response: CompileResponse = event.response
                return response
            if on_progress and event.HasField("progress"):
                on_progress(event.progress)
    raise StatusError("UNAVAILABLE", "the stream ended before the result")
