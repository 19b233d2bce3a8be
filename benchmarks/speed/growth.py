"""What ten times the usual size costs, and what an idle farm holds."""

import asyncio
import os
import threading
from collections.abc import Callable, Iterator

import hintfarm
from benchmarks.speed.bench import Bench, small_dispatch
from benchmarks.speed.rounds import Row, interleave, timed

_MEGABYTES = "{:,.0f} MB".format


def rows(bench: Bench) -> Iterator[Row]:
    bench.compile(small_dispatch(0), "gfx942")
    (gateway,), (worker,) = bench.farm.gateways, bench.farm.workers
    yield Row(
        "memory of an idle gateway, to its limit", [gateway.megabytes("rss")], [150], 1, unit=_MEGABYTES
    )
    for measure in ("pss", "rss"):
        work = f"memory of an idle worker for each slot ({measure.upper()}), to its limit"
        yield Row(work, [worker.megabytes(measure) / bench.cores], [400], 1, unit=_MEGABYTES)
    sizes: dict[str, tuple[int, Callable[[int], float]]] = {
        "kernels in a model": (15, lambda size: bench.cold(_many_kernels(size), "gfx942")),
        "MB of source": (20, lambda size: bench.cold(_weights(size), "gfx942")),
        "entries of a warm batch": (1000, lambda size: timed(_batch, bench, size)),
        "waiters on a job": (64, lambda size: _waiters(bench, size)),
        "cache entries, for 1,000 hits": (100, lambda size: _hits_among(bench, size)),
    }
    for what, (size, measure) in sizes.items():
        yield from _tenfold(bench, what, size, measure)


def _tenfold(bench: Bench, what: str, size: int, measure: Callable[[int], float]) -> Iterator[Row]:
    peaks: dict[int, float] = {}

    def watched(count: int) -> float:
        done = threading.Event()

        def watch() -> None:
            servers = (*bench.farm.gateways, *bench.farm.workers)
            while True:
                peaks[count] = max(peaks.get(count, 0), sum(each.megabytes("rss") for each in servers))
                if done.wait(0.1):
                    return

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            return measure(count)
        finally:
            done.set()
            watcher.join()

    samples = interleave(2, {"usual": lambda _: watched(size), "tenfold": lambda _: watched(10 * size)})
    yield Row(f"{10 * size:,} to {size:,} {what}: time", samples["tenfold"], samples["usual"], at_most=10)
    yield Row("· peak memory of gateway and worker", [peaks[10 * size]], [peaks[size]], 10, unit=_MEGABYTES)


def _function(name: str, type_: str, body: str) -> str:
    return f"func.func @{name}(%x: {type_}) -> {type_} {{\n{body} : {type_}\nreturn %y : {type_}\n}}\n"


def _many_kernels(count: int) -> str:
    return "".join(
        _function(f"f{n}", f"tensor<{64 * (n + 1)}xf32>", "%y = math.exp %x") for n in range(count)
    )


def _weights(megabytes: int) -> str:
    # Two hex digits for each byte, and four bytes for each element.
    elements = megabytes * 10**6 // 8
    type_ = f"tensor<{elements}xi32>"
    weights = f'%w = arith.constant dense<"0x{os.urandom(4 * elements).hex()}"> : {type_}'
    return _function("main", type_, f"{weights}\n%y = arith.addi %x, %w")


def _batch(bench: Bench, count: int) -> None:
    source = small_dispatch(0)
    bench.compile(source, "gfx942")
    for item in bench.client.compile_batch(hintfarm.Request(source, ["gfx942"]) for _ in range(count)):
        item.response.raise_on_failure()


def _waiters(bench: Bench, count: int) -> float:
    async def crowd() -> None:
        async with hintfarm.AsyncClient(bench.farm.address) as client:
            await asyncio.gather(*(client.compile(source, ["gfx942"]) for _ in range(count)))

    source = small_dispatch(1)
    bench.client.purge(everything=True)
    return timed(asyncio.run, crowd())


def _hits_among(bench: Bench, count: int) -> float:
    bench.client.purge(everything=True)
    # A comment makes a new entry without a new kernel.
    sources = [f"// {number}\n{small_dispatch(0)}" for number in range(count)]
    for item in bench.client.compile_batch(hintfarm.Request(source, ["gfx942"]) for source in sources):
        item.response.raise_on_failure()
    return timed(lambda: [bench.compile(sources[number % count], "gfx942") for number in range(1000)])
