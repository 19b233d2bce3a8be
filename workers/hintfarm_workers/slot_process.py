"""What runs in a process of Celery's pool: one slot, with its own event loop and fork server."""

import asyncio
import os
import shutil
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import structlog
import uvloop

from hintfarm_core.v1.status_pb2 import WorkerStatus
from hintfarm_pipelines.toolchain import COMPILER, STEP_REVISIONS
from hintfarm_store.claims import Claim, Claims
from hintfarm_store.errors import StoreError
from hintfarm_store.outcomes import Outcomes
from hintfarm_workers.child import Launcher, OutdatedError
from hintfarm_workers.settings import Settings
from hintfarm_workers.slot import Slot

log = structlog.get_logger()


class SlotProcess:
    def __init__(
        self,
        settings: Settings,
        status: WorkerStatus,
        scratch: Path,
        index: int,
        draining: Callable[[], bool],
    ) -> None:
        self._runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        self._draining = draining
        folder = scratch / f"slot-{index}"
        # Left by this slot's predecessor, if that was killed.
        shutil.rmtree(folder, ignore_errors=True)
        self._launcher = Launcher(settings.limits, scratch)
        backend = settings.backend()
        outcomes = Outcomes(backend, COMPILER, STEP_REVISIONS)
        self._slot = Slot(Claims(backend, status), outcomes, self._launcher, folder, backend.timing, draining)
        if index == 0:
            # The main process cannot do this: it forks slots, and obstore's threads do not survive a fork.
            threading.Thread(target=asyncio.run, args=[_announce_blob_store(settings)], daemon=True).start()

    def serve(self, claim: Claim) -> str:
        # A supervisor may signal every process of the service, and a running step is still to be finished.
        previous = signal.signal(signal.SIGTERM, lambda *_: None)
        try:
            return self._runner.run(self._slot.serve(claim))
        except OutdatedError as error:
            log.error("the worker stops, to be started again", cause=str(error))
            if not self._draining():
                os.kill(os.getppid(), signal.SIGTERM)
            raise
        finally:
            signal.signal(signal.SIGTERM, previous)

    def close(self) -> None:
        self._launcher.close()


async def _announce_blob_store(settings: Settings) -> None:
    backend = settings.backend()
    while True:
        pause = backend.timing.tick
        # The main process reports an outage of Redis.
        with suppress(StoreError):
            await backend.blob_store.announce("worker")
            pause = backend.timing.lease
        await asyncio.sleep(pause)
