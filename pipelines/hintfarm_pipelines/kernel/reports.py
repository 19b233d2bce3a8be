"""Hands the code to the report at each stage that the report reads."""

from hintfarm_core.targets import ROCDL
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_COMPILE
from hintfarm_core.v1.kernel_report_pb2 import KernelReport
from hintfarm_pipelines.binaries import BinaryError
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.iree.dispatches import has_configuration
from hintfarm_pipelines.iree.operations import index_by_name
from hintfarm_pipelines.kernel.build import Build, Kernel
from hintfarm_pipelines.report import describe
from hintfarm_pipelines.report.contractions import find_contractions, find_obstacles


def read_source(build: Build) -> None:
    """Note which functions hold a contraction. After a fast path, only its loops are left."""
    build.configured_by_caller = {
        name for name, each in build.tuned().functions().items() if has_configuration(each)
    }
    for name, function in build.executable.functions().items():
        if found := find_contractions(index_by_name(function)):
            # The fast paths for AMD have none, and those for Vulkan use no cooperative matrices.
            is_vulkan = build.target.backend != ROCDL
            build.contractions[name] = (
                find_obstacles(found, build.executable.target, True) if is_vulkan else []
            )


def start(build: Build) -> None:
    """Start a report for each export. Configuration can add exports, so this follows it."""
    functions = build.executable.functions()
    for name, export in build.executable.exports().items():
        report = KernelReport(name=name, paths=build.paths.get(name))
        notes = describe.configured(report, build.target, export, functions[name])
        notes.is_configured_by_caller = name in build.configured_by_caller
        report.contraction |= name in build.contractions
        if name in build.paths:
            notes.obstacles = build.contractions.get(name, [])
        build.kernels.append(Kernel(report, notes))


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
