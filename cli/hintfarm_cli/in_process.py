"""Implements CompileService in this process, for `--local` and for machines that have no Redis."""

import asyncio
import os
import tempfile
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Self, Unpack

from hintfarm._blobs import read_source
from hintfarm._compare import CompareOptions, compare_request
from hintfarm._request import Options, Request, Source, request_message, with_mlir
from hintfarm._results import BatchItem, Response, Result
from hintfarm._session import OnProgress
from hintfarm_cli.capabilities import installed_capabilities
from hintfarm_core.comparison.builder import sort_rows
from hintfarm_core.comparison.fanout import fan_out
from hintfarm_core.errors import RequestError
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.compare_pb2 import Arm, CompareSource, Comparison
from hintfarm_core.v1.compile_pb2 import CompileRequest, CompileResponse
from hintfarm_core.v1.status_pb2 import GetCapabilitiesResponse
from hintfarm_workers.local import LocalFarm


class InProcessClient:
    """Runs the farm's steps with no queue and no cache. A single compile reports no progress."""

    def __enter__(self) -> Self:
        slots = len(os.sched_getaffinity(0))
        self._window = 2 * slots
        self._stack = ExitStack()
        self._blobs = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="hintfarm-")))
        self._pool = self._stack.enter_context(ThreadPoolExecutor(slots))
        # The farm closes before the pool does, which stops the steps that the pool's threads wait for.
        self._farm = self._stack.enter_context(LocalFarm(slots))
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._stack.close()

    def compile(
        self,
        source: Source,
        targets: Sequence[str],
        *,
        on_progress: OnProgress | None = None,
        **options: Unpack[Options],
    ) -> Response:
        return self._compile(Request(source, targets, **options))

    def compile_batch(
        self, requests: Iterable[Request], *, window: int | None = None
    ) -> Generator[BatchItem]:
        waiting = enumerate(requests)
        running: set[Future[BatchItem]] = set()
        while True:
            starting = islice(waiting, (window or self._window) - len(running))
            running |= {self._pool.submit(self._batch_item, *entry) for entry in starting}
            if not running:
                return
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in finished)

    def compare(
        self, sources: Sequence[CompareSource], arms: Sequence[Arm], **options: Unpack[CompareOptions]
    ) -> Comparison:
        request, comparison = compare_request(**options), Comparison()
        request.sources.extend(sources)
        request.arms.extend(arms)

        async def compile_(entry: CompileRequest) -> CompileResponse:
            return await asyncio.wrap_future(self._pool.submit(self._compile_to_disk, entry))

        async def collect() -> None:
            async for done, rows in fan_out(request, compile_, self._window):
                for row in rows:
                    comparison.MergeFrom(row)
                if on_progress := options.get("on_progress"):
                    on_progress(done, len(sources))

        asyncio.run(collect())
        sort_rows(comparison)
        return comparison

    def download(self, digest: Digest) -> bytes:
        return (self._blobs / digest.sha256).read_bytes()

    def capabilities(self) -> GetCapabilitiesResponse:
        capabilities = installed_capabilities()
        capabilities.limits.batch_window = self._window
        return capabilities

    def _batch_item(self, index: int, request: Request) -> BatchItem:
        try:
            return BatchItem(index, request, self._compile(request), None)
        except RequestError as error:
            return BatchItem(index, request, None, error)

    def _compile(self, request: Request) -> Response:
        request, model = with_mlir(request)
        message = request_message(request)
        message.source.data = read_source(request.source)
        if request.tuning_spec is not None:
            message.options.tuning_spec.data = read_source(request.tuning_spec)
        response = self._farm.compile(message) if request.download else self._compile_to_disk(message)
        results = []
        for result in response.results:
            results.append(
                Result(
                    result, {a.name: a.data for a in result.artifacts} if request.download else None, model
                )
            )
            for artifact in result.artifacts:
                artifact.ClearField("data")
        return Response(response, results)

    def _compile_to_disk(self, request: CompileRequest) -> CompileResponse:
        """Compile, and keep the artifacts' bytes in files for `download` instead of in memory."""
        request.omit_artifact_data = False
        response = self._farm.compile(request)
        for result in response.results:
            for artifact in result.artifacts:
                (self._blobs / artifact.digest.sha256).write_bytes(artifact.data)
                artifact.ClearField("data")
        return response
