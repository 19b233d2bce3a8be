"""A worker slot: it runs a claimed step under its lease, and commits the outcome."""

import asyncio
import os
import shutil
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import structlog

from hintfarm_core.content import check_digest
from hintfarm_core.errors import Error
from hintfarm_core.limits import FREE_DISK_BYTES
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_core.v1.step_pb2 import STEP_KIND_KERNEL, Outcome, Step, Task
from hintfarm_store.claims import Claim, Claims, Transition
from hintfarm_store.errors import BlobStoreError, MissingBlobError, StoreError, UnavailableError, cause_of
from hintfarm_store.keys import kind_name
from hintfarm_store.metrics import observe
from hintfarm_store.outcomes import Outcomes
from hintfarm_store.schema import CHUNK_BYTES, Timing
from hintfarm_store.script_arguments import failure_name
from hintfarm_workers.child import DiskFullError, Launcher, OutdatedError, disk_errors

T = TypeVar("T")
_Blobs = AsyncIterator[tuple[Digest, AsyncIterator[bytes]]]

log = structlog.get_logger()

# A job fails when its own files have filled this many scratch disks.
_DISKS = 3


class UnfitError(Error):
    """The worker has released a job for a fault of its own, and should take no other for a while."""

    def __init__(self, message: str, needed_bytes: int = 0) -> None:
        super().__init__(message)
        # The free space that the job lacked, at the least.
        self.needed_bytes = needed_bytes


class _LeaseLost(Exception):
    pass


