"""Runs the kernel step, as one ordered table of stages."""

from collections.abc import Callable
from itertools import chain

from hintfarm_core.targets import ROCDL, parse_target
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_core.v1.report_pb2 import Report
from hintfarm_core.v1.step_pb2 import Step
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.iree.driver import Driver
from hintfarm_pipelines.iree.executable import Executable
from hintfarm_pipelines.iree.flags import reproducer, target_flags, tuning_spec_flag
from hintfarm_pipelines.kernel import (
    causes,
    checks,
    emit,
    hints,
    lowering,
    narrow_types,
    registers,
    reports,
    workgroup,
)
from hintfarm_pipelines.kernel.build import Build
from hintfarm_pipelines.workspace import DISPATCH, Workspace

_Stages = dict[str, tuple[Callable[[Build], None], ...]]

_TO_LOOPS: _Stages = {
    "configure": (
        checks.check_dispatch,
        hints.read_source_hints,
        hints.fix_workloads,
        lowering.configure,
        reports.start,
        workgroup.settle_sizes,
        hints.read_hints,
        hints.open_counts,
    ),
    "lower": (lowering.lower_to_loops, workgroup.read_sizes, reports.describe_loops),
}
_TO_BINARY: _Stages = {
    "ranges": (hints.use_hints,),
    "translate": (
        narrow_types.legalize,
        lowering.lower_to_target,
        workgroup.check_exports,
        reports.describe_emitted,
    ),
    "backend": (emit.add_linkable, emit.add_lowered_mlir, emit.add_binary, emit.add_listings),
    "report": (reports.describe_binary, workgroup.check_binary),
}


def compile_kernel(step: Step, workspace: Workspace) -> TargetResult:
    """Compile a module that holds one executable, whose one variant is for the step's target."""
    target, options = parse_target(step.target), step.options
    flags = [*target_flags(target), *options.flags]
    workspace.reproduce = reproducer(step, "DISPATCH.mlir", dispatch=True)
    if options.HasField("tuning_spec"):
        flags.append(tuning_spec_flag(workspace.path(options.tuning_spec.digest)))
    try:
        with workspace.stage("parse"):
            driver = Driver([*flags, *emit.output_flags(workspace, options)])
            executable = Executable(driver.parse(workspace.read(step.inputs[DISPATCH])))
        build = _compile(Build(driver, target, options, workspace, executable))
    except StepError as error:
        error.failure.message = causes.explained(error.failure.message, target)
        error.failure.reproduce = workspace.reproduce
        raise
    for kernel in build.kernels:
        kernel.report.stages.extend(workspace.stages)
    report = Report(kernels=[kernel.report for kernel in build.kernels])
    return TargetResult(target=target.name, artifacts=build.artifacts, report=report)


def _compile(build: Build) -> Build:
    _run(_TO_LOOPS, build)
    spare = build.copy() if build.rewrites and build.target.backend == ROCDL else None
    _run(_TO_BINARY, build)
    if spare is None or not registers.may_have_lost(build):
        return build
    spare.keeps_loops = True
    _run({"second try": tuple(chain.from_iterable(_TO_BINARY.values()))}, spare)
    return registers.better_of(build, spare)


def _run(stages: _Stages, build: Build) -> None:
    for name, actions in stages.items():
        with build.workspace.stage(name), build.driver.context:
            for action in actions:
                action(build)
