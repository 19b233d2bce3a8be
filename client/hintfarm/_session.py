"""Implements the client's methods once, for both the blocking and the asyncio client."""

import hashlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

from hintfarm._artifacts import Artifacts, Spooled
from hintfarm._blobs import Blob, download, download_artifact, stage
from hintfarm._eviction import EvictionRetry, send_with_uploads
from hintfarm._models.sources import is_model
from hintfarm._preferences import report_ignored, require_preferences
from hintfarm._request import Request, listed, request_message, with_mlir
from hintfarm._results import Response, Result
from hintfarm._retry import Call, Connection
from hintfarm._transport import StatusError
from hintfarm_core.errors import NotFoundError
from hintfarm_core.v1 import jobs_pb2, pins_pb2, status_pb2
from hintfarm_core.v1.compile_pb2 import CompileRequest, CompileResponse, TargetResult
from hintfarm_core.v1.farm_pb2 import CancelRequest, Progress, SubmitRequest, WatchRequest

if TYPE_CHECKING:
    from hintfarm._models.model import ImportedModel

OnProgress = Callable[[Progress], object]

_REMEMBERED_SOURCES = 4096


class Staged(NamedTuple):
    """Pairs a request's message with the blobs that the farm may ask for."""

    message: CompileRequest
    blobs: list[Blob]
    model: "ImportedModel | None"


class Session:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # The farm has received these blobs, so sending their digests is most likely enough.
        self._sent: set[str] = set()
        self._knows_preferences = False

    def call(self, deadline: float | None) -> Call:
        return Call(self._connection, deadline)

    async def cancel(self, submission: str, deadline: float | None) -> None:
        await self.call(deadline).rpc("Cancel", CancelRequest(id=submission))

    async def capabilities(self, deadline: float | None) -> status_pb2.GetCapabilitiesResponse:
        answer = await self.call(deadline).rpc("GetCapabilities", status_pb2.GetCapabilitiesRequest())
        return cast(status_pb2.GetCapabilitiesResponse, answer)

    async def status(self, usage: bool, deadline: float | None) -> status_pb2.GetStatusResponse:
        answer = await self.call(deadline).rpc("GetStatus", status_pb2.GetStatusRequest(usage=usage))
        return cast(status_pb2.GetStatusResponse, answer)

    async def jobs(self, limit: int, deadline: float | None) -> jobs_pb2.ListJobsResponse:
        answer = await self.call(deadline).rpc("ListJobs", jobs_pb2.ListJobsRequest(limit=limit))
        return cast(jobs_pb2.ListJobsResponse, answer)

    async def cancel_job(self, job: str, deadline: float | None) -> None:
        await self.call(deadline).rpc("CancelJob", jobs_pb2.CancelJobRequest(id=job))

    async def pins(self, deadline: float | None) -> list[pins_pb2.PinSummary]:
        return list((await self.call(deadline).rpc("ListPins", pins_pb2.ListPinsRequest())).pins)

    async def unpin(self, name: str, deadline: float | None) -> None:
        await self.call(deadline).rpc("Unpin", pins_pb2.UnpinRequest(name=name))

    async def purge(self, keys: Sequence[str], everything: bool, tenant: str, deadline: float | None) -> int:
        request = status_pb2.PurgeRequest(keys=listed(keys), all=everything, tenant=tenant)
        return int((await self.call(deadline).rpc("Purge", request)).results)

    async def compile(
        self, request: Request, deadline: float | None, on_progress: OnProgress | None
    ) -> Response:
        call = self.call(deadline)
        staged = await self.stage(call, request)

        def attempt() -> Awaitable[CompileResponse]:
            if on_progress:
                return _compile_with_progress(call, staged.message, on_progress)
            return call.transport.call("Compile", staged.message, call.seconds_left())

        retry = EvictionRetry()
        while True:
            answer = await send_with_uploads(call, staged.blobs, attempt)
            self._remember(staged)
            try:
                return await complete(call, answer, request.download, staged)
            except NotFoundError as cause:
                if error := retry.result_lost(staged.message, cause):
                    raise error from None

    async def submit(self, request: Request, deadline: float | None) -> str:
        call = self.call(deadline)
        staged = await self.stage(call, request)

        async def attempt() -> str:
            answer = await call.transport.call(
                "Submit", SubmitRequest(request=staged.message), call.seconds_left()
            )
            return str(answer.id)

        return await send_with_uploads(call, staged.blobs, attempt)

    async def watch(
        self, submission: str, deadline: float | None, on_progress: OnProgress | None, with_data: bool
    ) -> Response:
        call = self.call(deadline)
        answer = await call.retry(lambda: _watch(call, submission, on_progress))
        return await complete(call, answer, with_data)

    async def stage(self, call: Call, request: Request) -> Staged:
        model = None
        if is_model(request.source):
            request, model = await call.transport.blocking(partial(with_mlir, request))
        message = request_message(request)
        if message.options.prefer and not self._knows_preferences:
            await require_preferences(call)
            self._knows_preferences = True
        parts = [(request.source, message.source)]
        if request.tuning_spec is not None:
            parts.append((request.tuning_spec, message.options.tuning_spec))
        blobs = []
        for source, content in parts:
            blob = await stage(call, source)
            blob.put(content, inline=blob.digest.sha256 not in self._sent)
            blobs.append(blob)
        return Staged(message, blobs, model)

    def _remember(self, staged: Staged) -> None:
        if len(self._sent) > _REMEMBERED_SOURCES:
            self._sent.clear()
        self._sent.update(blob.digest.sha256 for blob in staged.blobs)


