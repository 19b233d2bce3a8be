"""Holds what gateways and workers both need: both Redis servers, the blob store, and the reaper."""

from typing import Any

import structlog

from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_INTERNAL, FAILURE_KIND_WORKER_LOST
from hintfarm_store.address import Address
from hintfarm_store.blob_store import BlobStore, Location
from hintfarm_store.blobs import Blobs
from hintfarm_store.errors import StoreError, cause_of
from hintfarm_store.registry import ToolchainRegistry
from hintfarm_store.results import Results
from hintfarm_store.schema import ATTEMPTS, DEFAULT_TIMING, EVENTS, Timing, jobs_scripts
from hintfarm_store.script_arguments import completion_of, failed
from hintfarm_store.server import ACL, Server
from hintfarm_store.upgrade import restart_of

log = structlog.get_logger()

RETIRED = "the workers with this build of the compiler left the farm before the job had ended; ask again"
_WORKER_LOST = f"{ATTEMPTS} workers in a row died or stopped answering while they ran this job"
_WORKER_LOST_RESULT = completion_of(failed(FAILURE_KIND_WORKER_LOST, _WORKER_LOST))
_RETIRED_RESULT = completion_of(failed(FAILURE_KIND_INTERNAL, RETIRED))
_NO_AOF = "the jobs' Redis has no AOF and no replica, so a restart loses accepted jobs; set appendonly yes"
_NO_INFO = f"Redis's ACL denies INFO, so its memory and settings go unwatched; its user needs {ACL}"
_NO_CHANNELS = f"Redis's ACL denies channels, so each answer comes up to a second late; its user needs {ACL}"
_NO_LIMIT = "the cache's Redis has no maxmemory, so the cache grows without limit"


class Backend:
    def __init__(
        self, redis: str, cache_redis: str | None, blob_store: Location, timing: Timing = DEFAULT_TIMING
    ) -> None:
        self.timing = timing
        self.jobs = Server(Address.parse(redis))
        cache = Address.parse(cache_redis or redis)
        self.cache = self.jobs if cache == self.jobs.address else Server(cache)
        self.blob_store = BlobStore(blob_store, self.run)
        # Inputs are in the jobs' Redis, where a job can protect them from eviction.
        self.inputs = Blobs(self.jobs, self.blob_store, "inputs")
        self.results = Results(self.cache, self.blob_store)
        self.registry = ToolchainRegistry(self.run)
        # None until the first contact has been tried.
        self.reachable: bool | None = None
        # Why Redis cannot be used, while that is so.
        self.outage = ""
        # The jobs' Redis's `maxmemory`. A gateway's heartbeat refreshes it.
        self.max_memory = 0
        self._has_channels = False
        self._script = jobs_scripts(timing)

    async def run(self, operation: str, argument: object = 0) -> Any:
        return await self.jobs.run(self._script, operation, argument)

    async def run_reaper(self) -> None:
        """Run one pass of the reaper, and check that both servers answer."""
        if not self.reachable:
            for server in {self.jobs, self.cache}:
                await server.refuse_cluster()
        for job, worker, attempt in await self.run("reap", _WORKER_LOST_RESULT):
            log.warning("lease expired", job=job.decode(), worker=worker.decode(), attempt=int(attempt))
        if stranded := await self.run("stranded"):
            await self.registry.refresh()
            plans = [restart_of(job, self.registry.compilers) for job in stranded]
            await self.run("restart", {"plans": plans, "failure": _RETIRED_RESULT})
        if self.cache is not self.jobs:
            await self.cache.command("PING")
        if not self.reachable:
            warnings = await self.warnings()
            log.info("Redis answers", redis=str(self.jobs.address), cache=str(self.cache.address))
            for warning in warnings:
                log.warning(warning)
            self.reachable, self.outage = True, ""

    def note_outage(self, error: StoreError) -> None:
        if str(error) != self.outage:
            log.error(str(error), cause=cause_of(error), redis=str(self.jobs.address))
        self.reachable, self.outage = False, str(error)

    async def warnings(self) -> list[str]:
        """Describe each setting of Redis that puts jobs at risk."""
        jobs = await self.jobs.info()
        self._has_channels = self._has_channels or await self.jobs.allows_subscription("SUBSCRIBE", EVENTS)
        cache = jobs if self.cache is self.jobs else await self.cache.info()
        policy = jobs.get("maxmemory_policy", "")
        risks = {
            f"the jobs' Redis has maxmemory-policy {policy}, and will evict jobs when it is full; set "
            "volatile-lru": policy.startswith("allkeys"),
            # A managed Redis has no AOF, and keeps its data through its replicas.
            _NO_AOF: jobs.get("aof_enabled") == 0 and not jobs.get("connected_slaves"),
            _NO_INFO: not (jobs and cache),
            _NO_CHANNELS: not self._has_channels,
            _NO_LIMIT: cache.get("maxmemory") == 0,
            "the cache's Redis has maxmemory-policy noeviction, so compiles will fail when it is full; set "
            "volatile-lru": cache.get("maxmemory_policy") == "noeviction",
        }
        return [warning for warning, present in risks.items() if present]

    async def close(self) -> None:
        for server in {self.jobs, self.cache}:
            await server.close()
