"""Run hintfarm beside its baselines, and print the ratios as a Markdown table.

    python -m benchmarks.speed CORPUS [--only GROUP]... [--every N]

CORPUS holds public/, models/ and gemm_shapes.csv; docs/performance.md says what those are.
"""

import argparse
import compileall
import os
import tempfile
from pathlib import Path

import hintfarm
import hintfarm_cli
import hintfarm_core
from benchmarks.speed import batches, dispatches, growth, hits, models
from benchmarks.speed.bench import Bench
from tests.support.farm import Farm

GROUPS = {
    "dispatches": dispatches.rows,
    "hits": hits.rows,
    "models": models.rows,
    "gemms": batches.gemm_rows,
    "backlog": batches.backlog_rows,
    "growth": growth.rows,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--only", action="append", choices=GROUPS)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth GEMM shape")
    arguments = parser.parse_args()
    # An installed package has its bytecode; a checkout may not.
    for package in (hintfarm, hintfarm_cli, hintfarm_core):
        compileall.compile_dir(package.__path__[0], quiet=1)
    cores = len(os.sched_getaffinity(0))
    with (
        tempfile.TemporaryDirectory() as folder,
        Farm(Path(folder), slots=cores, redis_settings=("--appendfsync", "everysec")) as farm,
        hintfarm.Client(farm.address) as client,
    ):
        (worker,) = client.status().workers
        print(f"{cores} cores, IREE {worker.compiler.version}, confinement: {worker.confinement}\n")
        print(
            "| work | hintfarm | baseline | ratio (lowest to highest round) | target | met | to the wrapper |"
        )
        print("| --- " * 7 + "|")
        bench = Bench(arguments.corpus.resolve(), Path(folder), farm, client, cores, arguments.every)
        for group in arguments.only or GROUPS:
            for row in GROUPS[group](bench):
                print(row, flush=True)


main()
