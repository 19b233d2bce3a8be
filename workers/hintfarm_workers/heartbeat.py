"""A worker's heartbeat, which keeps it in the registry and touches its health file."""

import asyncio
import itertools
import threading
from contextlib import suppress

import structlog

from hintfarm_core.v1.status_pb2 import WorkerStatus
from hintfarm_store.backend import Backend
from hintfarm_store.claims import Claims
from hintfarm_store.errors import StoreError
from hintfarm_workers.scratch import sweep
from hintfarm_workers.settings import Settings

log = structlog.get_logger()

_TICKS_BETWEEN_SWEEPS = 60


class Heartbeat(threading.Thread):
    """Registers the worker and runs the reaper on each tick, so jobs recover even with no gateway."""

    def __init__(self, settings: Settings, status: WorkerStatus) -> None:
        super().__init__(daemon=True)
        self._settings = settings
        self._status = status
        self._stopping = threading.Event()

    def run(self) -> None:
        backend = Backend(self._settings.redis, self._settings.cache_redis)
        claims = Claims(backend, self._status)
        with asyncio.Runner() as runner:
            for tick in itertools.count(1):
                try:
                    runner.run(self._tick(backend, claims))
                    if tick % _TICKS_BETWEEN_SWEEPS == 0:
                        sweep(self._settings.scratch)
                except StoreError as error:
                    backend.note_outage(error)
                except Exception:
                    log.exception("upkeep failed")
                if self._stopping.wait(backend.timing.tick):
                    break
            with suppress(StoreError):
                runner.run(claims.unregister())
            runner.run(backend.close())

    def stop(self) -> None:
        self._stopping.set()
        if self.is_alive():
            self.join()
        if self._settings.health_file:
            self._settings.health_file.unlink(missing_ok=True)

    async def _tick(self, backend: Backend, claims: Claims) -> None:
        await claims.register()
        await backend.run_reaper()
        if self._settings.health_file:
            self._settings.health_file.touch()
