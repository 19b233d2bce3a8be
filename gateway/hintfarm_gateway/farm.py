"""Implements each call of the API on top of the store, independently of gRPC."""

import asyncio
import random
import re
from collections.abc import AsyncGenerator, AsyncIterable, Sequence
from contextlib import aclosing
from functools import partial

import structlog

from hintfarm_core.capabilities import fixed_capabilities
from hintfarm_core.content import check_digest, check_pin_name
from hintfarm_core.errors import RequestError
from hintfarm_core.request import check_source_size
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.compile_pb2 import CompileRequest, CompileResponse
from hintfarm_core.v1.farm_pb2 import WatchResponse
from hintfarm_core.v1.jobs_pb2 import ListJobsResponse
from hintfarm_core.v1.pins_pb2 import PinRequest, PinSummary, WantedResult
from hintfarm_core.v1.status_pb2 import (
    GetCapabilitiesResponse,
    GetStatusRequest,
    GetStatusResponse,
    PurgeRequest,
)
from hintfarm_gateway import message_size
from hintfarm_gateway.caller import Caller
from hintfarm_gateway.coalescing import Coalescer
from hintfarm_gateway.errors import DataLossError, ForbiddenError, NoSuchBlobError
from hintfarm_gateway.settings import Settings
from hintfarm_gateway.tenants import TENANT_NAME
from hintfarm_gateway.validation import Validator
from hintfarm_store.errors import DamagedBlobError, FullError, MissingBlobError, UnknownSubmissionError
from hintfarm_store.request import CheckedRequest
from hintfarm_store.store import Store

log = structlog.get_logger()

PURGE_KEYS, PIN_BLOBS = 10_000, 1_000_000
_WANTED_RESULTS = 10_000
_JOBS, _JOBS_AT_MOST = 200, 5000


