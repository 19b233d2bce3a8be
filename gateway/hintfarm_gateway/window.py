"""Processes a stream of any length concurrently, in bounded memory."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

# What the unanswered entries of one stream may hold.
_WINDOW_BYTES = 64 * 2**20


async def map_unordered(
    entries: AsyncIterable[bytes], answer: Callable[[bytes], Coroutine[Any, Any, T]], window: int
) -> AsyncGenerator[T]:
    """Answer up to `window` entries at a time, and yield each answer when it is ready.

    An entry keeps its permit until its answer has been taken, so a slow reader slows the writer. A large
    entry takes several permits. An exception ends the stream, and with it the unfinished work.
    """
    permits = asyncio.Semaphore(window)
    unanswered: dict[asyncio.Task[T], int] = {}
    # None stands for the reader.
    ended: asyncio.Queue[asyncio.Task[T] | None] = asyncio.Queue()

    async def read() -> None:
        async for entry in entries:
            weight = min(window, 1 + len(entry) * window // _WINDOW_BYTES)
            for _ in range(weight):
                await permits.acquire()
            task = asyncio.create_task(answer(entry))
            unanswered[task] = weight
            task.add_done_callback(ended.put_nowait)

    reader = asyncio.create_task(read())
    reader.add_done_callback(lambda _: ended.put_nowait(None))
    reading = True
    try:
        while reading or unanswered:
            if (task := await ended.get()) is None:
                reading = False
                reader.result()
                continue
            yield task.result()
            for _ in range(unanswered.pop(task)):
                permits.release()
    finally:
        unfinished = [reader, *unanswered]
        for each in unfinished:
            each.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
