"""Reads a kernel's hints, reports what follows from them, and under `ranges` acts on it."""

from iree.compiler import ir

from hintfarm_core.v1.kernel_report_pb2 import HINT_FATE_DROPPED
from hintfarm_pipelines.analysis.integers import Analysis
from hintfarm_pipelines.analysis.wide_indices import wide_index
from hintfarm_pipelines.hints.arguments import read_arguments
from hintfarm_pipelines.hints.workload import read_workload
from hintfarm_pipelines.iree.executable import WORKLOAD, dispatch_configs, fallback_of, has_count
from hintfarm_pipelines.iree.operations import Index, index_by_name
from hintfarm_pipelines.iree.targets import supported_types
from hintfarm_pipelines.kernel.build import Build, Kernel
from hintfarm_pipelines.kernel.workgroup import stated_size
from hintfarm_pipelines.report import hazards
from hintfarm_pipelines.report.launch import list_ids
from hintfarm_pipelines.rewrites.ranges import constants, driver_facts, ids, loops, tiles, widths
from hintfarm_pipelines.rewrites.workarounds.open_count import leave_count_open
from hintfarm_pipelines.rewrites.workarounds.workload_ordinals import renumber_workload

_IGNORED = "the kernel does not compile with its hints"


def read_source_hints(build: Build) -> None:
    """Read the hints before configuration, which folds some of them away."""
    functions = build.executable.functions()
    for name in build.executable.exports():
        build.source_hints[name] = read_arguments(functions[name], index_by_name(functions[name]))


def fix_workloads(build: Build) -> None:
    """Renumber workloads before configuration, which chooses among specialised exports by them.

    `stock` gets this too: a count from the wrong dimensions is 0 where one of them is empty.
    """
    functions = build.executable.functions()
    for name, export in build.executable.exports().items():
        marks = index_by_name(functions[name])[WORKLOAD]
        if (workload := read_workload(export, marks)).misnumbered:
            renumber_workload(workload, marks, [export, *dispatch_configs(functions[name])])


def find_wide_indices(build: Build) -> None:
    """Judge the source. Generated code stays within its buffers, in ways that the analysis cannot see."""
    functions = build.executable.functions()
    for name, export in build.executable.exports().items() if build.index_bits == 32 else ():
        found = index_by_name(functions[name])
        arguments = read_arguments(functions[name], found)
        arguments.workload, _ = read_workload(export, found[WORKLOAD])
        build.wide_indices[name] = wide_index(found, arguments, stated_size(export) or (1, 1, 1))


def read_hints(build: Build) -> None:
    """Read each kernel's hints while it is still made of whole tensors."""
    originals = _originals(build)
    for kernel, export, function in build.each_kernel():
        found, report = index_by_name(function), kernel.report
        kernel.arguments, stated = read_arguments(function, found), build.source_hints[originals[kernel.name]]
        if build.ignores_hints:
            for ordinals, values in stated.hints():
                report.hints.add(
                    constants=ordinals, range=values.to_proto(), fate=HINT_FATE_DROPPED, reason=_IGNORED
                )
        else:
            kernel.arguments.inherit(stated)
        kernel.arguments.workload, _ = read_workload(export, found[WORKLOAD])
        for ordinals, values in kernel.arguments.hints():
            report.hints.add(constants=ordinals, range=values.to_proto())
        if what := build.wide_indices.get(originals[kernel.name]):
            report.warnings.append(hazards.wide_index(what))


def _originals(build: Build) -> dict[str, str]:
    """Return, for each export, the source's export that it is a copy of. IREE chains copies as fallbacks."""
    originals, exports = {name: name for name in build.source_hints}, build.executable.exports()
    for original in build.source_hints:
        name = original
        while (copy := fallback_of(exports[name])) and copy not in originals:
            name, originals[copy] = copy, original
    return originals


def open_counts(build: Build) -> None:
    for _, export, function in build.each_kernel():
        if build.rewrites and not has_count(export):
            leave_count_open(dispatch_configs(function)[0])


def use_hints(build: Build) -> None:
    """Analyse each kernel once it is loops. Every pipeline gets the analysis, and `ranges` the rewrites."""
    for kernel, export, function in build.each_kernel():
        found, report = index_by_name(function), kernel.report
        count = dispatch_configs(function)[0].regions[0].blocks[0] if has_count(export) else None
        analysis = Analysis(kernel.arguments, kernel.size, count, build.index_bits)
        every_loop = loops.find_loops(found, analysis)
        report.ids.extend(list_ids(found, analysis))
        report.loops.extend(loop.report(build.rewrites and not build.keeps_loops) for loop in every_loop)
        if build.rewrites:
            _rewrite(build, kernel, function, found, analysis, every_loop)
        else:
            report.warnings.extend(hazards.misread_hints(function, found))
            report.warnings.extend(() if has_count(export) else hazards.assumed_count(found))


def _rewrite(
    build: Build,
    kernel: Kernel,
    function: ir.Operation,
    found: Index,
    analysis: Analysis,
    every_loop: list[loops.Loop],
) -> None:
    """Run the range rewrites in order. IREE's own range optimisations follow in the rest of its lowering."""
    widths.fit_hints(found, analysis)
    if build.target.assume:
        has_int64 = "int64" in supported_types(build.executable.target, "compute")
        driver_facts.state_facts(function, found, kernel.arguments, has_int64)
    constants.deliver_constants(found, kernel.arguments)
    if not build.keeps_loops:
        tiles.fill_tiles(found, analysis)
        ids.bound_ids(found, analysis)
        # Last, as it frees operations that the analysis remembers.
        loops.rewrite_loops(every_loop)
