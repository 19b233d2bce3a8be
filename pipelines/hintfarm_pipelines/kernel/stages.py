"""Takes one dispatch to a binary, through one ordered table of stages."""

from collections.abc import Callable
from itertools import chain

from hintfarm_core.targets import ROCDL
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_core.v1.report_pb2 import Report
from hintfarm_pipelines.kernel import (
    checks,
    emit,
    grid,
    hints,
    lowering,
    narrow_types,
    registers,
    reports,
    workgroup,
)
from hintfarm_pipelines.kernel.build import Build

_Stages = dict[str, tuple[Callable[[Build], None], ...]]

_READ: _Stages = {
    "check": (
        checks.check_dispatch,
        hints.read_source_hints,
        hints.fix_workloads,
        hints.find_wide_indices,
        reports.read_source,
    )
}
_TO_LOOPS: _Stages = {
    "configure": (
        lowering.protect_remainders,
        lowering.configure,
        reports.start,
        workgroup.avoid_races,
        workgroup.settle_sizes,
        hints.read_hints,
        hints.open_counts,
    ),
    "lower": (lowering.lower_to_loops, workgroup.read_sizes, grid.limit_counts, reports.describe_loops),
}
_TO_BINARY: _Stages = {
    "ranges": (hints.use_hints,),
    "translate": (
        lowering.spell_out_operations,
        narrow_types.legalize,
        lowering.lower_to_target,
        workgroup.check_exports,
        reports.describe_emitted,
    ),
    "backend": (emit.add_linkable, emit.add_lowered_mlir, emit.add_binary, emit.add_listings),
    "report": (reports.describe_binary, workgroup.state_subgroup_sizes, workgroup.check_binary),
}


def read(build: Build) -> None:
    """Check a dispatch and read its hints, which every attempt needs."""
    _run(_READ, build)


def compile_build(build: Build) -> TargetResult:
    """Take a dispatch that `read` has seen through the other stages."""
    _run(_TO_LOOPS, build)
    spare = build.copy() if build.rewrites and build.target.backend == ROCDL and not build.paths else None
    _run(_TO_BINARY, build)
    if spare is not None and registers.may_have_lost(build):
        spare.keeps_loops = True
        _run({"second try": tuple(chain.from_iterable(_TO_BINARY.values()))}, spare)
        build = registers.better_of(build, spare)
    for kernel in build.kernels:
        kernel.report.stages.extend(build.workspace.stages)
    report = Report(kernels=[kernel.report for kernel in build.kernels])
    return TargetResult(target=build.target.name, artifacts=build.artifacts, report=report)


def _run(stages: _Stages, build: Build) -> None:
    for name, actions in stages.items():
        with build.workspace.stage(name), build.driver.context:
            for action in actions:
                action(build)
