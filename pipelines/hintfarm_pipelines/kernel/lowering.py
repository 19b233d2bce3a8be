"""Runs IREE's own lowering, cut in two where the code is loops, ids and hints."""

from hintfarm_core.targets import ROCDL
from hintfarm_pipelines.iree.attributes import no_pipeline
from hintfarm_pipelines.kernel.build import Build
from hintfarm_pipelines.rewrites.workarounds.float_operations import spell_out
from hintfarm_pipelines.rewrites.workarounds.integer_power import spell_out_powers
from hintfarm_pipelines.rewrites.workarounds.matrix_shapes import use_matrix_shapes
from hintfarm_pipelines.rewrites.workarounds.remainders import spell_out_remainders


def protect_remainders(build: Build) -> None:
    """A program's front end has done this already, but a dispatch may come alone."""
    if build.rewrites:
        spell_out_remainders(build.executable.code)


def configure(build: Build) -> None:
    if build.is_configured:
        return
    build.passes.configure()
    build.is_configured = True
    if build.target.device:
        use_matrix_shapes(build.executable.variant, build.target.device)


def lower_to_loops(build: Build) -> None:
    build.passes.lower_to_loops()


def spell_out_operations(build: Build) -> None:
    for _, _, function in build.each_kernel() if build.rewrites else ():
        spell_out(function, build.target.backend == ROCDL)
        if build.target.backend == ROCDL:
            spell_out_powers(function)


def lower_to_target(build: Build) -> None:
    for kernel, _, function in build.each_kernel() if build.target.backend != ROCDL else ():
        # The sizes must be repeated here: without them the workgroup silently becomes 1x1x1.
        function.attributes["translation_info"] = no_pipeline(
            kernel.size, kernel.report.subgroup_size or None
        )
    build.passes.lower_to_target()
    build.passes.prepare_to_serialize()
