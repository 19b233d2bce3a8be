"""Show the report each form of the code, at the point where it has that form."""

from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_COMPILE
from hintfarm_core.v1.kernel_report_pb2 import KernelReport
from hintfarm_pipelines.binaries import BinaryError
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.kernel.build import Build, Kernel
from hintfarm_pipelines.report import describe


def start(build: Build) -> None:
    """Only now is the list of exports final."""
    functions = build.functions()
    for name, export in build.exports().items():
        report = KernelReport(name=name)
        build.kernels.append(
            Kernel(report, describe.configured(report, build.target, export, functions[name]))
        )


def describe_loops(build: Build) -> None:
    exports, functions = build.exports(), build.functions()
    for kernel in build.kernels:
        describe.lowered(kernel.report, kernel.notes, exports[kernel.name], functions[kernel.name])


def describe_emitted(build: Build) -> None:
    functions = build.functions()
    for kernel in build.kernels:
        describe.emitted(kernel.report, kernel.notes, functions[kernel.name])


def describe_binary(build: Build) -> None:
    """This also refuses a binary that is for another processor, or lacks an export."""
    try:
        for kernel in build.kernels:
            describe.binary(kernel.report, kernel.notes, build.binary)
    except BinaryError as error:
        raise StepError(FAILURE_KIND_COMPILE, str(error)) from error
