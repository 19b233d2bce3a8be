"""A worker slot: claims a job, runs its step, commits the outcome, and repeats until the queue is empty."""

import asyncio
import os
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import structlog

from hintfarm_core.content import check_digest
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.step_pb2 import Outcome
from hintfarm_store.claims import Claim, Claims, Transition, new_token
from hintfarm_store.errors import MissingBlobError, StoreError, UnavailableError
from hintfarm_store.keys import kind_name
from hintfarm_store.schema import CHUNK_BYTES, Timing
from hintfarm_store.script_arguments import failure_name
from hintfarm_workers.child import Launcher, OutdatedError

T = TypeVar("T")

log = structlog.get_logger()


class Slot:
    def __init__(
        self, claims: Claims, launcher: Launcher, scratch: Path, timing: Timing, draining: Callable[[], bool]
    ) -> None:
        self._claims = claims
        self._launcher = launcher
        self._scratch = scratch
        self._timing = timing
        self._draining = draining
        self._folders: list[tempfile.TemporaryDirectory[str]] = []

    async def work(self) -> None:
        # Raised only while draining. The lease then runs out, and another worker takes the job.
        with suppress(UnavailableError):
            claim = await self._claim()
            while claim:
                with structlog.contextvars.bound_contextvars(job=claim.job):
                    claim = await self._serve(claim)
        self._remove_folders(keep=0)

    async def _claim(self) -> Claim | None:
        return None if self._draining() else await self._retry(self._claims.claim, new_token())

    async def _serve(self, claim: Claim) -> Claim | None:
        """Run and commit one step, and return the next claim."""
        lost = threading.Event()
        heartbeat = asyncio.create_task(self._renew_lease(claim, lost))
        try:
            transition = await self._process(claim, lost)
            if transition is None:
                log.info("step stopped: its job was cancelled, or has gone to another worker")
                return await self._claim()
            next_token = None if self._draining() else new_token()
            held, next_claim = await self._retry(self._claims.commit, claim, transition, next_token)
        finally:
            lost.set()
            heartbeat.cancel()
        if not held:
            log.warning("step discarded: its job was cancelled, or has gone to another worker")
        return next_claim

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

    async def _process(self, claim: Claim, lost: threading.Event) -> Transition | None:
        try:
            return await self._retry(self._claims.finish_from_cache, claim) or await self._run(claim, lost)
        except MissingBlobError as error:
            log.warning("a blob is missing", cause=str(error))
            return self._claims.on_missing_blob(claim)
        except (UnavailableError, OutdatedError):
            raise
        except StoreError as error:
            log.error("the step's output cannot be stored", cause=str(error))
            return self._claims.internal_failure(f"the output cannot be stored: {error}")
        except Exception as error:
            log.exception("the worker failed")
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            return self._claims.internal_failure(
                f"the worker failed ({cause}); its log has more under job {claim.job}"
            )

    async def _run(self, claim: Claim, lost: threading.Event) -> Transition | None:
        self._folders.append(tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True))
        folder = Path(self._folders[-1].name)
        await self._retry(self._fetch, claim, folder)
        start = time.monotonic()
        running = asyncio.get_running_loop().run_in_executor(
            None, self._launcher.run, claim.task, folder, claim.timeout_seconds, lost.is_set
        )
        # Clean up while the compiler runs: between two steps it would add to the caller's latency.
        self._remove_folders(keep=1)
        outcome = await running
        seconds = time.monotonic() - start
        if lost.is_set():
            return None
        _log_step(claim, outcome, seconds)
        return await self._retry(
            self._claims.store_outcome, claim, outcome, seconds, partial(_read_output, folder)
        )

    def _remove_folders(self, keep: int) -> None:
        while len(self._folders) > keep:
            self._folders.pop(0).cleanup()

    async def _fetch(self, claim: Claim, folder: Path) -> None:
        async for digest, chunks in self._claims.inputs(claim):
            with (folder / check_digest(digest).sha256).open("wb") as file:
                async for chunk in chunks:
                    file.write(chunk)

    async def _retry(self, operation: Callable[..., Awaitable[T]], *arguments: object) -> T:
        """Retry an operation while Redis is unavailable. A draining worker gives up after one lease."""
        start = time.monotonic()
        while True:
            try:
                return await operation(*arguments)
            except UnavailableError:
                if self._draining() and time.monotonic() - start > self._timing.lease:
                    raise
                await asyncio.sleep(self._timing.tick / 4)


async def _read_output(folder: Path, digest: Digest) -> AsyncIterator[bytes]:
    """Read a step's untrusted output without following a symlink. The store checks its digest."""
    path = folder / check_digest(digest).sha256
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        while piece := file.read(CHUNK_BYTES):
            yield piece


def _log_step(claim: Claim, outcome: Outcome, seconds: float) -> None:
    if outcome.HasField("needs"):
        summary = f"needs {len(outcome.needs.steps)}"
    else:
        # Only the kind: a failure's message may quote the caller's source.
        summary = failure_name(outcome.result.failure) if outcome.result.HasField("failure") else "done"
    step = claim.task.step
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
