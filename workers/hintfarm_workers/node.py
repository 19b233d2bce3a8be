"""The state of one Celery worker node, which its bootsteps, tasks and signals share."""

import asyncio
import mmap
import os
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

import psutil
import structlog

from hintfarm_core.errors import RequestError
from hintfarm_core.v1.status_pb2 import WorkerStatus
from hintfarm_pipelines.toolchain import COMPILER
from hintfarm_store.address import Address
from hintfarm_store.claims import Claim
from hintfarm_workers import confinement
from hintfarm_workers.dispatcher import Dispatcher
from hintfarm_workers.scratch import scratch_folder
from hintfarm_workers.settings import Settings
from hintfarm_workers.slot_process import SlotProcess

T = TypeVar("T")

log = structlog.get_logger()

# Below this every job would fail, and the worker would still look healthy.
_MIN_MEMORY = 256 * 2**20


class Node:
    """Celery's event loop runs in the main thread, and the dispatcher's in another. Slots are forked."""

    slot: SlotProcess

    def __init__(self, settings: Settings, slots: int) -> None:
        self.settings = settings
        self.status = WorkerStatus(
            name=settings.name, compiler=COMPILER, slots=slots, confinement=confinement.describe()
        )
        _check(settings, self.status.confinement)
        self._stack = ExitStack()
        self._scratch = self._stack.enter_context(scratch_folder(settings.scratch))
        # The claims on their way to the main thread, and a counter that wakes it.
        self.claims: deque[Claim] = deque()
        self.wakeup = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        # The tasks that Celery has, and no slot has begun.
        self.unstarted: set[str] = set()
        # One byte that the slots share with the main process.
        self._draining = mmap.mmap(-1, 1)
        self.backend = settings.backend()
        self.dispatcher = Dispatcher(
            self.backend, self.status, self._hand_over, self._scratch, settings.health_file
        )
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=lambda: self._loop.run_until_complete(self.dispatcher.run()), daemon=True
        )

    def start(self) -> None:
        """Start the dispatcher, and wait until Redis can be used. It logs why it cannot."""
        self._thread.start()
        while not (self.backend.reachable or self.is_draining()):
            self._thread.join(0.02)

    def tell(self, method: Callable[..., None], *arguments: object) -> None:
        """Call a method of the dispatcher in its thread."""
        self._loop.call_soon_threadsafe(method, *arguments)

    def ask(self, question: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(question, self._loop).result()

    def end_task(self, token: str) -> None:
        self.unstarted.discard(token)
        self.tell(self.dispatcher.note_idle, token)

    def is_draining(self) -> bool:
        return bool(self._draining[0])

    def drain(self) -> None:
        """Let the running steps end. A second call abandons them."""
        if self.is_draining():
            for slot in psutil.Process().children():
                with suppress(psutil.NoSuchProcess):
                    slot.kill()
        self._draining[0] = 1
        self.tell(self.dispatcher.take_jobs, False)

    def close(self) -> None:
        if self._thread.is_alive():
            self.tell(self.dispatcher.stop)
            self._thread.join()
            log.info("worker stopped")
        if self.settings.health_file:
            self.settings.health_file.unlink(missing_ok=True)
        self._stack.close()

    def open_slot(self, index: int) -> None:
        """Make this forked process a slot."""
        self.slot = SlotProcess(self.settings, self.status, self._scratch, index, self.is_draining)

    def _hand_over(self, claim: Claim) -> None:
        self.claims.append(claim)
        os.eventfd_write(self.wakeup, 1)


def _check(settings: Settings, mechanisms: str) -> None:
    if mechanisms == confinement.NONE:
        risk = "this system cannot confine the compiler, so a source could read whatever the worker can"
        if not (settings.allow_unconfined or Address.parse(settings.redis).path):
            raise RequestError(f"{risk}; to take jobs over a network all the same, pass --allow-unconfined")
        log.warning(risk)
    if settings.limits.memory_bytes < _MIN_MEMORY:
        raise RequestError(f"the compiler needs a --memory-limit of at least {_MIN_MEMORY // 2**20}MiB")
    if settings.health_file:
        # Fail early on a path that cannot be written, and remove the file of a killed predecessor.
        settings.health_file.touch()
        settings.health_file.unlink()
