"""Keeps each launch within the number of workgroups that its target allows."""

from iree.compiler import ir

from hintfarm_core.ranges import Interval
from hintfarm_core.request import STOCK
from hintfarm_core.targets import ROCDL
from hintfarm_pipelines.analysis.integers import AXES, Analysis
from hintfarm_pipelines.hints.guards import guard_range
from hintfarm_pipelines.iree import targets
from hintfarm_pipelines.iree.dispatches import leaves_count_to_compiler
from hintfarm_pipelines.iree.executable import dispatch_configs, has_count
from hintfarm_pipelines.iree.operations import terminator
from hintfarm_pipelines.kernel.build import Build, Kernel
from hintfarm_pipelines.rewrites.workarounds import workgroup_count

# An AMD dispatch packet counts the threads of each axis, not its workgroups, in 32 bits.
_MOST_AMD_THREADS = 2**32 - 1
_HOST_INDEX_BITS = 64


def limit_counts(build: Build) -> None:
    """Make each count provably fit, or else make the call fail where it does not."""
    for kernel, export, function in build.each_kernel():
        if has_count(export):
            count = dispatch_configs(function)[0].regions[0].blocks[0]
            analysis = Analysis(kernel.arguments, kernel.size, count, _HOST_INDEX_BITS)
            ranges = [analysis.signed(each).range for each in terminator(count).operands]
            is_irees = leaves_count_to_compiler(export) and kernel.name not in build.paths
            for axis, (counts, limit) in enumerate(zip(ranges, _limits(build, kernel), strict=False)):
                if counts.max >= limit:
                    _limit(build, function, count, axis, counts, limit, is_irees)


def _limits(build: Build, kernel: Kernel) -> list[int]:
    limits = targets.most_workgroups(build.executable.target)
    if build.target.backend != ROCDL:
        return limits
    return [min(limit, _MOST_AMD_THREADS // size) for limit, size in zip(limits, kernel.size, strict=True)]


def _limit(
    build: Build,
    function: ir.Operation,
    count: ir.Block,
    axis: int,
    counts: Interval,
    limit: int,
    is_irees: bool,
) -> None:
    loops = workgroup_count.stride_loops(function, axis) if is_irees else set()
    is_static = counts.min == counts.max
    if not loops and is_static and counts.max > limit and workgroup_count.can_add_stride_loop(function):
        loops = {workgroup_count.add_stride_loop(function, axis, counts.max)}
    if build.options.pipeline != STOCK or is_static:
        workgroup_count.end_tiles_with_barrier(function, loops)
    if counts.max == limit:
        return
    if loops:
        workgroup_count.clamp_count(count, axis, limit)
        return
    end = terminator(count)
    with ir.InsertionPoint(end), end.location:
        message = f"a kernel needs more workgroups along {AXES[axis]} than the target's {limit}"
        guard_range(end.operands[axis], [Interval(0, limit)], message)
