"""Compare the range rewrites, without fast paths, with `stock` on hinted models, by their AMD code objects.

    python benchmarks/static_gains.py CORPUS [--target gfx942]

CORPUS has models/minilm-l6.mlir and models/resnet50.mlir. The figures are static: no GPU runs the kernels.
The exit status is 1 if a kernel loses occupancy or gains a spill.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from hintfarm.v1.blob_pb2 import Content
from hintfarm.v1.compile_pb2 import CompileOptions, CompileRequest
from hintfarm.v1.kernel_report_pb2 import HINT_FATE_UNSPECIFIED, LOOP_ACTION_KEPT, KernelReport
from hintfarm_workers.local import LocalFarm

MODELS = {"minilm-l6": ["dim0=1..32", "dim1=32..512%32"], "resnet50": ["dim0=1..32"]}

SUMS: dict[str, Callable[[KernelReport], int]] = {
    "VGPRs": lambda kernel: kernel.rocdl.vgprs,
    "SGPRs": lambda kernel: kernel.rocdl.sgprs,
    "instructions": lambda kernel: kernel.instructions.total,
    "branches": lambda kernel: kernel.instructions.branches,
    "spilled registers": lambda kernel: kernel.rocdl.vgpr_spills + kernel.rocdl.sgpr_spills,
    "contractions": lambda kernel: kernel.contraction,
    "contractions on matrix cores": lambda kernel: kernel.instructions.matrix > 0,
    "loops left that run once": lambda kernel: sum(
        loop.action == LOOP_ACTION_KEPT and loop.min_trips == loop.max_trips == 1 for loop in kernel.loops
    ),
    "hints of unknown fate": lambda kernel: sum(hint.fate == HINT_FATE_UNSPECIFIED for hint in kernel.hints),
    "compiled twice": lambda kernel: any(stage.name == "second try" for stage in kernel.stages),
}


def compile_model(farm: LocalFarm, path: Path, target: str, pipeline: str) -> Sequence[KernelReport]:
    options = CompileOptions(hints=MODELS[path.stem], pipeline=pipeline)
    request = CompileRequest(source=Content(data=path.read_bytes()), targets=[target], options=options)
    (result,) = farm.compile(request).results
    if result.HasField("failure"):
        sys.exit(f"{path.name} under {pipeline}: {result.failure.message}")
    return result.report.kernels


def losers(stock: Sequence[KernelReport], ranges: Sequence[KernelReport]) -> list[str]:
    spills = SUMS["spilled registers"]
    before = {dispatch: kernel for kernel in stock for dispatch in kernel.dispatches}
    return [
        kernel.name
        for kernel in ranges
        for old in [before[kernel.dispatches[0]]]
        if kernel.rocdl.occupancy < old.rocdl.occupancy or spills(kernel) > spills(old)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--target", default="gfx942")
    arguments = parser.parse_args()
    lost = []
    with LocalFarm() as farm:
        for model, hints in MODELS.items():
            path = arguments.corpus / "models" / f"{model}.mlir"
            stock, ranges = (
                compile_model(farm, path, arguments.target, each) for each in ("stock", "nofastpaths")
            )
            print(f"{model}, {' '.join(hints)}, {len(ranges)} kernels: stock, nofastpaths, ratio")
            for name, figure in SUMS.items():
                old, new = sum(map(figure, stock)), sum(map(figure, ranges))
                print(f"  {name:30}{old:7}{new:7}", f"{new / old:6.3f}" if old else "")
            worse = losers(stock, ranges)
            print(f"  less occupancy or more spills: {', '.join(worse) or 'none'}", flush=True)
            lost += worse
    return 1 if lost else 0


if __name__ == "__main__":
    sys.exit(main())
