"""The Compare call: compiles each source under each arm, and streams the differences."""

import asyncio
import itertools
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing

from hintfarm_core.comparison.builder import Builder
from hintfarm_core.comparison.plan import compile_requests
from hintfarm_core.errors import RequestError
from hintfarm_core.v1.compare_pb2 import CompareRequest, CompareResponse, Comparison
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_gateway.caller import Caller
from hintfarm_gateway.farm import Farm

PART_BYTES = 2**20
# Each source in flight has its own copy of the arms, and so of their inline tuning specs.
_ARM_BYTES_IN_FLIGHT = 32 * 2**20


async def compare(farm: Farm, caller: Caller, request: CompareRequest) -> AsyncGenerator[CompareResponse]:
    builder = Builder(request)
    await _check(farm, caller, request)
    done = 0
    for response in responses(builder.head(), done):
        yield response
    async with aclosing(_compiled(farm, caller, request)) as compiled:
        async for source, results in compiled:
            done += 1
            for response in responses(builder.source(source, results), done):
                yield response
    # The statistics of thousands of kernels take long enough to hold up other callers.
    for response in responses(await asyncio.to_thread(list, builder.tail()), done):
        yield response


def responses(rows: Iterable[Comparison], sources_done: int) -> Iterator[CompareResponse]:
    """Pack rows into as few messages as keep to PART_BYTES."""
    response, size = CompareResponse(sources_done=sources_done), 0
    for row in rows:
        if size and size + row.ByteSize() > PART_BYTES:
            yield response
            response, size = CompareResponse(sources_done=sources_done), 0
        response.part.MergeFrom(row)
        size += row.ByteSize()
    yield response


async def _check(farm: Farm, caller: Caller, request: CompareRequest) -> None:
    """Refuse a wrong request before any of it is queued."""
    for source in request.sources:
        try:
            for entry in compile_requests(request, source):
                await farm.check(caller, entry)
        except RequestError as error:
            raise RequestError(f"{source.name or 'a source'}: {error}") from error
        await asyncio.sleep(0)


async def _compiled(
    farm: Farm, caller: Caller, request: CompareRequest
) -> AsyncGenerator[tuple[int, list[TargetResult]]]:
    """Each source's place and its result under each arm, as they end, with a bounded number in flight."""

    async def compile_source(place: int) -> tuple[int, list[TargetResult]]:
        arms = [
            asyncio.create_task(farm.compile_entry(caller, entry))
            for entry in compile_requests(request, request.sources[place])
        ]
        try:
            return place, [response.results[0] for response in await asyncio.gather(*arms)]
        finally:
            await _stop(arms)

    arm_bytes = 1 + sum(arm.ByteSize() for arm in request.arms)
    window = max(1, min(farm.settings.batch_window // len(request.arms), _ARM_BYTES_IN_FLIGHT // arm_bytes))
    waiting = iter(range(len(request.sources)))
    running: set[asyncio.Task[tuple[int, list[TargetResult]]]] = set()
    try:
        while True:
            starting = itertools.islice(waiting, window - len(running))
            running |= {asyncio.create_task(compile_source(place)) for place in starting}
            if not running:
                return
            ended, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for task in ended:
                running.remove(task)
                yield task.result()
    finally:
        await _stop(list(running))


async def _stop(tasks: Iterable[asyncio.Task[object]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
