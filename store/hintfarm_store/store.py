"""A gateway's side of the store: it looks results up, submits jobs, and waits for them."""

from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Self

from hintfarm_core.content import digest_of
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_INTERNAL, CompileResponse, TargetResult
from hintfarm_core.v1.farm_pb2 import WatchResponse
from hintfarm_core.v1.jobs_pb2 import ListJobsResponse
from hintfarm_core.v1.pins_pb2 import WantedResult
from hintfarm_core.v1.report_pb2 import Compiler
from hintfarm_core.v1.status_pb2 import CacheStatus, CacheUsage, GetStatusResponse, WorkerStatus
from hintfarm_core.v1.step_pb2 import Step
from hintfarm_store import finding, listing, submissions
from hintfarm_store.backend import RETIRED, Backend
from hintfarm_store.blob_store import Location
from hintfarm_store.blobs import as_stream
from hintfarm_store.collector import Collector, Retention
from hintfarm_store.errors import (
    BlobStoreError,
    DamagedBlobError,
    MissingBlobError,
    UnavailableError,
    UnknownSubmissionError,
)
from hintfarm_store.heartbeat import Heartbeat
from hintfarm_store.history import History
from hintfarm_store.keys import key_table
from hintfarm_store.metrics import Metrics, parse_metrics
from hintfarm_store.pins import Pins
from hintfarm_store.progress import Tracker
from hintfarm_store.request import CheckedRequest
from hintfarm_store.results import Hit, count_lookup
from hintfarm_store.schema import DEFAULT_TIMING, PREFIX, Timing, submission_key
from hintfarm_store.script_arguments import failed
from hintfarm_store.submissions import Asked, Mode, TargetState
from hintfarm_store.usage import blob_store_parts, redis_parts, summed

_ATTEMPTS = 3
_KEEPS_LOSING = "the farm keeps losing this request to restarts or upgrades"


