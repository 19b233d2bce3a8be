"""Refuses a dispatch that IREE would crash on, or compile to something other than what was asked for."""

from hintfarm_core.targets import ROCDL, SPIRV
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_COMPILE, FAILURE_KIND_TIED_TO_TARGET
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.iree.operations import children, outline, symbol
from hintfarm_pipelines.iree.screening import screen
from hintfarm_pipelines.iree.targets import BACKENDS, identity
from hintfarm_pipelines.kernel.build import Build


def check_dispatch(build: Build) -> None:
    # The dispatch comes from screened IR, but IREE prints some strings so that they parse as more IR.
    executable = build.executable
    screen(executable.module, outline(executable.module), "dispatch")
    name = symbol(executable.operation)
    if next(children(executable.variant, "builtin.module"), None) is None or not executable.exports():
        raise StepError(FAILURE_KIND_COMPILE, f"the executable {name} has no exported code to compile")
    defined = [each for each, function in executable.functions().items() if len(function.regions[0].blocks)]
    for export in executable.exports():
        if export not in defined:
            raise StepError(
                FAILURE_KIND_COMPILE,
                f"the export {export} names no function; {name} has {', '.join(defined) or 'none'}",
            )
    _check_target(build)


def _check_target(build: Build) -> None:
    """Refuse a variant for another target, which IREE would follow in spite of the flags."""
    backend, architecture = identity(build.executable.target)
    # A Vulkan architecture has several names, such as ampere and sm_80, so only its backend is compared.
    found = architecture if backend == BACKENDS[ROCDL] else backend
    if found != (build.target.architecture if build.target.backend == ROCDL else BACKENDS[SPIRV]):
        raise StepError(
            FAILURE_KIND_TIED_TO_TARGET,
            f"{symbol(build.executable.operation)} is for {found}, not for {build.target.name}",
        )
