import asyncio
from contextlib import aclosing

import pytest

from hintfarm_gateway.caller import RateLimit
from hintfarm_gateway.errors import TooFastError
from hintfarm_gateway.window import map_unordered
from tests.gateway.calls import MIB


def most_read_ahead(entries, entry, window):
    read = 0

    async def stream():
        nonlocal read
        for _ in range(entries):
            read += 1
            yield entry

    async def answer(data):
        return len(data)

    async def main():
        ahead = []
        async for size in map_unordered(stream(), answer, window):
            assert size == len(entry)
            await asyncio.sleep(0)
            ahead.append(read - len(ahead))
        assert len(ahead) == entries
        return max(ahead)

    return asyncio.run(main())


def test_ten_thousand_entries_are_read_no_further_ahead_than_the_window():
    assert most_read_ahead(10_000, b"small", window=32) == 32 + 1


def test_large_entries_narrow_the_window():
    assert most_read_ahead(300, bytes(4 * MIB), window=256) <= 16 + 1


def test_an_exception_ends_the_stream_and_its_other_work():
    cancelled = []

    async def stream():
        yield b"slow"
        yield b"bad"
        await asyncio.Future()

    async def answer(data):
        if data == b"bad":
            raise LookupError
        try:
            await asyncio.Future()
        finally:
            cancelled.append(data)

    async def main():
        async with aclosing(map_unordered(stream(), answer, 4)) as answers:
            with pytest.raises(LookupError):
                await anext(answers)
        assert cancelled == [b"slow"]

    asyncio.run(main())


def test_a_batch_leaves_half_of_the_rate_to_single_calls():
    async def main():
        rate = RateLimit(per_second=5)
        batch = [asyncio.create_task(rate.wait_and_take()) for _ in range(20)]
        await asyncio.sleep(0)
        assert not batch[-1].done()
        for _ in range(5):
            rate.take()
        with pytest.raises(TooFastError):
            for _ in range(100):
                rate.take()

    asyncio.run(main())
