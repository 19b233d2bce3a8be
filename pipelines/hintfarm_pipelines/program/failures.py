"""Reports a failed kernel as its program's failure, with its name, source position and reproducer."""

from collections.abc import Sequence

from iree.compiler import ir

from hintfarm_core.v1 import blob_pb2, report_pb2
from hintfarm_core.v1.blob_pb2 import Artifact, Digest
from hintfarm_core.v1.compile_pb2 import Failure, TargetResult
from hintfarm_core.v1.kernel_report_pb2 import Position
from hintfarm_core.v1.step_pb2 import Plan, PlannedKernel, Step
from hintfarm_pipelines.iree import flags
from hintfarm_pipelines.iree.driver import Driver
from hintfarm_pipelines.iree.executable import EXECUTABLE
from hintfarm_pipelines.iree.locations import position
from hintfarm_pipelines.iree.operations import children, descendants
from hintfarm_pipelines.report.tuning import rule_text
from hintfarm_pipelines.workspace import Workspace


def failed(
    step: Step,
    plan: Plan,
    kernels: Sequence[TargetResult],
    dispatches: Sequence[Digest],
    host: ir.Operation,
    driver: Driver,
    workspace: Workspace,
) -> TargetResult:
    """Build the failed result. `kernels` and `dispatches` are in the order of the host's executables."""
    result = TargetResult(target=step.target)
    for planned, kernel, dispatch, executable in zip(
        plan.kernels, kernels, dispatches, children(host, EXECUTABLE), strict=True
    ):
        names = [each.name for each in kernel.report.kernels or planned.exports]
        failure = None
        if kernel.HasField("failure"):
            reproducer = Artifact(
                name=f"{planned.executable}.mlir", kind=blob_pb2.ARTIFACT_KIND_REPRODUCER, digest=dispatch
            )
            result.artifacts.append(reproducer)
            failure = Failure()
            failure.CopyFrom(kernel.failure)
            failure.kernel = failure.kernel or names[0]
            if failure.reproduce:
                failure.reproduce = flags.reproducer(step, reproducer.name, dispatch=True)
            if planned.HasField("tuning_spec"):
                _blame_spec(failure, planned)
            else:
                copy = next(children(driver.parse(workspace.read(dispatch)), EXECUTABLE))
                _relocate(failure, copy, executable)
            failure.message += _preferred_for(plan, planned)
        for name in names:
            result.kernels.add(name=name, cached=kernel.cached, key=kernel.key.sha256, failure=failure)
    result.failure.CopyFrom(next(each.failure for each in result.kernels if each.HasField("failure")))
    if len(result.artifacts) > 1:
        result.failure.message += f" ({len(result.artifacts)} of {len(kernels)} kernels failed)"
    return result


def _preferred_for(plan: Plan, kernel: PlannedKernel) -> str:
    """Name the buckets that a kernel was built for, unless a general variant needs it too."""
    names = {each.name for each in kernel.exports}
    shapes = [each.shapes for each in plan.report.variants if not names.isdisjoint(each.kernels)]
    if not shapes or not all(shapes):
        return ""
    return f" (the kernel is only for the preferred shapes {'; '.join(shapes)}, so leave those out)"


def _blame_spec(failure: Failure, kernel: PlannedKernel) -> None:
    """Point at the rule, and not at the source's line, where there is nothing to correct."""
    for diagnostic in failure.diagnostics:
        failure.message = failure.message.replace(_place(diagnostic.position), "", 1)
        diagnostic.ClearField("position")
    failure.message = f"{rule_text(kernel.tuning_rules)} fails on kernel {failure.kernel}: {failure.message}"


def _relocate(failure: Failure, dispatch: ir.Operation, original: ir.Operation) -> None:
    """Turn places in the text that the kernel step read into places in the source."""
    places: dict[int, Position | None] = {}
    for copy, operation in zip(descendants(dispatch), descendants(original), strict=False):
        if place := position(copy.location):
            places.setdefault(place.line, position(operation.location))
    first = next((each for each in failure.diagnostics if each.severity == report_pb2.SEVERITY_ERROR), None)
    if first:
        failure.message = failure.message.replace(_place(first.position), "", 1)
    for diagnostic in failure.diagnostics:
        place = places.get(diagnostic.position.line)
        diagnostic.ClearField("position")
        if place:
            diagnostic.position.CopyFrom(place)
    named = "" if failure.kernel in failure.message else f"kernel {failure.kernel}: "
    where = first.position if first and first.position.line else position(original.location)
    failure.message = f"{_place(where) if where else ''}{named}{failure.message}"


def _place(place: Position) -> str:
    return f"line {place.line}, column {place.column}: "
