"""Defines the asyncio client."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from typing import Self, Unpack

from hintfarm._batch import compile_batch
from hintfarm._blobs import download
from hintfarm._compare import Arms, CompareOptions, Sources, compare
from hintfarm._connect import Settings, destination
from hintfarm._grpc_aio import AsyncTransport
from hintfarm._pins import find_results, pin
from hintfarm._request import Mlir, Options, Request, Source
from hintfarm._results import BatchItem, Response
from hintfarm._session import OnProgress, Session
from hintfarm_core.errors import RequestError
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.compare_pb2 import Comparison
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_core.v1.jobs_pb2 import ListJobsResponse
from hintfarm_core.v1.pins_pb2 import PinSummary, WantedResult
from hintfarm_core.v1.status_pb2 import GetCapabilitiesResponse, GetStatusResponse


class AsyncClient:
    """Offers the methods of Client as coroutines. Cancelling a task cancels its compile.

    It may be created outside an event loop, and belongs to the event loop of its first call.
    """

    def __init__(self, address: str | Sequence[str] | None = None, **settings: Unpack[Settings]) -> None:
        self._farm = destination(address, **settings)
        self._transport: AsyncTransport | None = None
        self._session: Session | None = None
        self._closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._closed = True
        if self._transport:
            await self._transport.close()

    async def compile(
        self,
        source: Source,
        targets: Sequence[str],
        *,
        deadline: float | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[Options],
    ) -> Response:
        session = await self._open()
        return await session.compile(Request(source, targets, **options), deadline, on_progress)

    async def compile_batch(
        self, requests: Iterable[Request], *, window: int | None = None, deadline: float | None = None
    ) -> AsyncGenerator[BatchItem]:
        async with aclosing(compile_batch(await self._open(), requests, window, deadline)) as items:
            async for item in items:
                yield item

    async def compare(
        self,
        sources: Sources,
        arms: Arms,
        *,
        deadline: float | None = None,
        **options: Unpack[CompareOptions],
    ) -> Comparison:
        session = await self._open()
        return await compare(session.call(deadline), sources, arms, **options)

    async def submit(
        self,
        source: Source,
        targets: Sequence[str],
        *,
        deadline: float | None = None,
        **options: Unpack[Options],
    ) -> str:
        session = await self._open()
        return await session.submit(Request(source, targets, **options), deadline)

    async def watch(
        self,
        submission: str,
        *,
        deadline: float | None = None,
        on_progress: OnProgress | None = None,
        download: bool = True,
    ) -> Response:
        session = await self._open()
        return await session.watch(submission, deadline, on_progress, download)

    async def cancel(self, submission: str, *, deadline: float | None = None) -> None:
        session = await self._open()
        await session.cancel(submission, deadline)

    async def download(self, digest: Digest, *, deadline: float | None = None) -> bytes:
        session = await self._open()
        return await download(session.call(deadline), digest)

    async def capabilities(self, *, deadline: float | None = None) -> GetCapabilitiesResponse:
        session = await self._open()
        return await session.capabilities(deadline)

    async def status(self, *, usage: bool = False, deadline: float | None = None) -> GetStatusResponse:
        session = await self._open()
        return await session.status(usage, deadline)

    async def jobs(self, *, limit: int = 0, deadline: float | None = None) -> ListJobsResponse:
        session = await self._open()
        return await session.jobs(limit, deadline)

    async def cancel_job(self, job: str, *, deadline: float | None = None) -> None:
        session = await self._open()
        await session.cancel_job(job, deadline)

    async def pin(
        self,
        name: str,
        contents: Iterable[Digest | Mlir],
        *,
        results: Iterable[TargetResult] = (),
        deadline: float | None = None,
    ) -> None:
        session = await self._open()
        await pin(session.call(deadline), name, contents, results)

    async def find_results(
        self, wanted: Sequence[WantedResult], *, deadline: float | None = None
    ) -> list[TargetResult | None]:
        session = await self._open()
        return await find_results(session.call(deadline), wanted)

    async def unpin(self, name: str, *, deadline: float | None = None) -> None:
        session = await self._open()
        await session.unpin(name, deadline)

    async def pins(self, *, deadline: float | None = None) -> list[PinSummary]:
        session = await self._open()
        return await session.pins(deadline)

    async def purge(
        self,
        keys: Sequence[str] = (),
        *,
        everything: bool = False,
        tenant: str = "",
        deadline: float | None = None,
    ) -> int:
        session = await self._open()
        return await session.purge(keys, everything, tenant, deadline)

    async def _open(self) -> Session:
        if self._closed:
            raise RequestError("the client is closed")
        if self._session is None and self._farm.start:
            await asyncio.to_thread(self._farm.start)
        # Another task may have got here first.
        if self._session is None:
            self._transport = AsyncTransport(self._farm.addresses, self._farm.credentials)
            self._session = self._farm.session(self._transport)
        return self._session
