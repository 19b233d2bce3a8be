"""Compile every file of a corpus for every target, and check what comes back.

    python -m benchmarks.corpus CORPUS [-t TARGET]...

A cell gives the number of kernels, and of hints that were delivered, folded and dropped. The exit status is 1
if iree-compile builds a program that the farm does not, a hint has no fate, or spirv-val refuses a module.
"""

import argparse
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import hintfarm
from benchmarks.speed.bench import NATIVE, arguments
from hintfarm.v1 import compile_pb2, kernel_report_pb2

TARGETS = ["gfx942", "gfx1100", "vulkan", "vulkan-rdna3", "vulkan-ampere", "vulkan-rdna3+assume"]
FATES = [
    kernel_report_pb2.HINT_FATE_DELIVERED,
    kernel_report_pb2.HINT_FATE_FOLDED,
    kernel_report_pb2.HINT_FATE_DROPPED,
]


def cell(result: hintfarm.Result) -> str:
    if result.failure:
        return compile_pb2.FailureKind.Name(result.failure.kind).removeprefix("FAILURE_KIND_").lower()
    fates = Counter(hint.fate for kernel in result.report.kernels for hint in kernel.hints)
    return f"{len(result.kernels)} ({'/'.join(str(fates[fate]) for fate in FATES)})"


def faults(source: Path, result: hintfarm.Result) -> Iterator[str]:
    if result.failure:
        text = source.read_text()
        # iree-compile builds a dump for the target that it names, whichever it is asked for.
        if "hal.executable.variant" not in text or f'"{result.target}"' in text:
            alone = ["--compile-mode=hal-executable"] if "hal.executable" in text else []
            command = [NATIVE, *arguments(source, result.target, *alone)]
            if subprocess.run(command, capture_output=True).returncode == 0:
                yield "iree-compile builds it"
        return
    for kernel in result.report.kernels:
        if any(hint.fate not in FATES for hint in kernel.hints):
            yield f"a hint of {kernel.name} has no fate"
    environment = "vulkan1.1" if result.target.partition("+")[0] == "vulkan" else "vulkan1.3"
    for name, data in result.artifacts.items():
        if name.endswith(".spv"):
            check = subprocess.run(
                ["spirv-val", "--target-env", environment, "-"], input=data, capture_output=True
            )
            if check.returncode:
                yield f"{name} is not valid: {check.stderr.decode()}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path, help="its public/ and models/ are compiled")
    parser.add_argument("-t", "--target", action="append")
    options = parser.parse_args()
    targets = options.target or TARGETS
    sources = [
        path for part in ("public", "models") for path in sorted(options.corpus.glob(f"{part}/*.mlir"))
    ]
    causes, found, modules = [], [], 0
    print(f"| file | {' | '.join(targets)} |\n{'| --- ' * (1 + len(targets))}|")
    with hintfarm.Client() as client:
        for source in sources:
            results = client.compile(source, targets).results
            print(f"| {source.stem} | {' | '.join(map(cell, results))} |", flush=True)
            for result in results:
                place = f"{source.stem}, {result.target}"
                causes += [f"{place}: {result.failure.message}"] if result.failure else []
                found += [f"FAULT: {place}: {fault}" for fault in faults(source, result)]
                modules += sum(name.endswith(".spv") for name in result.artifacts)
    print("", *causes, *found, f"{modules} SPIR-V modules checked, {len(found)} faults", sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
