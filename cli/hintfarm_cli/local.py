"""The local fallback: a client whose calls are served in this process, by the farm's own steps."""

import os
import queue
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from google.protobuf.message import Message

from hintfarm._client import Client
from hintfarm._link import Link
from hintfarm._request import Request
from hintfarm._results import Response
from hintfarm._session import OnProgress, Session
from hintfarm._transport import StatusError, Stream, T
from hintfarm_cli.capabilities import own_capabilities
from hintfarm_core.content import check_digest
from hintfarm_core.errors import RequestError
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.compile_pb2 import CompileRequest, CompileResponse
from hintfarm_core.v1.farm_pb2 import (
    CompileBatchRequest,
    CompileBatchResponse,
    DownloadResponse,
    Refusal,
    UploadRequest,
    UploadResponse,
)

_CODES = {"INVALID_ARGUMENT": 3, "FAILED_PRECONDITION": 9}


class LocalClient(Client):
    """Has `compile`, `compile_batch`, `download` and `capabilities`."""

    def __init__(self) -> None:
        self._local = _LocalTransport()
        self._session = _LocalSession(Link(self._local, connect_timeout=0, retry_timeout=0))

    def close(self) -> None:
        self._local.close()


class _LocalSession(Session):
    async def compile(
        self, request: Request, deadline: float | None, on_progress: OnProgress | None
    ) -> Response:
        # Local steps tell nothing of their progress.
        return await super().compile(request, deadline, None)


class _LocalTransport:
    def __init__(self) -> None:
        from hintfarm_workers.local import LocalFarm

        self._farm = LocalFarm()
        self._blobs = tempfile.TemporaryDirectory(prefix="hintfarm-")
        self._slots = len(os.sched_getaffinity(0))
        self._pool = ThreadPoolExecutor(self._slots)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._farm.__exit__()
        self._pool.shutdown()
        self._blobs.cleanup()

    async def call(self, method: str, request: Any, timeout: float | None) -> Any:
        match method:
            case "Compile":
                return self._compile(request)
            case "Upload":
                return self._upload(request)
            case "GetCapabilities":
                capabilities = own_capabilities()
                capabilities.limits.batch_window = 2 * self._slots
                return capabilities
        raise _needs_farm(method)

    def stream(self, method: str, request: Any, timeout: float | None) -> Stream:
        answers = _Answers(lambda entry: self._pool.submit(self._answer, entry))
        if method == "Download":
            answers.put(DownloadResponse(data=self._read(request.digest, "NOT_FOUND")))
            answers.put(None)
        elif method != "CompileBatch":
            raise _needs_farm(method)
        return answers

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def blocking(self, function: Callable[[], T]) -> T:
        return function()

    def _compile(self, sent: CompileRequest) -> CompileResponse:
        request = CompileRequest()
        request.CopyFrom(sent)
        request.omit_artifact_data = False
        for content in (request.source, request.options.tuning_spec):
            if content.HasField("digest"):
                content.data = self._read(content.digest, "FAILED_PRECONDITION")
        try:
            response = self._farm.compile(request)
        except RequestError as error:
            raise StatusError("INVALID_ARGUMENT", str(error)) from None
        for result in response.results if sent.omit_artifact_data else ():
            for artifact in result.artifacts:
                self._path(artifact.digest).write_bytes(artifact.data)
                artifact.ClearField("data")
        return response

    def _answer(self, entry: CompileBatchRequest) -> CompileBatchResponse:
        try:
            return CompileBatchResponse(index=entry.index, response=self._compile(entry.request))
        except StatusError as status:
            refusal = Refusal(code=_CODES[status.code], message=status.message)
            return CompileBatchResponse(index=entry.index, refusal=refusal)

    def _upload(self, pieces: Iterator[UploadRequest]) -> UploadResponse:
        first = next(pieces)
        # Under another name first, since a batch's threads may be reading.
        partial = Path(self._blobs.name, "upload")
        with partial.open("wb") as file:
            file.write(first.data)
            file.writelines(piece.data for piece in pieces)
        partial.replace(self._path(first.digest))
        return UploadResponse(digest=first.digest)

    def _path(self, digest: Digest) -> Path:
        return Path(self._blobs.name, check_digest(digest).sha256)

    def _read(self, digest: Digest, code_if_missing: str) -> bytes:
        try:
            return self._path(digest).read_bytes()
        except FileNotFoundError:
            raise StatusError(code_if_missing, f"there is no blob {digest.sha256}") from None


class _Answers:
    def __init__(self, start: Callable[[Any], Future[Any]]) -> None:
        self._start = start
        self._ended: queue.SimpleQueue[Future[Any] | Message | None] = queue.SimpleQueue()
        self.put = self._ended.put

    def send(self, message: Message) -> None:
        self._start(message).add_done_callback(self.put)

    async def receive(self) -> Any:
        answer = self._ended.get()
        return answer.result() if isinstance(answer, Future) else answer

    def close(self) -> None:
        """What still runs is stopped when the client closes."""


def _needs_farm(method: str) -> RequestError:
    return RequestError(f"{method} needs a farm: install redis-server, or name a server")
