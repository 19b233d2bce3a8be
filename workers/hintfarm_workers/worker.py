"""The Celery worker: a main process that takes wake-ups, and a forked process for each slot."""

import asyncio
import mmap
import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import psutil
import structlog
import uvloop
from billiard.process import current_process
from billiard.util import get_logger
from celery import Celery, signals
from celery.worker import state

from hintfarm_core.errors import RequestError
from hintfarm_core.v1.status_pb2 import WorkerStatus
from hintfarm_pipelines.toolchain import COMPILER
from hintfarm_store.address import Address
from hintfarm_store.backend import Backend
from hintfarm_store.claims import Claims
from hintfarm_store.keys import toolchain_of
from hintfarm_store.schema import WAKE_TASK
from hintfarm_workers import confinement
from hintfarm_workers.broker import ReconnectingConsumer, celery_settings
from hintfarm_workers.child import Launcher, OutdatedError
from hintfarm_workers.heartbeat import Heartbeat
from hintfarm_workers.scratch import scratch_folder
from hintfarm_workers.settings import Settings
from hintfarm_workers.slot import Slot

log = structlog.get_logger()

# Below this every job would fail, and the worker would still look healthy.
_MIN_MEMORY = 256 * 2**20


def run_worker(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT, and then finish the running steps. A second signal abandons them."""
    status = WorkerStatus(
        name=settings.name, compiler=COMPILER, slots=settings.slots, confinement=confinement.describe()
    )
    _check_confinement(settings, status.confinement)
    if settings.limits.memory_bytes < _MIN_MEMORY:
        raise RequestError(f"the compiler needs a --memory-limit of at least {_MIN_MEMORY // 2**20}MiB")
    if settings.health_file:
        # Fail early on a path that cannot be written, and remove the file of a killed predecessor.
        settings.health_file.touch()
        settings.health_file.unlink()
    # Celery lets these override the settings that it is given.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    with scratch_folder(settings.scratch) as scratch:
        _Worker(settings, status, scratch).run()


def _check_confinement(settings: Settings, mechanisms: str) -> None:
    if mechanisms != confinement.NONE:
        return
    risk = "this system cannot confine the compiler, so a source could read whatever the worker can"
    if not (settings.allow_unconfined or Address.parse(settings.redis).path):
        raise RequestError(f"{risk}; to take jobs over a network all the same, pass --allow-unconfined")
    log.warning(risk)


class _Worker:
    def __init__(self, settings: Settings, status: WorkerStatus, scratch: Path) -> None:
        self._settings = settings
        self._status = status
        self._scratch = scratch
        self._heartbeat = Heartbeat(settings, status)
        # One byte that the slots share with the main process.
        self._draining = mmap.mmap(-1, 1)
        self._signalled = False

    def run(self) -> None:
        app = Celery("hintfarm", fixups=())
        app.conf.update(celery_settings(Address.parse(self._settings.redis), toolchain_of(COMPILER)))

        def wake() -> None:
            self._wake()

        app.task(name=WAKE_TASK)(wake)
        # Connecting any receiver stops Celery from configuring logging.
        signals.setup_logging.connect(lambda **_: None, weak=False)
        get_logger().propagate = True
        signals.worker_process_init.connect(self._open_slot, weak=False)
        signals.worker_process_shutdown.connect(self._close_slot, weak=False)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)
        controller = app.WorkController(
            hostname=self._settings.name,
            concurrency=self._settings.slots,
            consumer_cls=ReconnectingConsumer,
            pool_cls="prefork",
            ready_callback=self._on_ready,
            without_gossip=True,
            without_heartbeat=True,
            without_mingle=True,
        )
        try:
            controller.start()
        finally:
            self._heartbeat.stop()
        log.info("worker stopped")
        if not self._signalled:
            raise SystemExit(controller.exitcode or 1)

    def _on_ready(self, _consumer: object) -> None:
        if self._heartbeat.ident is None:
            self._heartbeat.start()
            status = self._status
            details = {"slots": status.slots, "confinement": status.confinement, "compiler": COMPILER.version}
            log.info("worker ready", worker=status.name, revision=COMPILER.pipeline_revision, **details)

    def _on_signal(self, *_: object) -> None:
        if self._signalled:
            for slot in psutil.Process().children():
                with suppress(psutil.NoSuchProcess):
                    slot.kill()
        self._signalled = True
        self._draining[0] = 1
        # Celery's warm shutdown: it takes no more messages, and waits for the slots.
        state.should_stop = 0

    # What follows runs in a slot's process.

    def _open_slot(self, **_: object) -> None:
        scratch = self._scratch / f"slot-{current_process().index}"
        # Left by this slot's predecessor, if that was killed.
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(exist_ok=True)
        self._launcher = Launcher(self._settings.limits, scratch)
        self._runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        backend = Backend(self._settings.redis, self._settings.cache_redis)
        claims = Claims(backend, self._status)
        self._slot = Slot(claims, self._launcher, scratch, backend.timing, lambda: bool(self._draining[0]))

    def _wake(self) -> None:
        # A supervisor may signal every process of the service, and a running step is still to be finished.
        previous = signal.signal(signal.SIGTERM, lambda *_: None)
        try:
            self._runner.run(self._slot.work())
        except OutdatedError as error:
            # The job's lease runs out, and it goes to another worker.
            log.error("the worker stops, to be started again", cause=str(error))
            if not self._draining[0]:
                self._draining[0] = 1
                os.kill(os.getppid(), signal.SIGTERM)
        finally:
            signal.signal(signal.SIGTERM, previous)

    def _close_slot(self, **_: object) -> None:
        self._launcher.close()
