"""Cache hits: through the client, from many callers, and through the CLI."""

import asyncio
import statistics
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterator

import grpc

import hintfarm
from benchmarks.speed import bare
from benchmarks.speed.bench import HINTFARM, Bench, arguments, small_dispatch
from benchmarks.speed.dispatches import wide_matmul
from benchmarks.speed.rounds import Row, best, interleave, timed
from tests.support.processes import Server, free_port

ROUNDS, CALLS, CALLERS = 7, 1000, 32
Call = Callable[[int], Awaitable[object]]


def rows(bench: Bench) -> Iterator[Row]:
    # Each caller has a request of its own, as the gateway would answer equal ones with one look-up.
    sources = [small_dispatch(number) for number in range(CALLERS)]
    for number, source in enumerate(sources):
        bench.compile(source, "gfx942")
        bench.farm.redis.client.set(
            f"bare{number}", bench.compile(source, "gfx942").proto.SerializeToString()
        )
    address = f"127.0.0.1:{free_port()}"
    with Server([sys.executable, bare.__file__, address, bench.farm.redis.url], bench.folder / "bare.log"):
        yield from _through_the_client(bench, address, sources)
    yield _through_the_cli(bench)


def _through_the_client(bench: Bench, address: str, sources: list[str]) -> Iterator[Row]:
    async def connect() -> tuple[hintfarm.AsyncClient, grpc.aio.Channel]:
        channel = grpc.aio.insecure_channel(address)
        await channel.channel_ready()
        return hintfarm.AsyncClient(bench.farm.address), channel

    with asyncio.Runner() as runner:
        client, channel = runner.run(connect())
        get = channel.unary_unary(bare.METHOD)
        calls: dict[str, Call] = {
            "farm": lambda number: client.compile(sources[number], ["gfx942"]),
            "bare": lambda number: get(b"bare%d" % number),
        }
        tails: list[float] = []

        def median(name: str) -> float:
            times = runner.run(_one_by_one(calls[name]))
            if name == "farm":
                tails.append(statistics.quantiles(times, n=100)[98])
            return statistics.median(times)

        alone = interleave(ROUNDS, {name: lambda _, name=name: median(name) for name in calls})
        crowd = interleave(
            ROUNDS, {name: lambda _, c=call: runner.run(_rate(c)) for name, call in calls.items()}
        )
        runner.run(client.close())
        runner.run(channel.close())
    yield Row("cache hit, median, to a bare call", alone["farm"], alone["bare"], at_most=1.5)
    yield Row("cache hit, 99th percentile, to the bare median", tails, alone["bare"], at_most=5)
    yield Row(
        f"cache hits, {CALLERS} callers", crowd["farm"], crowd["bare"], at_least=0.6, unit="{:,.0f}/s".format
    )


async def _one_by_one(call: Call) -> list[float]:
    times = []
    for count in range(CALLS):
        start = time.perf_counter()
        await call(count % CALLERS)
        times.append(time.perf_counter() - start)
    return times


async def _rate(call: Call) -> float:
    async def caller(number: int) -> None:
        for _ in range(100):
            await call(number)

    start = time.perf_counter()
    await asyncio.gather(*map(caller, range(CALLERS)))
    return 100 * CALLERS / (time.perf_counter() - start)


def _through_the_cli(bench: Bench) -> Row:
    source = wide_matmul(bench)
    bench.compile(source, "gfx942")
    command = [
        HINTFARM,
        "compile",
        source,
        "-t",
        "gfx942",
        "-o",
        bench.folder / "out",
        "--server",
        bench.farm.address,
    ]
    sides = bench.by_hand(lambda _: [arguments(source, "gfx942")])
    sides["farm"] = lambda _: timed(subprocess.run, command, check=True, capture_output=True)
    samples = interleave(15, sides)
    work = "cache hit through the CLI, to a native 4096-wide matmul"
    return Row(work, samples["farm"], best(samples, "native"), at_most=0.5, wrapper=samples["wrapper"])