class Store:
    """An async context manager. Entering works while Redis is down; any call may raise UnavailableError."""

    def __init__(
        self,
        redis: str,
        cache_redis: str | None,
        blob_store: Location,
        retention: Retention,
        timing: Timing = DEFAULT_TIMING,
    ) -> None:
        self._backend = Backend(redis, cache_redis, blob_store, timing)
        self._results = self._backend.results
        self._registry = self._backend.registry
        self._retention = retention
        self._history = History(self._backend.cache)
        self.pins = Pins(self._backend.blob_store, retention.max_bytes)
        self.collector = Collector(self._backend.blob_store, self.pins, retention)
        self._heartbeat = Heartbeat(self._backend, self._history, self.collector)

    async def __aenter__(self) -> Self:
        await self._heartbeat.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._heartbeat.stop()
        await self._backend.close()

    @property
    def outage(self) -> str:
        """Say why Redis could not be used at the last tick, if it could not."""
        return self._backend.outage

    async def compile(self, request: CheckedRequest, caller: Callable[[], str] = str) -> list[TargetResult]:
        """Return a result for each step. Cancelling the call soon cancels the jobs that only it waits for.

        Raises UnknownCompilerError, MissingBlobError for content that was not uploaded, and FullError.
        """
        for attempt in range(_ATTEMPTS):
            compiler, hits = await self._look_up(request, request.inline_bytes, count=attempt == 0)
            if all(hits):
                self._history.note(request, compiler)
                return [hit.result for hit in hits if hit]
            results = await self._submit_and_wait(Asked(request, compiler, caller), hits)
            if results and all(each is not None and each.failure.message != RETIRED for each in results):
                break
            # An upgrade may have replaced the toolchain.
            await self._registry.refresh()
        if not results:
            raise UnavailableError(_KEEPS_LOSING)
        return [
            _evicted_failure(request.tenant, compiler, step) if result is None else result
            for step, result in zip(request.steps, results, strict=True)
        ]

    async def submit(
        self, request: CheckedRequest, needs_watcher: bool, caller: Callable[[], str] = str
    ) -> str:
        """Start a compile, and return its id for `watch` and `cancel`. Raises what `compile` raises."""
        submission = submissions.new_id()
        key = submission_key(request.tenant, submission)
        mode = Mode.WATCHED if needs_watcher else Mode.DETACHED
        for attempt in range(_ATTEMPTS):
            compiler, hits = await self._look_up(request, 0, count=attempt == 0)
            asked = Asked(request, compiler, caller)
            if await submissions.submit(self._backend, self._history, key, asked, hits, mode):
                return submission
            await self._registry.refresh()
        raise UnavailableError(_KEEPS_LOSING)

    async def watch(self, tenant: str, submission: str) -> AsyncGenerator[WatchResponse]:
        """Yield progress, then the response. Raises UnknownSubmissionError: submit the request again."""
        key = submission_key(tenant, submission)
        trackers: defaultdict[int, Tracker] = defaultdict(Tracker)
        with self._heartbeat.subscribe(key) as updated:
            while True:
                updated.clear()
                seen = [tracker.seen for tracker in trackers.values()]
                snapshots, inline_bytes = await submissions.read(self._backend, key, seen)
                for index, snapshot in enumerate(snapshots):
                    if progress := trackers[index].update(snapshot):
                        yield WatchResponse(progress=progress)
                if all(snapshot.ended for snapshot in snapshots):
                    break
                self._check_workers(snapshots)
                await updated.wait()
        filled = await self._inline_artifacts(tenant, snapshots, inline_bytes)
        results = [each for each in filled if each is not None]
        if len(results) < len(snapshots):
            raise UnknownSubmissionError("this compile's data has left the cache; submit it again")
        yield WatchResponse(response=CompileResponse(results=results))

    async def cancel(self, tenant: str, submission: str) -> None:
        """End a submission's unfinished targets. Jobs that others wait for go on."""
        await submissions.cancel(self._backend, submission_key(tenant, submission))

    async def jobs(self, tenant: str | None, limit: int) -> ListJobsResponse:
        return await listing.list_jobs(self._backend, tenant, limit)

    async def cancel_job(self, tenant: str | None, job: str, by: str) -> None:
        await listing.cancel_job(self._backend, tenant, job, by)

    async def upload(self, tenant: str, digest: Digest, pieces: AsyncIterable[bytes]) -> None:
        """Store an input. Raises WrongDigestError, TooLargeError and FullError."""
        await self._backend.inputs.write(tenant, digest, pieces)

    async def download(self, tenant: str, digest: Digest) -> AsyncGenerator[bytes]:
        """Yield an artifact or an upload, a MiB at a time. Raises MissingBlobError and DamagedBlobError."""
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
        await self._results.blobs.write(tenant, digest, as_stream(data))
        return digest

    async def get(self, tenant: str, digest: Digest) -> bytes:
        return b"".join([chunk async for chunk in self.download(tenant, digest)])

    async def find(self, tenant: str, wanted: Sequence[WantedResult]) -> list[Digest]:
        """Return for each a blob that holds its TargetResult, or an empty digest."""
        pinned, found = await self.pins.results(tenant), []
        others = [each for each in wanted if each.artifacts not in pinned]
        keys = iter(await finding.cached_keys(self._backend, tenant, others) if others else ())
        for each in wanted:
            digest = pinned.get(each.artifacts)
            hits = [] if digest else await self._results.look_up(tenant, next(keys))
            if results := [hit.result for hit in hits if hit]:
                digest = await self.put(tenant, finding.likeliest(each, results).SerializeToString())
            found.append(digest or Digest())
        return found

    async def compiler(self, version: str) -> Compiler:
        """Resolve a version such as `3.13`, `3.13.0` or the empty default to a compiler."""
        return await self._registry.resolve(version)

    async def compilers(self) -> list[Compiler]:
        """List the available compilers, the default first."""
        await self._registry.refresh()
        return self._registry.compilers

    async def usage(self, only: str | None) -> list[CacheUsage]:
        """Say what fills the cache. The other tenants than `only`, if that is given, count as one."""
        parts = [
            part for each in {self._backend.jobs, self._backend.cache} for part in await redis_parts(each)
        ]
        with suppress(BlobStoreError):
            parts += blob_store_parts(await self.collector.survey())
        return summed(parts, only)

    async def status(self) -> GetStatusResponse:
        await self._registry.refresh()
        memory, metrics = await self._backend.cache.info("memory"), await self.metrics()
        cache = CacheStatus(
            used_bytes=memory.get("used_memory", 0),
            max_bytes=memory.get("maxmemory", 0),
            steps_run=_whole(metrics.steps_run),
            hits=_whole(metrics.hits),
            misses=_whole(metrics.misses),
            blob_store_bytes=int(
                await self._backend.jobs.command("HGET", f"{PREFIX}collector", "bytes") or 0
            ),
            blob_store_max_bytes=self._retention.max_bytes,
        )
        blob_store, warnings = self._backend.blob_store, await self._backend.warnings()
        status = GetStatusResponse(queues=self._registry.queues, cache=cache, warnings=warnings)
        for worker, running in sorted(await self._backend.run("workers")):
            status.workers.append(WorkerStatus.FromString(worker))
            status.workers[-1].running = running
        status.warnings.extend(
            f"{each.name} takes no jobs: {each.problem}" for each in status.workers if each.problem
        )
        if problem := blob_store.problem or (status.workers and await blob_store.obstacle()):
            status.warnings.append(problem)
        return status

    async def metrics(self) -> Metrics:
        if self._heartbeat.counts:
            await self._heartbeat.renew([])
        flat = await self._backend.run("counters")
        return parse_metrics(dict(zip(flat[::2], flat[1::2], strict=True)))

    async def purge(self, tenant: str, keys: Sequence[str] | None) -> int:
        """Drop the results under `keys`, or with None all of a tenant's results and blobs. Count them."""
        dropped = await self._results.purge(tenant, keys)
        if keys is None and not self._backend.blob_store.problem:
            await self.collector.purge(tenant)
        return dropped

    def _check_workers(self, snapshots: list[TargetState]) -> None:
        """Tell a caller why its jobs wait. They stay queued while it keeps asking."""
        for snapshot in snapshots:
            if problem := self._registry.problems.get(snapshot.toolchain):
                raise UnavailableError(f"no worker can take jobs; {problem}")

    async def _look_up(
        self, request: CheckedRequest, inline_bytes: int, count: bool
    ) -> tuple[Compiler, list[Hit | None]]:
        compiler = await self._registry.resolve(request.steps[0].options.compiler_version)
        if request.skip_cache:
            return compiler, [None] * len(request.steps)
        hits = await self._results.look_up(request.tenant, request.keys(compiler), inline_bytes)
        for hit in hits if count else ():
            count_lookup(self._heartbeat.counts, "compile", hit)
        return compiler, hits

    async def _submit_and_wait(self, asked: Asked, hits: list[Hit | None]) -> list[TargetResult | None]:
        """Wait for the targets that missed. A lost result is None; a lost submission gives an empty list."""
        request = asked.request
        key = submission_key(request.tenant, submissions.new_id())
        with self._heartbeat.subscribe(key) as updated, suppress(UnknownSubmissionError):
            accepted = await submissions.submit(self._backend, self._history, key, asked, hits, Mode.CALL)
            while accepted:
                await updated.wait()
                updated.clear()
                snapshots, _ = await submissions.read(self._backend, key)
                if all(snapshot.ended for snapshot in snapshots):
                    return await self._inline_artifacts(request.tenant, snapshots, request.inline_bytes)
                self._check_workers(snapshots)
        return []

    async def _inline_artifacts(
        self, tenant: str, snapshots: list[TargetState], budget: int
    ) -> list[TargetResult | None]:
        """Fill in the artifacts that fit into the budget. A result with a missing artifact becomes None."""
        results = [snapshot.result for snapshot in snapshots]
        for index, result in enumerate(results):
            if result is None or budget <= 0:
                continue
            fitting = []
            for artifact in result.artifacts:
                if artifact.digest.size <= budget:
                    budget -= artifact.digest.size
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


def _evicted_failure(tenant: str, compiler: Compiler, step: Step) -> TargetResult:
    message = f"the compile's data left Redis {_ATTEMPTS} times before it was read; Redis needs more memory"
    result = failed(FAILURE_KIND_INTERNAL, message)
    result.target = step.target
    result.key.CopyFrom(key_table(tenant, compiler, step))
    return result


def _whole(counts: Mapping[str, float]) -> dict[str, int]:
    return {kind: int(count) for kind, count in counts.items()}
