"""A gateway's background tasks: they renew its callers' submissions, and wake a caller on an update."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

import structlog
from redis.exceptions import RedisError

from hintfarm_store.backend import Backend
from hintfarm_store.collector import Collector
from hintfarm_store.errors import BlobStoreError, StoreError, cause_of
from hintfarm_store.history import History
from hintfarm_store.schema import EVENTS

log = structlog.get_logger()

_RENEW_BATCH = 2000
# Callers wait through an outage of this many leases. Then they get an error, and may try another gateway.
_OUTAGE_LEASES = 3


class Heartbeat:
    """Serves any number of waiting callers with one Redis subscription and one script call a tick."""

    def __init__(self, backend: Backend, history: History, collector: Collector) -> None:
        self._backend = backend
        self._history = history
        self._collector = collector
        self._subscribers: dict[bytes, set[asyncio.Event]] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._last_contact = time.monotonic()
        self._is_listening = False
        # Counted here and sent with the next tick, so that a hit writes nothing.
        self.counts: defaultdict[str, float] = defaultdict(float)

    async def start(self) -> None:
        await self._tick()
        # The blob store has a task of its own, so that a slow one delays no renewal.
        with suppress(StoreError):
            await self._announce()
        work = (
            self._repeat(self._tick),
            self._repeat(self._announce),
            self._repeat(self._collect),
            self._listen(),
        )
        self._tasks = [asyncio.create_task(each) for each in work]

    async def stop(self) -> None:
        while running := [task for task in self._tasks if not task.done()]:
            # Cancel repeatedly: a cancellation that coincides with a connection's time-out can be lost.
            for task in running:
                task.cancel()
            await asyncio.wait(running, timeout=0.1)
        if self._backend.reachable:
            with suppress(StoreError):
                await self.renew([])
                await self._history.save()

    @contextmanager
    def subscribe(self, submission_key: str) -> Iterator[asyncio.Event]:
        """Keep a submission alive within the block. The event is set whenever it may have changed."""
        key, event = submission_key.encode(), asyncio.Event()
        self._subscribers.setdefault(key, set()).add(event)
        try:
            yield event
        finally:
            self._subscribers[key].remove(event)
            if not self._subscribers[key]:
                del self._subscribers[key]

    async def renew(self, keys: list[bytes]) -> None:
        counts, self.counts = self.counts, defaultdict(float)
        self._notify(await self._backend.run("renew", {"keys": keys, "counts": counts}))

    def _notify(self, keys: list[bytes]) -> None:
        for key in keys:
            for event in self._subscribers.get(key, ()):
                event.set()

    async def _repeat(self, action: Callable[[], Awaitable[None]]) -> None:
        while True:
            await asyncio.sleep(self._backend.timing.tick)
            try:
                # `_tick` reports an outage of Redis.
                with suppress(StoreError):
                    await action()
            except Exception:
                log.exception("upkeep failed")

    async def _announce(self) -> None:
        await self._backend.blob_store.announce("gateway")

    async def _collect(self) -> None:
        try:
            if not self._backend.blob_store.problem:
                await self._collector.collect_if_due()
        except BlobStoreError as error:
            log.error(f"no blobs were collected: {error}", cause=cause_of(error))

    async def _tick(self) -> None:
        keys = list(self._subscribers)
        try:
            for start in range(0, len(keys) or bool(self.counts), _RENEW_BATCH):
                await self.renew(keys[start : start + _RENEW_BATCH])
            await self._backend.run_reaper()
            await self._backend.registry.refresh()
            self._backend.max_memory = await self._backend.jobs.max_memory()
            await self._history.save()
            self._last_contact = time.monotonic()
            if self._backend.registry.problems or not self._is_listening:
                self._notify(keys)
        except StoreError as error:
            self._backend.note_outage(error)
            if time.monotonic() - self._last_contact > _OUTAGE_LEASES * self._backend.timing.lease:
                self._notify(keys)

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
                            self._notify([message["data"]])
                        else:
                            # The subscription has just begun, so updates may have been missed.
                            self._is_listening = True
                            self._notify(list(self._subscribers))
            self._is_listening = False
            await asyncio.sleep(timing.tick / 4)
