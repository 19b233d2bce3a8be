"""Compile models with no hints, and say what that costs and which dynamic contractions miss the matrix cores.

    python -m benchmarks.dynamic_compiles CORPUS -t gfx942 [--gemms N]

The cost is CPU time, over that of native `iree-compile` on one thread. The rest is read from the binaries.
"""

import argparse
import subprocess
from collections.abc import Sequence
from pathlib import Path

import psutil

from benchmarks import gemms
from benchmarks.kernels import builds
from hintfarm_core.v1.kernel_report_pb2 import KernelReport
from hintfarm_workers.local import LocalFarm

MODELS = ("minilm-l6", "resnet50", "distilgpt2-kv", "toy_llama_bs1")


def farm_seconds() -> float:
    return sum(sum(each.cpu_times()[:4]) for each in psutil.Process().children(recursive=True))


def describe(kernels: Sequence[KernelReport]) -> str:
    dynamic = [each for each in kernels if each.contraction and "D" in each.name]
    missed = [each.name for each in dynamic if not each.instructions.matrix]
    spilling = [each.name for each in kernels if each.rocdl.vgpr_spills or each.rocdl.sgpr_spills]
    fast = sum(bool(each.paths) for each in kernels)
    return (
        f"{len(kernels)} kernels, {fast} with fast paths; {len(dynamic) - len(missed)} of {len(dynamic)} "
        f"dynamic contractions on matrix cores; missed {missed[:3] or 'none'}; {spilling or 'none'} spill"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("-t", "--target", default="gfx942")
    parser.add_argument("-m", "--model", action="append", help=f"default: {', '.join(MODELS)}")
    parser.add_argument("--gemms", type=int, metavar="N", help="take every Nth f16 GEMM shape, and no model")
    options = parser.parse_args()
    with LocalFarm(slots=1) as farm:
        if options.gemms:
            shapes = gemms.read_shapes(options.corpus / "gemm_shapes.csv")
            distinct = dict.fromkeys(each._replace(tag="", m="?") for each in shapes if each.dtype == "f16")
            sources = [gemms.mlir(each).encode() for each in list(distinct)[:: options.gemms]]
            kernels = [builds.with_farm(farm, each, options.target).report.kernels[0] for each in sources]
            print(f"{len(sources)} of {len(distinct)} GEMMs: {describe(kernels)}")
            return
        # This starts the fork server, which a farm does once.
        builds.with_farm(farm, b"func.func @main() { return }", options.target)
        for model in options.model or MODELS:
            source, start = next(options.corpus.glob(f"*/{model}.mlir")).read_bytes(), farm_seconds()
            result = builds.with_farm(farm, source, options.target)
            seconds = farm_seconds() - start
            try:
                ratio = f"{seconds / builds.with_iree(source, options.target).cpu_seconds:.2f} of native"
            except subprocess.CalledProcessError:
                ratio = "native fails"
            print(f"{model}: {seconds:.1f} s, {ratio}; {describe(result.report.kernels)}", flush=True)


if __name__ == "__main__":
    main()
