"""A gateway's side of the store."""

from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterable, Sequence
from contextlib import suppress
from typing import Self

from hintfarm_core.content import digest_of
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_INTERNAL, CompileResponse, TargetResult
from hintfarm_core.v1.farm_pb2 import WatchResponse
from hintfarm_core.v1.report_pb2 import Compiler
from hintfarm_core.v1.status_pb2 import CacheStatus, GetStatusResponse, WorkerStatus
from hintfarm_core.v1.step_pb2 import Step
from hintfarm_store import submissions
from hintfarm_store.attendant import Attendant
from hintfarm_store.backend import RETIRED, Backend
from hintfarm_store.blobs import whole
from hintfarm_store.errors import (
    DamagedBlobError,
    MissingBlobError,
    UnavailableError,
    UnknownSubmissionError,
)
from hintfarm_store.figures import Figures, read_figures
from hintfarm_store.keys import key_table
from hintfarm_store.needs import failed
from hintfarm_store.offer import Offer
from hintfarm_store.order import Order
from hintfarm_store.progress import Tracker
from hintfarm_store.results import Hit, count_lookup
from hintfarm_store.schema import COUNTERS, USUAL_TIMING, Timing, submission_key
from hintfarm_store.submissions import Mode, Standing

_ROUNDS = 3
_UNSETTLED = "the farm keeps losing this request to restarts or upgrades"


