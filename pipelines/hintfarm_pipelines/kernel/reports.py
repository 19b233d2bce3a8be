"""Hands the code to the report at each stage that the report reads."""

from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_COMPILE
from hintfarm_core.v1.kernel_report_pb2 import KernelReport
from hintfarm_pipelines.binaries import BinaryError
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.kernel.build import Build, Kernel
from hintfarm_pipelines.report import describe


def start(build: Build) -> None:
    """Start a report for each export. Configuration can add exports, so this follows it."""
    functions = build.executable.functions()
    for name, export in build.executable.exports().items():
        report = KernelReport(name=name)
        build.kernels.append(
            Kernel(report, describe.configured(report, build.target, export, functions[name]))
        )


def describe_loops(build: Build) -> None:
    for kernel, export, function in build.each_kernel():
        describe.lowered(kernel.report, kernel.notes, export, function)


def describe_emitted(build: Build) -> None:
    for kernel, _, function in build.each_kernel():
        describe.emitted(kernel.report, kernel.notes, function)


def describe_binary(build: Build) -> None:
    """Read the binary, and refuse one that is for another processor, or lacks an export."""
    try:
        for kernel in build.kernels:
            describe.binary(kernel.report, kernel.notes, build.binary)
    except BinaryError as error:
        raise StepError(FAILURE_KIND_COMPILE, str(error)) from error
