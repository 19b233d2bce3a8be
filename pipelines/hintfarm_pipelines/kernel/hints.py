"""Read a kernel's hints, report what follows from them, and under `ranges` act on it."""

from iree.compiler import ir

from hintfarm._rules.request import RANGES
from hintfarm._rules.targets import ROCDL
from hintfarm_pipelines.kernel.build import Build, Kernel
from hintfarm_pipelines.ranges.analysis import Analysis
from hintfarm_pipelines.ranges.arguments import read_arguments
from hintfarm_pipelines.ranges.ids import list_ids
from hintfarm_pipelines.ranges.loops import find_loops
from hintfarm_pipelines.ranges.rewrite import rewrite
from hintfarm_pipelines.ranges.syntax import index_by_name


def read_hints(build: Build) -> None:
    functions = build.functions()
    for kernel in build.kernels:
        function = functions[kernel.name]
        kernel.arguments = read_arguments(function, index_by_name(function))
        for constants, (values, bounded) in kernel.arguments.hints():
            hint = kernel.report.hints.add(constants=constants, range=values.as_range())
            if not bounded:
                hint.range.ClearField("max")


def use_hints(build: Build) -> None:
    functions = build.functions()
    rewriting = build.options.pipeline == RANGES
    for kernel in build.kernels:
        found = index_by_name(functions[kernel.name])
        analysis = Analysis(kernel.arguments, kernel.size, _count(build, kernel), _index_bits(build))
        loops = find_loops(found, analysis)
        kernel.report.ids.extend(list_ids(found, analysis))
        kernel.report.loops.extend(loop.report(build.options.pipeline, rewriting) for loop in loops)
        if rewriting:
            rewrite(found, kernel.arguments, analysis, loops)


def _count(build: Build, kernel: Kernel) -> ir.Block | None:
    """The code that gives the workgroup count. Without a count region, the caller may launch any number."""
    if not len(build.exports()[kernel.name].regions[0].blocks):
        return None
    return build.dispatch_config(kernel.name).regions[0].blocks[0]


def _index_bits(build: Build) -> int:
    if build.target.backend == ROCDL:
        return 64
    widths = [
        flag.partition("=")[2] for flag in build.options.flags if flag.startswith("--iree-spirv-index-bits")
    ]
    return 64 if widths[-1:] == ["64"] else 32
