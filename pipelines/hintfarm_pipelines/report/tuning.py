"""Names the rules of a tuning spec in reports and failures."""

from collections.abc import Sequence

from hintfarm_core.v1.kernel_report_pb2 import KernelReport
from hintfarm_core.v1.report_pb2 import TuningRule


def rule_text(rules: Sequence[TuningRule]) -> str:
    names = [f"@{each.name}" + f" (line {each.line})" * bool(each.line) for each in rules]
    return "the tuning spec" + f"'s rule {' and '.join(names)}" * bool(names)


def name_rules(kernel: KernelReport, rules: Sequence[TuningRule]) -> None:
    """Say which rules have configured a kernel. None has if a fast path has replaced it."""
    if not kernel.paths and (names := [each.name for each in rules if kernel.name in each.kernels]):
        kernel.tuning_rules.extend(names)
        kernel.configuration = f"tuning spec: {', '.join(names)}"
