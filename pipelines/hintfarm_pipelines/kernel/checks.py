"""Refuse a dispatch that IREE would crash on, or compile to something other than what was asked for."""

from iree.compiler.dialects import iree_gpu

from hintfarm.v1.compile_pb2 import FAILURE_KIND_COMPILE, FAILURE_KIND_TIED_TO_TARGET
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.kernel.build import Build, children, symbol


def check_dispatch(build: Build) -> None:
    name = symbol(build.executable)
    if next(children(build.variant, "builtin.module"), None) is None or not build.exports():
        raise StepError(FAILURE_KIND_COMPILE, f"the executable {name} has no exported code to compile")
    defined = [each for each, function in build.functions().items() if len(function.regions[0].blocks)]
    for export in build.exports():
        if export not in defined:
            raise StepError(
                FAILURE_KIND_COMPILE,
                f"the export {export} has no function of that name; {name} has {', '.join(defined) or 'none'}",
            )
    # IREE follows the variant's own target and ignores the flags.
    architecture = iree_gpu.TargetInfo.get_gpu_target_info(build.variant.attributes["target"]).arch
    if architecture != build.target.architecture:
        raise StepError(
            FAILURE_KIND_TIED_TO_TARGET, f"{name} is for {architecture}, not for {build.target.name}"
        )