class Store:
    """An async context manager. Entering works while Redis is down; any call may raise UnavailableError."""

    def __init__(self, redis: str, cache_redis: str | None = None, timing: Timing = USUAL_TIMING) -> None:
        self._backend = Backend(redis, cache_redis, timing)
        self._results = self._backend.results
        self._offer = Offer(self._backend)
        self._attendant = Attendant(self._backend, self._offer)

    async def __aenter__(self) -> Self:
        await self._attendant.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._attendant.stop()
        await self._backend.close()

    @property
    def healthy(self) -> bool:
        """Whether Redis answered at the last tick."""
        return bool(self._backend.reachable)

    async def compile(self, order: Order) -> list[TargetResult]:
        """Give a result for each step. Work that only this call wants is cancelled soon after the call is.

        Raises UnknownCompilerError, MissingBlobError for content that was not uploaded, and FullError.
        """
        for round_number in range(_ROUNDS):
            compiler, hits = await self._look_up(order, order.inline_bytes, count=round_number == 0)
            if all(hits):
                return [hit.result for hit in hits if hit]
            results = await self._call(order, compiler, hits)
            if results and all(each is not None and each.failure.message != RETIRED for each in results):
                break
            # An upgrade may have replaced the toolchain.
            await self._offer.refresh()
        if not results:
            raise UnavailableError(_UNSETTLED)
        return [
            _vanished(order.tenant, compiler, step) if result is None else result
            for step, result in zip(order.steps, results, strict=True)
        ]

    async def submit(self, order: Order, needs_watcher: bool) -> str:
        """Start a compile, and give its id for `watch` and `cancel`. Raises what `compile` raises."""
        submission = submissions.new_id()
        key, mode = submission_key(order.tenant, submission), Mode.WATCHED if needs_watcher else Mode.ALONE
        for round_number in range(_ROUNDS):
            compiler, hits = await self._look_up(order, 0, count=round_number == 0)
            if await submissions.submit(self._backend, key, order, compiler, hits, mode):
                return submission
            await self._offer.refresh()
        raise UnavailableError(_UNSETTLED)

    async def watch(self, tenant: str, submission: str) -> AsyncGenerator[WatchResponse]:
        """Give progress, and last the response. Raises UnknownSubmissionError, which asks to submit again."""
        key = submission_key(tenant, submission)
        trackers: defaultdict[int, Tracker] = defaultdict(Tracker)
        with self._attendant.bell(key) as bell:
            while True:
                bell.clear()
                seen = [tracker.seen for tracker in trackers.values()]
                standings, inline_bytes = await submissions.read(self._backend, key, seen)
                for index, standing in enumerate(standings):
                    if progress := trackers[index].news(standing):
                        yield WatchResponse(progress=progress)
                if all(standing.ended for standing in standings):
                    break
                await bell.wait()
        results = [each for each in await self._collect(tenant, standings, inline_bytes) if each is not None]
        if len(results) < len(standings):
            raise UnknownSubmissionError("this compile's data has left the cache; submit it again")
        yield WatchResponse(response=CompileResponse(results=results))

    async def cancel(self, tenant: str, submission: str) -> None:
        """End a submission's unfinished targets. Jobs that others wait for go on."""
        await submissions.cancel(self._backend, submission_key(tenant, submission))

    async def upload(self, tenant: str, digest: Digest, pieces: AsyncIterable[bytes]) -> None:
        """Store an input. Raises WrongDigestError, TooLargeError and FullError."""
        await self._backend.inputs.write(tenant, digest, pieces, artifact=False)

    async def download(self, tenant: str, digest: Digest) -> AsyncGenerator[bytes]:
        """Give an artifact or an upload, a MiB at a time. Raises MissingBlobError and DamagedBlobError."""
        try:
            async for chunk in self._results.blobs.read(tenant, digest):
                yield chunk
        except MissingBlobError as error:
            if isinstance(error, DamagedBlobError) or self._backend.cache is self._backend.jobs:
                raise
            async for chunk in self._backend.inputs.read(tenant, digest):
                yield chunk

    async def put(self, tenant: str, data: bytes) -> Digest:
        """Store bytes for a caller to download within the hour."""
        digest = digest_of(data)
        await self._results.blobs.write(tenant, digest, whole(data), artifact=False)
        return digest

    async def get(self, tenant: str, digest: Digest) -> bytes:
        return b"".join([chunk async for chunk in self.download(tenant, digest)])

    async def compiler(self, version: str) -> Compiler:
        """The compiler that `3.13`, `3.13.0` or the empty default stands for."""
        return await self._offer.resolve(version)

    async def compilers(self) -> list[Compiler]:
        """Those on offer, the default first."""
        await self._offer.refresh()
        return self._offer.compilers

    async def status(self) -> GetStatusResponse:
        await self._offer.refresh()
        memory = await self._backend.cache.info("memory")
        steps_run = {kind: int(count) for kind, count in (await self.figures()).steps_run.items()}
        status = GetStatusResponse(
            queues=self._offer.queues,
            cache=CacheStatus(
                used_bytes=memory["used_memory"], max_bytes=memory.get("maxmemory", 0), steps_run=steps_run
            ),
            warnings=await self._backend.warnings(),
        )
        for worker, running in sorted(await self._backend.run("workers")):
            status.workers.append(WorkerStatus.FromString(worker))
            status.workers[-1].running = running
        return status

    async def figures(self) -> Figures:
        if self._attendant.counts:
            await self._attendant.attend([])
        flat = await self._backend.jobs.command("HGETALL", COUNTERS)
        return read_figures(dict(zip(flat[::2], flat[1::2], strict=True)))

    async def purge(self, tenant: str, keys: Sequence[str] | None) -> int:
        """Drop the results under `keys`, or with None all of a tenant's and its blobs. Gives their number."""
        return await self._results.purge(tenant, keys)

    async def _look_up(
        self, order: Order, inline_bytes: int, count: bool
    ) -> tuple[Compiler, list[Hit | None]]:
        compiler = await self._offer.resolve(order.steps[0].options.compiler_version)
        if order.skip_cache:
            return compiler, [None] * len(order.steps)
        hits = await self._results.look_up(order.tenant, order.keys(compiler), inline_bytes)
        for hit in hits if count else ():
            count_lookup(self._attendant.counts, "compile", hit)
        return compiler, hits

    async def _call(
        self, order: Order, compiler: Compiler, hits: list[Hit | None]
    ) -> list[TargetResult | None]:
        """Wait for the targets that missed. None is a lost result, and no results a lost submission."""
        key = submission_key(order.tenant, submissions.new_id())
        with self._attendant.bell(key) as bell, suppress(UnknownSubmissionError):
            accepted = await submissions.submit(self._backend, key, order, compiler, hits, Mode.CALL)
            while accepted:
                await bell.wait()
                bell.clear()
                standings, _ = await submissions.read(self._backend, key)
                if all(standing.ended for standing in standings):
                    return await self._collect(order.tenant, standings, order.inline_bytes)
        return []

    async def _collect(self, tenant: str, standings: list[Standing], room: int) -> list[TargetResult | None]:
        """Fill in the artifacts that fit. A result of which one is missing becomes None."""
        results = [standing.result for standing in standings]
        for index, result in enumerate(results):
            if result is None or room <= 0:
                continue
            fitting = []
            for artifact in result.artifacts:
                if artifact.digest.size <= room:
                    room -= artifact.digest.size
                    fitting.append(artifact)
            try:
                blobs = self._results.blobs.read_each(tenant, [artifact.digest for artifact in fitting])
                contents = [b"".join([chunk async for chunk in chunks]) async for _, chunks in blobs]
            except MissingBlobError:
                results[index] = None
                continue
            for artifact, data in zip(fitting, contents, strict=True):
                artifact.data = data
        return results


def _vanished(tenant: str, compiler: Compiler, step: Step) -> TargetResult:
    message = f"the compile's data left Redis {_ROUNDS} times before it was read; Redis needs more memory"
    result = failed(FAILURE_KIND_INTERNAL, message)
    result.target = step.target
    result.key.CopyFrom(key_table(tenant, compiler, step))
    return result
