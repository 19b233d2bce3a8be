"""Serves the Compare RPC: it checks the request, and streams the rows of the comparison."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing
from functools import partial

from hintfarm_core.comparison.builder import Builder
from hintfarm_core.comparison.fanout import fan_out
from hintfarm_core.comparison.plan import compile_requests
from hintfarm_core.errors import RequestError
from hintfarm_core.text import plain
from hintfarm_core.v1.compare_pb2 import CompareRequest, CompareResponse, Comparison
from hintfarm_gateway.caller import Caller
from hintfarm_gateway.farm import Farm

PART_BYTES = 2**20


async def compare(farm: Farm, caller: Caller, request: CompareRequest) -> AsyncGenerator[CompareResponse]:
    await _check(farm, caller, request)
    compile_ = partial(farm.compile_entry, caller)
    async with aclosing(fan_out(request, compile_, farm.settings.batch_window)) as parts:
        async for done, rows in parts:
            for response in responses(rows, done):
                yield response


def responses(rows: Iterable[Comparison], sources_done: int) -> Iterator[CompareResponse]:
    """Pack rows into as few messages as possible, each of at most PART_BYTES."""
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
    Builder(request)
    for source in request.sources:
        try:
            for entry in compile_requests(request, source):
                await farm.check(caller, entry)
        except RequestError as error:
            raise RequestError(f"{plain(source.name) or 'a source'}: {error}") from error
        await asyncio.sleep(0)
