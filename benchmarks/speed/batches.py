"""Batch work: a manifest of GEMMs, and a request that arrives behind a backlog."""

import itertools
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import gemms
from benchmarks.speed.bench import HINTFARM, Bench, arguments, small_dispatch
from benchmarks.speed.rounds import Row, best, interleave, timed

# A round takes one slice of the shapes, so that the sides take turns within one pass over them.
SLICES = 4
BACKLOG, PROBES = 2000, 15


def gemm_rows(bench: Bench) -> Iterator[Row]:
    shapes = gemms.read_shapes(bench.corpus / "gemm_shapes.csv")[:: bench.every]
    manifests = [gemms.write_manifest(shapes[n::SLICES], bench.folder / f"gemms-{n}") for n in range(SLICES)]
    outputs = (bench.folder / f"built-{number}" for number in itertools.count())

    def build(manifest: Path) -> float:
        # Into a new folder each time: in an old one the build would not even ask the farm.
        command = [HINTFARM, "build", manifest, "-o", next(outputs), "--server", bench.farm.address]
        return timed(subprocess.run, command, check=True, capture_output=True)

    bench.client.purge(everything=True)
    sides = bench.by_hand(
        lambda n: [arguments(path, "gfx942") for path in manifests[n].parent.rglob("*.mlir")]
    )
    # It adds the start of a Python process to each compile, which the single dispatches show.
    del sides["wrapper"]
    samples = interleave(SLICES, sides | {"farm": lambda n: build(manifests[n])})
    native = best(samples, "native")
    work = f"{len(shapes)} GEMM shapes, cold, throughput"
    yield Row(work, samples["farm"], native, at_least=1, summed=True, as_speed=True)
    whole = gemms.write_manifest(shapes, bench.folder / "gemms")
    warm = [build(whole) for _ in range(5)]
    yield Row("the same, warm", warm, [sum(native)] * 5, at_least=50, as_speed=True)


def backlog_rows(bench: Bench) -> Iterator[Row]:
    bench.client.purge(everything=True)
    sources = map(small_dispatch, itertools.count())

    def probes() -> list[float]:
        times = []
        for number in range(PROBES):
            times.append(timed(bench.compile, next(sources), "gfx942"))
            # With equal pauses, every probe would arrive at the same point of a batch job.
            time.sleep(0.2 + 0.3 * number / PROBES)
        return times

    idle = probes()
    backlog = [bench.client.submit(next(sources), ["gfx942"], priority="batch") for _ in range(BACKLOG + 300)]
    busy = probes()
    waiting = sum(queue.batch for queue in bench.client.status().queues)
    for submission in backlog:
        bench.client.cancel(submission)
    # The batch jobs are like the probes, so one of them takes what a probe takes on an idle farm.
    job = statistics.median(idle)
    work = f"delay of a cold dispatch behind {waiting:,} batch jobs, to one job's time"
    yield Row(work, [each - job for each in busy], [job] * PROBES, at_most=1)
