"""Work on a stream of any length in bounded memory."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

# What the unanswered entries of one stream may hold.
_WINDOW_BYTES = 64 * 2**20


async def answers_to(
    entries: AsyncIterable[bytes], answer: Callable[[bytes], Coroutine[Any, Any, T]], window: int
) -> AsyncGenerator[T]:
    """Answer up to `window` entries at a time, and yield each answer when it is ready.

    An entry keeps its place until its answer has been taken, so a slow reader slows the writer. A large
    entry takes several places. An exception ends the stream, and with it the unfinished work.
    """
    places = asyncio.Semaphore(window)
    unanswered: dict[asyncio.Task[T], int] = {}
    # None stands for the reader.
    ended: asyncio.Queue[asyncio.Task[T] | None] = asyncio.Queue()

    async def read() -> None:
        async for entry in entries:
            weight = min(window, 1 + len(entry) * window // _WINDOW_BYTES)
            for _ in range(weight):
                await places.acquire()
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
                places.release()
    finally:
        unfinished = [reader, *unanswered]
        for each in unfinished:
            each.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
