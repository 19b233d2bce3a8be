"""A gateway's background work: waking its callers, and telling the farm that they are still there."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import structlog
from redis.exceptions import RedisError

from hintfarm_store.backend import Backend
from hintfarm_store.errors import StoreError
from hintfarm_store.offer import Offer
from hintfarm_store.schema import EVENTS

log = structlog.get_logger()

_ATTEND_AT_ONCE = 2000
# Callers sit out an outage of this many leases. After that they are told, and may try another gateway.
_PATIENCE = 3


class Attendant:
    """Serves any number of callers with one subscription and one script a tick."""

    def __init__(self, backend: Backend, offer: Offer) -> None:
        self._backend = backend
        self._offer = offer
        self._bells: dict[bytes, set[asyncio.Event]] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._last_contact = time.monotonic()
        # Counted here and sent with the next tick, so that a hit writes nothing.
        self.counts: defaultdict[str, float] = defaultdict(float)

    async def start(self) -> None:
        await self._tick()
        self._tasks = [asyncio.create_task(self._keep_ticking()), asyncio.create_task(self._listen())]

    async def stop(self) -> None:
        while running := [task for task in self._tasks if not task.done()]:
            # Again and again, since a cancellation that meets a connection's own time-out can be lost.
            for task in running:
                task.cancel()
            await asyncio.wait(running, timeout=0.1)
        if self._backend.reachable:
            with suppress(StoreError):
                await self.attend([])

    @contextmanager
    def bell(self, submission_key: str) -> Iterator[asyncio.Event]:
        """Keep a submission alive. The event is set whenever it may have news."""
        key, bell = submission_key.encode(), asyncio.Event()
        self._bells.setdefault(key, set()).add(bell)
        try:
            yield bell
        finally:
            self._bells[key].remove(bell)
            if not self._bells[key]:
                del self._bells[key]

    async def attend(self, keys: list[bytes]) -> None:
        counts, self.counts = self.counts, defaultdict(float)
        self._ring(await self._backend.run("attend", {"keys": keys, "counts": counts}))

    def _ring(self, keys: list[bytes]) -> None:
        for key in keys:
            for bell in self._bells.get(key, ()):
                bell.set()

    async def _keep_ticking(self) -> None:
        while True:
            await asyncio.sleep(self._backend.timing.tick)
            try:
                await self._tick()
            except Exception:
                log.exception("upkeep failed")

    async def _tick(self) -> None:
        keys = list(self._bells)
        try:
            for start in range(0, len(keys) or bool(self.counts), _ATTEND_AT_ONCE):
                await self.attend(keys[start : start + _ATTEND_AT_ONCE])
            await self._offer.refresh()
            self._backend.max_memory = await self._backend.jobs.max_memory()
            await self._backend.tend()
            self._last_contact = time.monotonic()
        except StoreError as error:
            self._backend.note_outage(error)
            if time.monotonic() - self._last_contact > _PATIENCE * self._backend.timing.lease:
                self._ring(keys)

    async def _listen(self) -> None:
        timing = self._backend.timing
        while True:
            with suppress(RedisError, OSError):
                async with self._backend.jobs.client.pubsub() as events:
                    async with asyncio.timeout(timing.lease):
                        await events.subscribe(EVENTS)
                    # The reaper publishes on each pass, so silence means a dead connection.
                    while message := await events.get_message(timeout=timing.lease):
                        if message["type"] == "message":
                            self._ring([message["data"]])
                        else:
                            # Subscribed, perhaps anew: anything may have been published before.
                            self._ring(list(self._bells))
            await asyncio.sleep(timing.tick / 4)
