"""Run generated programs through the farm, and check each against NumPy.

    python -m benchmarks.differential -t vulkan 0..4999
    python -m benchmarks.differential -t gfx942 --show 17

The exit status is 1 if a program gives a wrong result, or does not compile though stock IREE compiles it.
"""

import argparse
import os
import subprocess
import sys
from collections import Counter

from benchmarks.kernels.builds import with_iree
from hintfarm_core.v1.blob_pb2 import Content
from hintfarm_core.v1.compile_pb2 import CompileOptions, CompileRequest, TargetResult
from hintfarm_workers.local import LocalFarm
from tests.differential.generator import generate
from tests.differential.runner import NOT_COMPILED, RIGHT, WRONG, run_seeds

PROGRAMS_IN_A_MODULE = 10
NOR_BY_IREE = "not compiled, nor by stock IREE"


def seeds_of(text: str) -> range:
    first, _, last = text.partition("..")
    return range(int(first), int(last or first) + 1)


def iree_compiles(seed: int, target: str) -> bool:
    try:
        with_iree(generate(seed).text().encode(), target)
    except subprocess.CalledProcessError:
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("seeds", nargs="+", type=seeds_of, help="such as 17 or 0..99")
    parser.add_argument("-t", "--target", default="vulkan")
    parser.add_argument("--pipeline", default="")
    parser.add_argument(
        "--show", action="store_true", help="print the programs and their hints, and run nothing"
    )
    options = parser.parse_args()
    seeds, counts = [seed for each in options.seeds for seed in each], Counter[str]()
    if options.show:
        print("".join(f"// {' '.join(each.hints)}\n{each.text()}" for each in map(generate, seeds)))
        return
    # Each kernel runs only a few times, so llvmpipe is to compile it quickly and keep nothing.
    os.environ.update(GALLIVM_PERF="nopt", LP_NUM_THREADS="0", MESA_SHADER_CACHE_DISABLE="true")
    with LocalFarm(slots=1) as farm:

        def compile_(source: str, hints: list[str]) -> TargetResult:
            given = CompileOptions(hints=hints, pipeline=options.pipeline)
            request = CompileRequest(
                source=Content(data=source.encode()), targets=[options.target], options=given
            )
            return farm.compile(request).results[0]

        for start in range(0, len(seeds), PROGRAMS_IN_A_MODULE):
            for seed, kind, outcome, detail in run_seeds(seeds[start:][:PROGRAMS_IN_A_MODULE], compile_):
                if outcome == NOT_COMPILED and not iree_compiles(seed, options.target):
                    outcome = NOR_BY_IREE
                counts[outcome] += 1
                if outcome != RIGHT:
                    print(f"{seed} ({kind}) {outcome}: {' '.join(detail.split())[:700]}", flush=True)
            print(f"{counts.total()} of {len(seeds)}", end="\r", file=sys.stderr)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    sys.exit(bool(counts[WRONG] or counts[NOT_COMPILED]))


if __name__ == "__main__":
    main()
