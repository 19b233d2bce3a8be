"""Reads a kernel's metrics from its report, and computes how they differ between two kernels."""

from collections.abc import Callable
from typing import NamedTuple

from hintfarm_core.targets import ROCDL, SPIRV
from hintfarm_core.v1 import kernel_report_pb2 as reports
from hintfarm_core.v1.compare_pb2 import MetricChange
from hintfarm_core.v1.kernel_report_pb2 import KernelReport

LOWER, NEITHER, HIGHER = -1, 0, 1
MIX = "mix."
# It differs between two runs of one compile, so it never makes a pair count as changed.
COMPILE_SECONDS = "compile_seconds"


class Metric(NamedTuple):
    title: str
    read: Callable[[KernelReport], float]
    better: int = LOWER
    rocdl_only: bool = False
    # A SPIR-V instruction is not an AMD one: a driver has yet to compile it.
    across_backends: bool = False


def _hints(fate: int) -> Callable[[KernelReport], float]:
    return lambda kernel: sum(hint.fate == fate for hint in kernel.hints)


METRICS = {
    "vgprs": Metric("VGPRs", lambda k: k.rocdl.vgprs, rocdl_only=True),
    "agprs": Metric("AGPRs", lambda k: k.rocdl.agprs, rocdl_only=True),
    "sgprs": Metric("SGPRs", lambda k: k.rocdl.sgprs, rocdl_only=True),
    "spills": Metric("spills", lambda k: k.rocdl.vgpr_spills + k.rocdl.sgpr_spills, rocdl_only=True),
    "scratch_bytes": Metric("scratch bytes", lambda k: k.rocdl.scratch_bytes, rocdl_only=True),
    "lds_bytes": Metric(
        "LDS bytes", lambda k: k.rocdl.lds_bytes + k.spirv.workgroup_memory_bytes, across_backends=True
    ),
    "occupancy": Metric("occupancy", lambda k: k.rocdl.occupancy, HIGHER, rocdl_only=True),
    "code_size": Metric("code bytes", lambda k: k.code_size),
    "instructions": Metric("instructions", lambda k: k.instructions.total),
    "branches": Metric("branches", lambda k: k.instructions.branches),
    "matrix_instructions": Metric("matrix instructions", lambda k: k.instructions.matrix, NEITHER),
    "matrix_cores": Metric(
        "on matrix cores", lambda k: min(k.instructions.matrix, 1), HIGHER, across_backends=True
    ),
    "loops": Metric(
        "loops",
        lambda k: sum(loop.action == reports.LOOP_ACTION_KEPT for loop in k.loops),
        across_backends=True,
    ),
    "hints_delivered": Metric(
        "hints delivered", _hints(reports.HINT_FATE_DELIVERED), HIGHER, across_backends=True
    ),
    "hints_folded": Metric("hints folded", _hints(reports.HINT_FATE_FOLDED), NEITHER, across_backends=True),
    "hints_dropped": Metric("hints dropped", _hints(reports.HINT_FATE_DROPPED), across_backends=True),
    COMPILE_SECONDS: Metric(
        "compile seconds", lambda k: sum(stage.seconds for stage in k.stages), across_backends=True
    ),
}
_ORDER = {name: index for index, name in enumerate(METRICS)}


def better(metric: str) -> int:
    """Return the sign of an improvement: LOWER, HIGHER or NEITHER."""
    return METRICS[metric].better if metric in METRICS else NEITHER


def title(metric: str) -> str:
    return METRICS[metric].title if metric in METRICS else metric


def metric_order(metric: str) -> tuple[int, str]:
    return _ORDER.get(metric, len(_ORDER)), metric


def backend_of(kernel: KernelReport) -> str:
    return ROCDL if kernel.HasField("rocdl") else SPIRV


def changes(baseline: KernelReport | None, kernel: KernelReport | None) -> list[MetricChange]:
    """Return every metric of either kernel, with its delta where the two values are comparable."""
    before, after = _values(baseline), _values(kernel)
    alike = baseline is not None and kernel is not None and backend_of(baseline) == backend_of(kernel)
    rows = []
    for name in sorted(before | after, key=metric_order):
        absent = 0 if alike and name.startswith(MIX) else None
        old, new = before.get(name, absent), after.get(name, absent)
        row = MetricChange(metric=name, baseline=old, value=new)
        if (
            old is not None
            and new is not None
            and (alike or (name in METRICS and METRICS[name].across_backends))
        ):
            row.delta = new - old
            if old or not new:
                row.percent = 100 * (new - old) / old if old else 0
        rows.append(row)
    return rows


def _values(kernel: KernelReport | None) -> dict[str, float]:
    if kernel is None:
        return {}
    amd = backend_of(kernel) == ROCDL
    values = {name: metric.read(kernel) for name, metric in METRICS.items() if amd or not metric.rocdl_only}
    return values | {MIX + name: count for name, count in kernel.instructions.classes.items()}
