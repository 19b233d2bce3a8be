"""Run models with dynamic shapes, against stock IREE on the same source and compiled for the one shape.

    python -m benchmarks.kernels CORPUS -t vulkan [-m minilm-l6]
    python -m benchmarks.kernels CORPUS -t gfx942

A Vulkan device gives times, and the emulator counts of instructions. Each result is checked against IREE's
CPU backend. The weights are made up.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.kernels import builds
from hintfarm_core.hintable_inputs import dynamic_dimensions
from hintfarm_core.targets import SPIRV, parse_target
from hintfarm_core.v1.report_pb2 import Report
from hintfarm_runtime.agreement import Agreement, agreement
from hintfarm_runtime.devices import Device, find_device
from hintfarm_runtime.element_types import Value
from hintfarm_runtime.inputs import make_arguments
from hintfarm_runtime.program import Program
from hintfarm_runtime.reference import Reference, compile_reference
from hintfarm_runtime.timing import seconds
from hintfarm_runtime.weights import Weights
from hintfarm_workers.local import LocalFarm

# For each model, its calls: a function, and the sizes of each argument's dynamic dimensions.
CALLS = {
    "minilm-l6": [
        f"main_graph:{each}" for each in ["1x1", "1x7", "1x17", "1x32", "1x40", "1x113", "4x128", "1x512"]
    ],
    "resnet50": ["main_graph:1", "main_graph:3", "main_graph:8"],
    "distilgpt2-kv": ["prefill:40", "decode:40"],
}
ARMS = ("farm", "static", "dynamic")
# A call is repeated, up to five times, until its timings have taken this long.
ENOUGH_SECONDS = 2
LONG_SECONDS = 60


class Cost(NamedTuple):
    # Seconds, or instructions on the emulator.
    amount: float
    # Of the first call, which includes the driver's own compile.
    first_seconds: float
    # From the reference.
    agreement: Agreement


@lru_cache(len(ARMS))
def loaded(module: bytes, device: Device, weights: Weights) -> Program:
    return Program(module, device, weights)


def cost(module: bytes, report: Report, weights: Weights, function: str, arguments, expected) -> Cost:
    device, start = find_device(report), time.perf_counter()
    call = loaded(module, device, weights).bind(function, *arguments)
    device.take_kernel_counts()
    agreed = agreement(expected, call.results())
    first = time.perf_counter() - start
    if device.emulator:
        instructions = sum(int(each["instructions"]) for each in device.take_kernel_counts())
        return Cost(instructions, first, agreed)
    # Beside a long call, the driver's compile hardly counts.
    times = [first] * (first > LONG_SECONDS)
    while len(times) < 5 and sum(times) < ENOUGH_SECONDS:
        times.append(seconds(call))
    return Cost(min(times), first, agreed)


def arguments_for(report: Report, call: str) -> tuple[str, list[Value]]:
    name, _, text = call.partition(":")
    (function,) = (each for each in report.functions if each.name == name)
    sizes = [int(each) for each in text.split("x")]
    dimensions = dynamic_dimensions(function)
    return name, make_arguments(function, {each: sizes[n % len(sizes)] for n, each in enumerate(dimensions)})


def measure(model: str, calls: Sequence[str], options: argparse.Namespace) -> Iterator[dict[str, Cost]]:
    source, target = next(options.corpus.glob(f"*/{model}.mlir")).read_bytes(), options.target
    with LocalFarm() as farm:
        result = builds.with_farm(
            farm, source, target, pipeline=options.pipeline, hints=options.hint, flags=options.flag
        )
    report, weights = result.report, Weights(result.report.parameters)
    source = builds.repaired(source)
    reference = Reference(compile_reference(source), weights)
    needs_flag = parse_target(target).backend == SPIRV and b"scaled_dot_product_attention" in source
    flags = [builds.DECOMPOSE_ATTENTION] * needs_flag
    for call in calls:
        function, arguments = arguments_for(report, call)
        static = builds.for_one_shape(source, function, [np.shape(each) for each in arguments])
        sources, expected = {"static": static, "dynamic": source}, reference.call(function, *arguments)
        yield {
            arm: cost(
                builds.baseline(sources[arm], target, flags, options.keep)
                if arm in sources
                else builds.module_of(result),
                *(report, weights, function, arguments, expected),
            )
            for arm in options.arm or ARMS
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("-t", "--target", default="vulkan")
    parser.add_argument("-m", "--model", action="append", help=f"default: {', '.join(CALLS)}")
    parser.add_argument("-c", "--call", action="append", help="such as main_graph:1x40; default: the model's")
    parser.add_argument("--arm", action="append", choices=ARMS, help="default: all")
    parser.add_argument("--pipeline", default="", help="the farm's")
    parser.add_argument("--hint", action="append", help="for the farm")
    parser.add_argument("--flag", action="append", help="for the farm")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep IREE's modules here, and reuse them"
    )
    options = parser.parse_args()
    # With one thread, the time of a CPU driver is steady.
    os.environ["LP_NUM_THREADS"] = "1"
    is_wrong = False
    for model in options.model or CALLS:
        calls, ratios = options.call or CALLS[model], {arm: [] for arm in ARMS[1:]}
        for call, costs in zip(calls, measure(model, calls, options), strict=True):
            for arm, (amount, first, (difference, fault, _)) in costs.items():
                line = (
                    f"{model} {call} {arm}: {amount:,.4g} (first call {first:.1f} s, off by {difference:.1e})"
                )
                if arm != "farm" and "farm" in costs:
                    ratios[arm].append(costs["farm"].amount / amount)
                    line += f"; farm over {arm} {ratios[arm][-1]:.3f}"
                print(line + f"; WRONG: {fault}" * bool(fault), flush=True)
                is_wrong |= bool(fault)
        for arm, found in ratios.items():
            if found:
                print(f"{model}, farm over {arm}: geometric mean {statistics.geometric_mean(found):.3f}")
    sys.exit(is_wrong)


if __name__ == "__main__":
    main()
