"""Puts the kernels' results and the plan together as one target's result."""

from collections import defaultdict
from collections.abc import Sequence

from hintfarm_core.v1 import kernel_report_pb2
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_core.v1.kernel_report_pb2 import HintReport, KernelReport
from hintfarm_core.v1.step_pb2 import Plan, PlannedExport, Step
from hintfarm_pipelines.report.tuning import name_rules
from hintfarm_pipelines.toolchain import COMPILER
from hintfarm_pipelines.workspace import LINKABLE

REPORT_FORMAT = 1


def assemble(step: Step, plan: Plan, kernels: Sequence[TargetResult]) -> TargetResult:
    """Build the result. `kernels` are in the plan's order, and none has failed."""
    result = TargetResult(target=step.target, report=plan.report)
    report = result.report
    report.format_version = REPORT_FORMAT
    report.target = step.target
    report.pipeline = step.options.pipeline
    report.compiler.CopyFrom(COMPILER)
    by_export = defaultdict(list)
    for planned, kernel in zip(plan.kernels, kernels, strict=True):
        result.artifacts.extend(each for each in kernel.artifacts if each.name != LINKABLE)
        report.warnings.extend(each for each in kernel.report.warnings if each not in report.warnings)
        exports, export = {each.name: each for each in planned.exports}, planned.exports[0]
        for found in kernel.report.kernels:
            # The specialised copies of an export stand straight after it.
            export = exports.get(found.name, export)
            report.kernels.append(found)
            _complete(report.kernels[-1], export)
            name_rules(report.kernels[-1], planned.tuning_rules)
            by_export[export.name].append(found.name)
            result.kernels.add(name=found.name, cached=kernel.cached, key=kernel.key.sha256)
    for variant in report.variants:
        # So far they are the names of exports.
        variant.kernels[:] = [name for export in variant.kernels for name in by_export[export]]
    for kernel_report in report.kernels:
        shapes = [each.shapes for each in report.variants if kernel_report.name in each.kernels]
        kernel_report.preferred_for.extend(dict.fromkeys(shapes if all(shapes) else ()))
    return result


def _complete(kernel: KernelReport, export: PlannedExport) -> None:
    kernel.dispatches.extend(export.dispatches)
    kernel.sites.extend(export.sites)
    kernel.fingerprint = export.fingerprint + kernel.name.removeprefix(export.name)
    for hint in kernel.hints:
        known = _planned(hint, export)
        hint.origin = known.origin if known else kernel_report_pb2.HINT_ORIGIN_INFERRED
        if known and known.HasField("position"):
            hint.position.CopyFrom(known.position)
        if known and known.HasField("widened_from"):
            hint.widened_from.CopyFrom(known.widened_from)
    kernel.hints.extend(each for each in export.hints if each.fate)


def _planned(hint: HintReport, export: PlannedExport) -> HintReport | None:
    candidates = [each for each in export.hints if each.constants == hint.constants]
    exact = (each for each in candidates if each.range == hint.range)
    return next(exact, candidates[0] if candidates and hint.constants else None)
