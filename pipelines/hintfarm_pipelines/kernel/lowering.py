"""Runs IREE's own lowering, cut in two where the code is loops, ids and hints."""

from hintfarm_core.targets import ROCDL
from hintfarm_pipelines.iree.attributes import no_pipeline
from hintfarm_pipelines.kernel.build import Build


def configure(build: Build) -> None:
    if not build.is_configured:
        build.passes.configure()
        build.is_configured = True


def lower_to_loops(build: Build) -> None:
    build.passes.lower_to_loops()


def lower_to_target(build: Build) -> None:
    for kernel, _, function in build.each_kernel() if build.target.backend != ROCDL else ():
        # The sizes must be repeated here: without them the workgroup silently becomes 1x1x1.
        function.attributes["translation_info"] = no_pipeline(
            kernel.size, kernel.report.subgroup_size or None
        )
    build.passes.lower_to_target()
    build.passes.prepare_to_serialize()
