"""A worker's main loop: it keeps the worker registered, and claims a job for each idle slot."""

import asyncio
import itertools
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import structlog

from hintfarm_core.v1.status_pb2 import WorkerStatus
from hintfarm_store.backend import Backend
from hintfarm_store.claims import Claim, Claims, new_token
from hintfarm_store.errors import StoreError
from hintfarm_workers.child import DiskFullError, check_disk, disk_errors
from hintfarm_workers.scratch import sweep
from hintfarm_workers.slot import UnfitError

log = structlog.get_logger()

_TICKS_BETWEEN_SWEEPS = 60
# How long a worker waits for the room that a job lacked. Then it tries the jobs that may need less.
_ROOM_SECONDS = 60


class Dispatcher:
    """Runs on one event loop. It also runs the reaper, so jobs recover even with no gateway."""

    def __init__(
        self,
        backend: Backend,
        status: WorkerStatus,
        hand_over: Callable[[Claim], None],
        scratch: Path,
        health_file: Path | None = None,
    ) -> None:
        self._backend = backend
        self._status = status
        self._claims = Claims(backend, status)
        self._hand_over = hand_over
        self._scratch = scratch
        self._health_file = health_file
        # The tokens of the claims that slots have.
        self._busy: set[str] = set()
        self._has_joined = self._takes_jobs = self._is_stopping = False
        self._setback: tuple[UnfitError, float] | None = None
        self._tick_due, self._claim_due = asyncio.Event(), asyncio.Event()

    async def run(self) -> None:
        claiming = asyncio.create_task(self._keep_claiming())
        for tick in itertools.count(1):
            self._tick_due.clear()
            try:
                await self._tick()
                if tick % _TICKS_BETWEEN_SWEEPS == 0:
                    await asyncio.to_thread(sweep, self._scratch.parent)
            except StoreError as error:
                self._backend.note_outage(error)
            except Exception:
                log.exception("upkeep failed")
            with suppress(TimeoutError):
                await asyncio.wait_for(self._tick_due.wait(), self._backend.timing.tick)
            if self._is_stopping:
                break
        claiming.cancel()
        with suppress(StoreError):
            await self._claims.unregister()
        await self._backend.close()

    def take_jobs(self, takes: bool) -> None:
        self._takes_jobs, self._has_joined = takes, self._has_joined or takes
        self._tick_due.set()

    def stop(self) -> None:
        self._is_stopping = True
        self.take_jobs(False)

    def note_idle(self, token: str) -> None:
        """Note that the slot which was given a claim is free again."""
        self._busy.discard(token)
        self._claim_due.set()

    def note_unfit(self, error: UnfitError) -> None:
        """Take no jobs for a lease's time, in which the one that was released can go elsewhere."""
        self._setback = error, time.monotonic()
        self._set_problem(str(error))
        self._tick_due.set()

    async def _tick(self) -> None:
        self._set_problem(self._find_problem())
        if self._has_joined:
            await self._claims.register()
        self._claim_due.set()
        await self._backend.run_reaper()
        if self._health_file and self._has_joined and not self._status.problem:
            self._health_file.touch()

    def _find_problem(self) -> str:
        needed = 0
        if self._setback:
            error, since = self._setback
            if time.monotonic() - since < self._backend.timing.lease:
                return str(error)
            needed = error.needed_bytes * (time.monotonic() - since < _ROOM_SECONDS)
        try:
            with disk_errors(self._scratch):
                # A cleaner of temporary files may have removed it.
                self._scratch.mkdir(parents=True, exist_ok=True)
            check_disk(self._scratch, needed_bytes=needed)
        except DiskFullError as error:
            return str(error)
        return ""

    def _set_problem(self, problem: str) -> None:
        if problem and not self._status.problem:
            log.error("the worker takes no jobs", cause=problem, scratch=str(self._scratch))
        elif self._status.problem and not problem:
            log.info("the worker takes jobs again")
        self._status.problem = problem

    async def _keep_claiming(self) -> None:
        # After a fault the same tokens are tried again, which finds a claim whose answer was lost.
        tokens: list[str] = []
        while True:
            self._claim_due.clear()
            idle = self._status.slots - len(self._busy)
            if idle <= 0 or self._status.problem or not self._takes_jobs:
                await self._claim_due.wait()
                continue
            tokens += (new_token() for _ in range(idle - len(tokens)))
            try:
                for claim in await self._claims.claim(tokens):
                    tokens.remove(claim.token)
                    self._busy.add(claim.token)
                    self._hand_over(claim)
                if tokens:
                    await self._claims.wait_for_jobs()
            except Exception as error:
                if not isinstance(error, StoreError):
                    log.exception("claiming failed")
                await asyncio.sleep(self._backend.timing.tick / 4)
