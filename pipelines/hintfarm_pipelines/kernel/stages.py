"""The kernel step, as one ordered table of stages."""

from collections.abc import Callable

from hintfarm._rules.targets import parse_target
from hintfarm.v1.compile_pb2 import TargetResult
from hintfarm.v1.kernel_report_pb2 import KernelReport
from hintfarm.v1.report_pb2 import Report
from hintfarm.v1.step_pb2 import Step
from hintfarm_pipelines.driver import Driver, target_flags
from hintfarm_pipelines.kernel import emit, lowering
from hintfarm_pipelines.kernel.build import Build, Kernel
from hintfarm_pipelines.kernel.emit import LINKABLE
from hintfarm_pipelines.workspace import Workspace

__all__ = ["DISPATCH", "LINKABLE", "compile_kernel"]

# The role of the dispatch among the step's inputs.
DISPATCH = "dispatch"


def _list_kernels(build: Build) -> None:
    build.kernels = [Kernel(KernelReport(name=name)) for name in build.exports()]


def _sizes(build: Build) -> None:
    for kernel in build.kernels:
        kernel.report.workgroup_size[:] = build.dispatch_config(kernel.name).attributes["workgroup_size"]


_STAGES: dict[str, tuple[Callable[[Build], None], ...]] = {
    "configure": (lowering.configure, _list_kernels),
    "lower": (lowering.lower_to_loops, _sizes),
    "translate": (lowering.lower_to_target, emit.tidy),
    "backend": (emit.add_linkable, emit.add_binary),
}


def compile_kernel(step: Step, workspace: Workspace) -> TargetResult:
    target = parse_target(step.target)
    flags = [
        *target_flags(target),
        *step.options.flags,
        "--iree-hal-link-executables=false",
        f"--iree-hal-dump-executable-binaries-to={workspace.scratch}/binaries",
    ]
    if step.options.HasField("tuning_spec"):
        flags.append(f"--iree-codegen-tuning-spec-path={workspace.path(step.options.tuning_spec.digest)}")
    with workspace.stage("parse"):
        driver = Driver(flags)
        build = Build(
            driver, target, step.options, workspace, driver.parse(workspace.read(step.inputs[DISPATCH]))
        )
    for name, actions in _STAGES.items():
        with workspace.stage(name):
            for action in actions:
                action(build)
    for kernel in build.kernels:
        kernel.report.stages.extend(workspace.stages)
    report = Report(kernels=[kernel.report for kernel in build.kernels])
    return TargetResult(target=target.name, artifacts=build.artifacts, report=report)
