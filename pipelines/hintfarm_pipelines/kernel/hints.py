"""Read a kernel's hints, report what follows from them, and under `ranges` act on it."""

from iree.compiler import ir

from hintfarm_core.targets import ROCDL
from hintfarm_pipelines.kernel import hazards, narrow_types
from hintfarm_pipelines.kernel.build import Build, Kernel
from hintfarm_pipelines.ranges import constants, driver_facts, ids, loops, narrowing, tiles, widths, workload
from hintfarm_pipelines.ranges.analysis import Analysis
from hintfarm_pipelines.ranges.arguments import WORKLOAD, read_arguments
from hintfarm_pipelines.ranges.syntax import Index, index_by_name


def read_source(build: Build) -> None:
    """Configuration folds some hints away, and chooses among specialised exports by the workload's marks."""
    functions = build.functions()
    for name, export in build.exports().items():
        found = index_by_name(functions[name])
        build.source_hints[name] = read_arguments(functions[name], found)
        marked = workload.read_workload(export, found[WORKLOAD])
        if build.rewrites and marked.misnumbered:
            workload.mend_workload(marked, found[WORKLOAD], [export, *build.dispatch_configs(name)])


def read_hints(build: Build) -> None:
    """While the kernels are still made of whole tensors."""
    exports, functions = build.exports(), build.functions()
    for kernel in build.kernels:
        export, function, report = exports[kernel.name], functions[kernel.name], kernel.report
        found = index_by_name(function)
        # A specialised export is named after its original, and narrows its hints.
        original = max(filter(kernel.name.startswith, build.source_hints), key=len, default="")
        kernel.arguments = read_arguments(function, found)
        if original:
            kernel.arguments.inherit(build.source_hints[original])
        kernel.arguments.workload, misnumbered = workload.read_workload(export, found[WORKLOAD])
        for ordinals, (values, bounded) in kernel.arguments.hints():
            hint = report.hints.add(constants=ordinals, range=values.as_range())
            if not bounded:
                hint.range.ClearField("max")
        if misnumbered:
            report.warnings.append(hazards.misnumbered_workload())
        if _index_bits(build) == 32 and (what := narrowing.wide_index(found, kernel.arguments, kernel.size)):
            report.warnings.append(hazards.wide_index(what))
        report.warnings.extend(narrow_types.hazards(build, found, kernel.arguments))
        if build.rewrites and not _has_count(export):
            workload.leave_count_open(build.dispatch_configs(kernel.name)[0])


def use_hints(build: Build) -> None:
    """Once the kernels are loops. Every pipeline gets the analysis, and `ranges` the rewrites."""
    exports, functions = build.exports(), build.functions()
    for kernel in build.kernels:
        function, report = functions[kernel.name], kernel.report
        found = index_by_name(function)
        counted = _has_count(exports[kernel.name])
        count = build.dispatch_configs(kernel.name)[0].regions[0].blocks[0] if counted else None
        analysis = Analysis(kernel.arguments, kernel.size, count, _index_bits(build))
        every_loop = loops.find_loops(found, analysis)
        report.ids.extend(ids.list_ids(found, analysis))
        report.loops.extend(loop.report(build.rewrites and not build.keeps_loops) for loop in every_loop)
        if build.rewrites:
            _rewrite(build, kernel, function, found, analysis, every_loop)
        else:
            report.warnings.extend(hazards.misread_hints(function, found))
            report.warnings.extend(() if counted else hazards.assumed_count(found))


def _rewrite(
    build: Build,
    kernel: Kernel,
    function: ir.Operation,
    found: Index,
    analysis: Analysis,
    every_loop: list[loops.Loop],
) -> None:
    """The range stages in order. The rest of IREE's lowering runs its range optimisations after them."""
    widths.fit_hints(found, analysis)
    if build.target.assume:
        # The bindings do not show a target's integer types.
        has_int64 = "int64" in str(build.variant.attributes["target"])
        driver_facts.state_facts(function, found, kernel.arguments, has_int64)
    constants.deliver_constants(found, kernel.arguments)
    if not build.keeps_loops:
        tiles.fill_tiles(found, analysis)
        ids.bound_ids(found, analysis)
        # Last, as it frees operations that the analysis remembers.
        loops.rewrite_loops(every_loop)


def _has_count(export: ir.Operation) -> bool:
    """Without a count region, the caller may launch any number of workgroups."""
    return bool(len(export.regions[0].blocks))


def _index_bits(build: Build) -> int:
    given = [flag for flag in build.options.flags if flag.startswith("--iree-spirv-index-bits")]
    return 64 if build.target.backend == ROCDL or given[-1:] == ["--iree-spirv-index-bits=64"] else 32
