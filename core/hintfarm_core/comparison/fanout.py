"""Compiles every source of a comparison under every arm, with a bounded number of compiles in flight."""

import asyncio
import itertools
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Iterable
from typing import Any

from hintfarm_core.comparison.builder import Builder
from hintfarm_core.comparison.plan import compile_requests
from hintfarm_core.v1.compare_pb2 import CompareRequest, Comparison
from hintfarm_core.v1.compile_pb2 import CompileRequest, CompileResponse, TargetResult

# Each source in flight has its own copy of the arms, and so of their inline tuning specs.
_ARM_BYTES_IN_FLIGHT = 32 * 2**20


async def fan_out(
    request: CompareRequest, compile_: Callable[[CompileRequest], Awaitable[CompileResponse]], window: int
) -> AsyncGenerator[tuple[int, Iterable[Comparison]]]:
    """Yield the number of finished sources and the new rows. Closing the generator cancels the compiles.

    About `window` compiles run at once. The arms of one source always run together.
    """

    async def compile_source(index: int) -> tuple[int, list[TargetResult]]:
        entries = compile_requests(request, request.sources[index])
        arms = [asyncio.ensure_future(compile_(entry)) for entry in entries]
        try:
            return index, [response.results[0] for response in await asyncio.gather(*arms)]
        finally:
            await _cancel(arms)

    builder, done = Builder(request), 0
    yield done, builder.head()
    arm_bytes = 1 + sum(arm.ByteSize() for arm in request.arms)
    sources_in_flight = max(1, min(window // len(request.arms), _ARM_BYTES_IN_FLIGHT // arm_bytes))
    waiting = iter(range(len(request.sources)))
    running: set[asyncio.Task[tuple[int, list[TargetResult]]]] = set()
    try:
        while done < len(request.sources):
            starting = itertools.islice(waiting, sources_in_flight - len(running))
            running |= {asyncio.create_task(compile_source(index)) for index in starting}
            finished, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for task in finished:
                running.remove(task)
                done += 1
                yield done, builder.source(*task.result())
    finally:
        await _cancel(running)
    # The statistics of thousands of kernels take long enough to hold up a gateway's other callers.
    yield done, await asyncio.to_thread(list, builder.tail())


async def _cancel(tasks: Collection[asyncio.Future[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
