"""Warns about what a kernel's finished report shows."""

from hintfarm_core.targets import ROCDL, Target
from hintfarm_core.v1.kernel_report_pb2 import KernelReport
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
            message=f"the kernel spills {', and '.join(spilled)}. If a tuning spec or the source configures "
            "it, give it smaller tiles or leave it to the compiler. Otherwise use the default pipeline, or "
            "hint its dynamic dimensions",
        )


def warn_of_scalarized_extensions(report: KernelReport, target: Target) -> None:
    if types := sorted({f"i{each.bits}" for each in report.narrow_extensions if each.scalarized}):
        hint = "a multiple of 16" if target.backend == ROCDL else "one value"
        report.warnings.add(
            code="scalarized-extension",
            message=f"{' and '.join(types)} values are widened one at a time. Whole vectors need i2 or "
            f"i4, read along an innermost dimension that is static or hinted to be {hint}",
        )


def warn_of_idle_matrix_cores(
    report: KernelReport, target: Target, obstacles: list[Obstacle], is_configured_by_caller: bool
) -> None:
    if report.instructions.matrix or not obstacles:
        return
    tile = max(each.tile for each in obstacles)
    if is_configured_by_caller:
        remedy = (
            "Its configuration names no matrix instruction; leave the kernel to the compiler, or name one"
        )
    elif target.backend == ROCDL:
        remedy = f"If the shapes that you serve allow it, hint a multiple of {tile}; see `hintfarm advise`"
    else:
        remedy = (
            "On Vulkan no divisor is enough: IREE needs static shapes, with M, N and K in multiples of the "
            "matrix instruction's. Give a hint of one value; --prefer helps only the shapes that it names"
        )
    causes = "; ".join(map(_cause, obstacles))
    report.warnings.add(
        code="no-matrix-cores",
        message=f"a matmul does not use the matrix cores of {target.name}: {causes}. {remedy}",
    )


def _cause(obstacle: Obstacle) -> str:
    role, constant, multiple, _ = obstacle
    name = role if constant is None else f"{role} (const{constant})"
    known = "has no divisor" if multiple == 1 else f"is only known to be a multiple of {multiple}"
    return f"its dynamic dimension {name} {known}"