async def complete(
    call: Call, answer: CompileResponse, with_data: bool, staged: Staged | None = None
) -> Response:
    """Download what did not fit in the answer. Raise NotFoundError if some of it has been evicted."""
    results = []
    for result in answer.results:
        if result.HasField("detached"):
            target, cached = result.target, result.cached
            result.ParseFromString(await download(call, result.detached))
            result.target, result.cached = target, cached
        report_ignored(result, staged.message.options.prefer if staged else ())
        artifacts = await _artifacts(call, result) if with_data else None
        results.append(Result(result, artifacts, staged.model if staged else None))
    return Response(answer, results)


async def _artifacts(call: Call, result: TargetResult) -> Mapping[str, bytes]:
    artifacts: dict[str, bytes | Spooled] = {}
    for artifact in result.artifacts:
        data, digest = artifact.data, artifact.digest
        intact = hashlib.sha256(data).hexdigest() == digest.sha256
        artifacts[artifact.name] = data if intact else await download_artifact(call, digest)
        artifact.ClearField("data")
    small = {name: data for name, data in artifacts.items() if isinstance(data, bytes)}
    return small if len(small) == len(artifacts) else Artifacts(artifacts)


async def _compile_with_progress(
    call: Call, request: CompileRequest, on_progress: OnProgress
) -> CompileResponse:
    """Submit and watch a request. As with Compile, the farm cancels the work if the caller disconnects."""
    submitted = await call.transport.call(
        "Submit", SubmitRequest(request=request, needs_watcher=True), call.seconds_left()
    )
    try:
        return await _watch(call, submitted.id, on_progress)
    except StatusError as status:
        # Submitting again joins the same jobs, and also works after Redis has lost the submission.
        if status.code == "NOT_FOUND":
            raise StatusError("UNAVAILABLE", status.message) from None
        raise


async def _watch(call: Call, submission: str, on_progress: OnProgress | None) -> CompileResponse:
    with closing(call.transport.stream("Watch", WatchRequest(id=submission), call.seconds_left())) as stream:
        while (event := await stream.receive()) is not None:
            call.record_success()
            if event.HasField("response"):
                response: CompileResponse = event.response
                return response
            if on_progress and event.HasField("progress"):
                on_progress(event.progress)
    raise StatusError("UNAVAILABLE", "the stream ended before the result")