class Farm:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.settings = settings
        self._store = store
        self._validator = Validator(settings)
        self._coalescer = Coalescer()

    async def compile(self, caller: Caller, request: bytes) -> bytes:
        """Answer an encoded CompileRequest with an encoded CompileResponse.

        A hit takes this path, so a known request is not decoded, and the response is encoded once.
        """
        checked = self._validator.from_bytes(caller, request)
        return await self._coalescer.run((caller.tenant, request), partial(self._encoded, caller, checked))

    async def _encoded(self, caller: Caller, checked: CheckedRequest) -> bytes:
        response = CompileResponse(results=await self._store.compile(checked, caller.origin))
        data = response.SerializeToString()
        if len(data) <= message_size.RESPONSE_BYTES:
            return data
        await self.fit(caller, response)
        return response.SerializeToString()

    async def check(self, caller: Caller, request: CompileRequest) -> None:
        """Validate a request without queueing anything."""
        checked = self._validator.batch_entry(caller, request)
        await self._store.compiler(checked.steps[0].options.compiler_version)

    async def compile_entry(self, caller: Caller, request: CompileRequest) -> CompileResponse:
        """Compile a batch entry. It waits out a rate limit or a full queue, and may return any size."""
        checked = self._validator.batch_entry(caller, request)
        if caller.rate:
            await caller.rate.wait_and_take()
        while True:
            try:
                return CompileResponse(results=await self._store.compile(checked, caller.origin))
            except FullError as error:
                # The jitter keeps a window of waiting entries from retrying all at once.
                await asyncio.sleep(error.retry_seconds * random.uniform(0.2, 1.8))

    async def fit(self, caller: Caller, response: CompileResponse) -> None:
        await message_size.fit(response, partial(self._store.put, caller.tenant))

    async def submit(self, caller: Caller, request: CompileRequest, needs_watcher: bool) -> str:
        return await self._store.submit(self._validator.single(caller, request), needs_watcher, caller.origin)

    async def watch(self, caller: Caller, submission: str) -> AsyncGenerator[WatchResponse]:
        async with aclosing(self._store.watch(caller.tenant, _checked_id(submission))) as events:
            async for event in events:
                if event.HasField("response"):
                    await self.fit(caller, event.response)
                    yield event
                else:
                    for progress in message_size.split_progress(event.progress):
                        yield WatchResponse(progress=progress)

    async def cancel(self, caller: Caller, submission: str) -> None:
        await self._store.cancel(caller.tenant, _checked_id(submission))

    async def upload(self, caller: Caller, digest: Digest, pieces: AsyncIterable[bytes]) -> None:
        check_source_size(check_digest(digest).size)
        await self._store.upload(caller.tenant, digest, pieces)

    async def download(self, caller: Caller, digest: Digest) -> AsyncGenerator[bytes]:
        try:
            async with aclosing(self._store.download(caller.tenant, check_digest(digest))) as pieces:
                async for piece in pieces:
                    yield piece
        except DamagedBlobError as error:
            raise DataLossError(str(error)) from None
        except MissingBlobError as error:
            raise NoSuchBlobError(str(error)) from None

    async def capabilities(self) -> GetCapabilitiesResponse:
        capabilities = fixed_capabilities()
        capabilities.compilers.extend(await self._store.compilers())
        capabilities.limits.default_timeout_seconds = self.settings.default_timeout
        capabilities.limits.max_timeout_seconds = self.settings.max_timeout
        capabilities.limits.batch_window = self.settings.batch_window
        return capabilities

    async def status(self, caller: Caller, request: GetStatusRequest) -> GetStatusResponse:
        status = await self._store.status()
        if request.usage:
            status.cache.usage.extend(await self._store.usage(caller.sees))
            if stored := [each.size_bytes for each in status.cache.usage if each.place != "Redis"]:
                status.cache.blob_store_bytes = sum(stored)
        return status

    async def jobs(self, caller: Caller, limit: int) -> ListJobsResponse:
        return await self._store.jobs(caller.sees, min(limit or _JOBS, _JOBS_AT_MOST))

    async def cancel_job(self, caller: Caller, job: str) -> None:
        await self._store.cancel_job(caller.sees, _checked_id(job), caller.tenant)
        log.info("job cancelled", job=job, by=caller.tenant)

    async def pin(self, caller: Caller, parts: AsyncIterable[PinRequest]) -> list[Digest]:
        """Pin blobs, or return those that the farm lacks."""
        name, digests, results = "", list[Digest](), dict[str, Digest]()
        async for part in parts:
            name = name or check_pin_name(part.name)
            digests += map(check_digest, part.digests)
            for artifacts, digest in part.results.items():
                results[check_digest(Digest(sha256=artifacts)).sha256] = check_digest(digest)
            if len(digests) + len(results) > PIN_BLOBS:
                raise RequestError(f"a pin may have {PIN_BLOBS:,} blobs")
        read = partial(self._store.download, caller.tenant)
        missing = await self._store.pins.add(caller.tenant, check_pin_name(name), digests, results, read)
        if not missing:
            log.info("pinned", tenant=caller.tenant, pin=name, blobs=len(digests))
        return missing

    async def unpin(self, caller: Caller, name: str) -> None:
        await self._store.pins.remove(caller.tenant, check_pin_name(name))
        log.info("unpinned", tenant=caller.tenant, pin=name)

    async def pins(self, caller: Caller) -> list[PinSummary]:
        return await self._store.pins.summaries(caller.tenant)

    async def find_results(self, caller: Caller, wanted: Sequence[WantedResult]) -> list[Digest]:
        if len(wanted) > _WANTED_RESULTS:
            raise RequestError(f"a call may ask for {_WANTED_RESULTS:,} results, not {len(wanted):,}")
        return await self._store.find(caller.tenant, wanted)

    async def purge(self, caller: Caller, request: PurgeRequest) -> int:
        tenant = request.tenant or caller.tenant
        if tenant != caller.tenant and not caller.operator:
            raise ForbiddenError("only an operator may purge another tenant's results")
        if not TENANT_NAME.fullmatch(tenant):
            raise RequestError(f"{tenant[:80]!r} is no tenant's name")
        if bool(request.keys) == request.all:
            raise RequestError("give either keys or all")
        if len(request.keys) > PURGE_KEYS:
            raise RequestError(f"a purge may name {PURGE_KEYS} keys, and this one has {len(request.keys)}")
        keys = [check_digest(Digest(sha256=key.strip().lower())).sha256 for key in request.keys]
        results = await self._store.purge(tenant, keys or None)
        log.info("purged", tenant=tenant, by=caller.tenant, results=results)
        return results


def _checked_id(submission: str) -> str:
    """Validate the id of a submission or a job, which becomes part of a Redis key."""
    if not re.fullmatch(r"[\w-]{1,64}", submission, re.ASCII):
        raise UnknownSubmissionError(f"{submission[:80]!r} is not an id that the farm gave")
    return submission
