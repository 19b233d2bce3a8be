"""Keeps a kernel's loops where removing them costs registers that matter.

Straight code nearly always needs fewer registers. But LLVM schedules for a number of waves, and its allocator
can then miss that budget by a register or two, which costs a whole wave. Compiling every kernel twice would
catch that; a second try only after such a near miss, or a spill, leaves most kernels with one.
"""

from hintfarm_core.v1.kernel_report_pb2 import LOOP_ACTION_KEPT, KernelReport, RocdlResources
from hintfarm_pipelines.binaries.amd_chips import CHIPS, Generation, occupancy
from hintfarm_pipelines.kernel.build import Build

_NEAR_MISS = 2
# LLVM pairs their compute units by default.
_PAIRED = (Generation.GFX11, Generation.GFX12)


def may_have_lost(build: Build) -> bool:
    """Say whether a finished ROCDL build could be worse than one with its loops."""
    reports = [kernel.report for kernel in build.kernels]
    return any(
        spills(report) or _narrowly_missed(report, build.target.architecture)
        for report in reports
        if any(loop.action != LOOP_ACTION_KEPT for loop in report.loops)
    )


def better_of(straight: Build, looped: Build) -> Build:
    """Return the straight build, unless any of its kernels spills more or runs fewer waves."""
    pairs = [(a.report, b.report) for a, b in zip(straight.kernels, looped.kernels, strict=True)]
    losses = [_loss(without, with_loops) for without, with_loops in pairs]
    if not any(losses):
        return straight
    for (without, with_loops), loss in zip(pairs, losses, strict=True):
        for gone, kept in zip(without.loops, with_loops.loops, strict=True):
            if gone.action != LOOP_ACTION_KEPT:
                kept.reason = f"without its loops {loss or 'another export of this executable loses'}"
    return looped


def _loss(without: KernelReport, with_loops: KernelReport) -> str:
    if spills(without) > spills(with_loops):
        return f"the kernel spills {spills(without)} registers instead of {spills(with_loops)}"
    if without.rocdl.occupancy < with_loops.rocdl.occupancy:
        return f"the kernel's occupancy is {without.rocdl.occupancy} instead of {with_loops.rocdl.occupancy}"
    return ""


def spills(report: KernelReport) -> int:
    return report.rocdl.vgpr_spills + report.rocdl.sgpr_spills


def _narrowly_missed(report: KernelReport, architecture: str) -> bool:
    chip = CHIPS[architecture]

    def waves(saved: int) -> int:
        needs = RocdlResources()
        needs.CopyFrom(report.rocdl)
        needs.vgprs = max(needs.vgprs - saved, 1)
        return occupancy(chip, needs, report.subgroup_size, chip.generation in _PAIRED)

    return waves(_NEAR_MISS) > waves(0)
