"""Runs the kernel step: tries the fast paths, IREE's own configuration and the fallbacks, and keeps the best.

A kernel is never made worse. An attempt that fails, crashes, or spills more than IREE's kernel is rejected,
and the report says why.
"""

from collections.abc import Iterator
from functools import partial

from hintfarm_core.targets import parse_target
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_core.v1.step_pb2 import Step
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.iree.driver import Driver
from hintfarm_pipelines.iree.executable import Executable
from hintfarm_pipelines.iree.flags import reproducer, target_flags, tuning_spec_flag
from hintfarm_pipelines.kernel import causes, emit, fallbacks, fast_paths, stages
from hintfarm_pipelines.kernel.build import Attempt, Build
from hintfarm_pipelines.kernel.isolation import run_isolated
from hintfarm_pipelines.kernel.registers import spills
from hintfarm_pipelines.workspace import DISPATCH, Workspace

_IREE = "IREE"


def compile_kernel(step: Step, workspace: Workspace) -> TargetResult:
    """Compile a module that holds one executable, whose one variant is for the step's target."""
    target, options = parse_target(step.target), step.options
    flags = [*target_flags(target), *options.flags, *emit.output_flags(workspace, options)]
    if options.HasField("tuning_spec"):
        flags.append(tuning_spec_flag(workspace.path(options.tuning_spec.digest)))
    workspace.reproduce = reproducer(step, "DISPATCH.mlir", dispatch=True)
    try:
        with workspace.stage("parse"):
            driver = Driver(flags)
            executable = Executable(driver.parse(workspace.read(step.inputs[DISPATCH])))
        source = Build(driver, target, options, workspace, executable)
        stages.read(source)
        return _best(source)
    except StepError as error:
        error.failure.message = causes.explained(error.failure.message, target)
        error.failure.reproduce = workspace.reproduce
        raise


def _best(source: Build) -> TargetResult:
    tried: dict[str, TargetResult] = {}
    for name, result in _results(source):
        tried[name] = result
        if not result.HasField("failure") and (name == _IREE or not _spills(result)):
            break
    compiled = [name for name, result in tried.items() if not result.HasField("failure")]
    if not compiled:
        failure = tried[_IREE].failure
        raise StepError(failure.kind, failure.message, failure.diagnostics)
    chosen = min(compiled, key=lambda name: _spills(tried[name]))
    best = tried.pop(chosen)
    for kernel in best.report.kernels:
        kernel.configuration = chosen
        for name, other in tried.items():
            lost = f"it spills {_spills(other)} registers, and the chosen one {_spills(best)}"
            kernel.rejected.add(name=name, reason=other.failure.message or lost)
    return best


def _results(source: Build) -> Iterator[tuple[str, TargetResult]]:
    """Compile the dispatch in one way after another, for as long as the caller asks."""
    with source.driver.context:
        first = list(fast_paths.attempts(source))
    for attempt in first:
        yield attempt.name, run_isolated(partial(_try, attempt, source))
    try:
        result = stages.compile_build(source.copy())
    except StepError as error:
        result = TargetResult(failure=error.failure)
    yield _IREE, result
    source.driver.diagnostics.clear()
    with source.driver.context:
        last = list(fallbacks.attempts(source, result.failure))
    for attempt in last:
        yield attempt.name, run_isolated(partial(_try, attempt, source))


def _try(attempt: Attempt, build: Build) -> TargetResult:
    with build.workspace.stage("prepare"), build.driver.context:
        attempt.prepare(build)
    return stages.compile_build(build)


def _spills(result: TargetResult) -> int:
    return sum(map(spills, result.report.kernels))
