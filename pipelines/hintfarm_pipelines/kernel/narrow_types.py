"""Makes each type and operation of a Vulkan kernel keep its meaning."""

from functools import partial

from iree.compiler import ir

from hintfarm_core.targets import ROCDL
from hintfarm_pipelines.analysis.integers import Analysis
from hintfarm_pipelines.iree.targets import computed_types, stored_widths
from hintfarm_pipelines.kernel.build import Build
from hintfarm_pipelines.rewrites.narrow_types import legalize as rewrite
from hintfarm_pipelines.rewrites.narrow_types.storage import WORD_BYTES
from hintfarm_pipelines.rewrites.narrow_types.support import TypeSupport


def legalize(build: Build) -> None:
    """Rewrite the lowered loops, and add the padding that they rely on to the launch contract."""
    if build.target.backend == ROCDL:
        return
    target = build.executable.target
    support = TypeSupport(computed_types(target), stored_widths(target), build.index_bits)
    if not any(rewrite.find_illegal(function, support) for _, _, function in build.each_kernel()):
        return
    build.passes.expand_compound_operations()
    for kernel, _, function in build.each_kernel():
        analysis = Analysis(kernel.arguments, kernel.size, None, build.index_bits)
        padded = rewrite.legalize(function, support, partial(_multiple_of, analysis))
        for binding in kernel.report.bindings:
            if binding.ordinal in padded:
                binding.length_multiple = WORD_BYTES


def _multiple_of(analysis: Analysis, index: ir.Value) -> int:
    return analysis.term(index).range.multiple
