"""Warnings about what a kernel's finished report shows."""

from hintfarm._rules.targets import Target
from hintfarm.v1.kernel_report_pb2 import KernelReport
from hintfarm_pipelines.report.contractions import Obstacle


def warn_of_spills(report: KernelReport) -> None:
    needs = report.rocdl
    if needs.vgpr_spills:
        # Without scratch memory they went to accumulation registers, which costs far less.
        place = (
            f"{needs.scratch_bytes} bytes of scratch memory for each thread"
            if needs.scratch_bytes
            else "AGPRs"
        )
        spilled = [f"{needs.vgpr_spills} VGPRs to {place}"]
    else:
        spilled = []
    if needs.sgpr_spills:
        spilled.append(f"{needs.sgpr_spills} SGPRs")
    if spilled:
        report.warnings.add(
            code="spill",
            message=f"the kernel spills {', and '.join(spilled)}. Smaller tiles, in a tuning spec or the "
            "source's lowering config, need fewer registers; so may hints on dynamic dimensions",
        )


def warn_of_scalarized_extensions(report: KernelReport) -> None:
    if types := sorted({f"i{each.bits}" for each in report.narrow_extensions if each.scalarized}):
        report.warnings.add(
            code="scalarized-extension",
            message=f"{' and '.join(types)} values are widened one at a time. Whole vectors need i2 or "
            "i4, read along an innermost dimension that is static or hinted to be a multiple of 16",
        )


def warn_of_idle_matrix_cores(report: KernelReport, target: Target, obstacles: list[Obstacle]) -> None:
    if report.instructions.matrix or not obstacles:
        return
    causes = []
    for each in obstacles:
        name = each.role if each.constant is None else f"{each.role} (const{each.constant})"
        known = (
            "has no divisor" if each.multiple == 1 else f"is only known to be a multiple of {each.multiple}"
        )
        causes.append(f"its dynamic dimension {name} {known}")
    tile = max(each.tile for each in obstacles)
    report.warnings.add(
        code="no-matrix-cores",
        message=f"a matmul does not use the matrix cores of {target.name}: {'; '.join(causes)}. If the "
        f"shapes that you serve allow it, hint a multiple of {tile}; `hintfarm advise` finds the hint",
    )