class Slot:
    def __init__(
        self,
        claims: Claims,
        outcomes: Outcomes,
        launcher: Launcher,
        scratch: Path,
        timing: Timing,
        draining: Callable[[], bool],
    ) -> None:
        self._claims = claims
        self._outcomes = outcomes
        self._launcher = launcher
        self._scratch = scratch
        self._timing = timing
        self._draining = draining
        # These belong to the claim that is being served.
        self._lost = threading.Event()
        self._folder: Path | None = None

    async def serve(self, claim: Claim) -> str:
        """Run and commit a step, and say what came of it. Raises UnfitError and OutdatedError."""
        self._lost = threading.Event()
        heartbeat = asyncio.create_task(self._renew_lease(claim, self._lost))
        try:
            with structlog.contextvars.bound_contextvars(job=claim.job):
                return await self._serve(claim)
        except UnavailableError as error:
            # Raised only while draining. The lease then runs out, and another worker takes the job.
            return f"abandoned: {error}"
        finally:
            self._lost.set()
            heartbeat.cancel()
            self._launcher.dismiss()
            if self._folder:
                shutil.rmtree(self._folder, ignore_errors=True)
                self._folder = None

    async def _serve(self, claim: Claim) -> str:
        unfit: Exception | None = None
        try:
            transition = await self._process(claim)
        except _LeaseLost:
            log.info("step stopped: its job was cancelled, or has gone to another worker")
            return "stopped"
        except (DiskFullError, BlobStoreError, OutdatedError) as error:
            log.error("the job is left to another worker", cause=str(error), detail=cause_of(error))
            transition, unfit = self._on_own_fault(claim, error)
        if not await self._retry(self._claims.commit, claim, transition):
            log.warning("step discarded: its job was cancelled, or has gone to another worker")
        if unfit:
            raise unfit
        if failure := transition.get("completion", {}).get("failure"):
            return f"failed: {failure}"
        if "needs" in transition:
            return f"needs {len(transition['needs'])}"
        return "done" if "completion" in transition else "starts again"

    def _on_own_fault(self, claim: Claim, error: Exception) -> tuple[Transition, Exception | None]:
        if isinstance(error, OutdatedError):
            return self._outcomes.release(too_large=False), error
        used = error.used_bytes if isinstance(error, DiskFullError) else 0
        if used > FREE_DISK_BYTES and claim.too_large + 1 >= _DISKS:
            message = f"its files filled a worker's disk {_DISKS} times, last at {used // 2**20} MiB; {error}"
            return self._outcomes.internal_failure(message), None
        return self._outcomes.release(too_large=used > FREE_DISK_BYTES), UnfitError(str(error), used)

    async def _renew_lease(self, claim: Claim, lost: threading.Event) -> None:
        pause = self._timing.tick
        while not lost.is_set():
            await asyncio.sleep(pause)
            try:
                if not await self._claims.heartbeat(claim):
                    lost.set()
                pause = self._timing.tick
            except StoreError:
                # The step goes on. The reaper does not expire leases right after an outage of Redis.
                pause = self._timing.tick / 4

    async def _process(self, claim: Claim) -> Transition:
        try:
            with disk_errors(self._scratch):
                return await self._retry(self._outcomes.finish_from_cache, claim) or await self._run(claim)
        except MissingBlobError as error:
            log.warning("a blob is missing", cause=str(error))
            return self._outcomes.on_missing_blob(claim)
        except (UnavailableError, DiskFullError, OutdatedError, _LeaseLost):
            raise
        except StoreError as error:
            log.error("the step's output cannot be stored", cause=str(error))
            return self._outcomes.internal_failure(f"the output cannot be stored: {error}")
        except Exception as error:
            log.exception("the worker failed")
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            return self._outcomes.internal_failure(
                f"the worker failed ({cause}); its log has more under job {claim.job}"
            )

    async def _run(self, claim: Claim) -> Transition:
        self._scratch.mkdir(parents=True, exist_ok=True)
        folder = self._folder = Path(tempfile.mkdtemp(dir=self._scratch))
        await self._retry(_fetch, partial(self._outcomes.inputs, claim), folder)
        outcome, seconds = await self._run_step(claim, claim.task, folder)
        if kernel := await self._only_kernel(claim, outcome, folder):
            claim.task, claim.seconds = (
                Task(step=outcome.needs.then, needed=[kernel]),
                claim.seconds + seconds,
            )
            outcome, seconds = await self._run_step(claim, claim.task, folder)
        return await self._retry(self._outcomes.store, claim, outcome, seconds, partial(_read_output, folder))

    async def _only_kernel(self, claim: Claim, outcome: Outcome, folder: Path) -> TargetResult | None:
        """Get a step's one kernel here and now, which saves two jobs and two processes. None declines."""
        steps = outcome.needs.steps
        if not self._launcher.is_waiting or [each.kind for each in steps] != [STEP_KIND_KERNEL]:
            return None
        # The reservation comes first: a job that held it before has by then cached its result.
        if not await self._retry(self._outcomes.reserve, claim, steps[0]):
            return None
        [hit] = await self._retry(self._outcomes.find_needed, claim, steps)
        if hit:
            try:
                await self._retry(_fetch, partial(self._outcomes.artifacts, claim, [hit.result]), folder)
            except MissingBlobError:
                return await self._compile_kernel(claim, steps[0], folder)
            claim.seconds += hit.seconds
            return hit.result
        return await self._compile_kernel(claim, steps[0], folder)

    async def _compile_kernel(self, claim: Claim, step: Step, folder: Path) -> TargetResult:
        outcome, seconds = await self._run_step(claim, Task(step=step), folder)
        await self._retry(
            self._outcomes.cache, claim, step, outcome.result, seconds, partial(_read_output, folder)
        )
        claim.seconds += seconds
        return outcome.result

    async def _run_step(self, claim: Claim, task: Task, folder: Path) -> tuple[Outcome, float]:
        start = time.monotonic()
        outcome = await asyncio.get_running_loop().run_in_executor(
            None, self._launcher.run, task, folder, claim.timeout_seconds, self._lost.is_set
        )
        seconds = time.monotonic() - start
        if self._lost.is_set():
            raise _LeaseLost
        observe(claim.counts, f"step_seconds|{kind_name(task.step)}", seconds)
        _log_step(claim, task.step, outcome, seconds)
        return outcome, seconds

    async def _retry(self, operation: Callable[..., Awaitable[T]], *arguments: object) -> T:
        """Retry an operation during an outage, but no longer than a lease if another worker may do better."""
        start = time.monotonic()
        while True:
            try:
                return await operation(*arguments)
            except UnavailableError as error:
                is_own = self._draining() or isinstance(error, BlobStoreError)
                if is_own and time.monotonic() - start > self._timing.lease:
                    raise
                await asyncio.sleep(self._timing.tick / 4)


async def _fetch(blobs: Callable[[], _Blobs], folder: Path) -> None:
    async for digest, chunks in blobs():
        # A child may already have written to the folder.
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW | os.O_NONBLOCK
        with os.fdopen(os.open(folder / check_digest(digest).sha256, flags, 0o600), "wb") as file:
            async for chunk in chunks:
                file.write(chunk)


async def _read_output(folder: Path, digest: Digest) -> AsyncIterator[bytes]:
    """Read a step's untrusted output without following a symlink. The store checks its digest."""
    path = folder / check_digest(digest).sha256
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        while piece := file.read(CHUNK_BYTES):
            yield piece


def _log_step(claim: Claim, step: Step, outcome: Outcome, seconds: float) -> None:
    if outcome.HasField("needs"):
        summary = f"needs {len(outcome.needs.steps)}"
    else:
        # Only the kind: a failure's message may quote the caller's source.
        summary = failure_name(outcome.result.failure) if outcome.result.HasField("failure") else "done"
    log.info(
        "step ended",
        step=kind_name(step),
        label=step.label,
        outcome=summary,
        seconds=round(seconds, 3),
        attempt=claim.attempt,
        tenant=claim.tenant,
        **({"parent": claim.parent} if claim.parent else {}),
    )
