"""From translated IR to artifacts."""

from iree.compiler import ir

from hintfarm_core.targets import ROCDL
from hintfarm_core.v1 import blob_pb2
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_COMPILE, CompileOptions
from hintfarm_pipelines import binaries
from hintfarm_pipelines.driver import bytecode
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.kernel.build import Build, symbol
from hintfarm_pipelines.ranges.syntax import terminator
from hintfarm_pipelines.workspace import Workspace

LINKABLE = "linkable"


def output_flags(workspace: Workspace, options: CompileOptions) -> list[str]:
    """Make IREE's serialiser leave the raw binary where `add_binary` looks for it."""
    flags = [
        "--iree-hal-link-executables=false",
        f"--iree-hal-dump-executable-binaries-to={workspace.scratch / 'binaries'}",
    ]
    if options.intermediates:
        # This runs LLVM's backend a second time, for the assembly.
        flags.append(f"--iree-hal-dump-executable-intermediates-to={workspace.scratch / 'intermediates'}")
    return flags


def tidy(build: Build) -> None:
    """Run what `iree-compile` runs between translation and serialisation. It can change the bytes."""
    if build.target.backend == ROCDL:
        build.driver.run_passes(build.module, "iree-codegen-llvmgpu-linking-pipeline")
        return
    # The second pass gives the variant its run-time check of the device's features. It takes one export.
    if len(build.kernels) == 1:
        build.run_on_variant(
            "iree-spirv-trim-executable-target-env,iree-spirv-materialize-executable-conditions"
        )
    build.driver.run_passes(build.module, "hal.executable(canonicalize)")


def add_linkable(build: Build) -> None:
    """Keep the translated exports without their code, for a host program to attach the binary to."""
    code = build.code
    end = terminator(code.block)
    code.detach_from_parent()
    build.artifacts.append(
        build.workspace.artifact(LINKABLE, blob_pb2.ARTIFACT_KIND_UNSPECIFIED, bytecode(build.module))
    )
    ir.InsertionPoint(end).insert(code)


def add_lowered_mlir(build: Build) -> None:
    if build.options.intermediates:
        _add(build, ".mlir", blob_pb2.ARTIFACT_KIND_LOWERED_MLIR, str(build.module).encode())


def add_binary(build: Build) -> None:
    """Run the backend. This uses up the variant."""
    build.driver.run_phases(build.module, "executable-targets", "hal")
    # For SPIR-V there is one copy of the same module for each entry point.
    dumped = min((build.workspace.scratch / "binaries").glob("*"), default=None)
    if dumped is None:
        raise StepError(
            FAILURE_KIND_COMPILE,
            "IREE could not write the binary, which it names after the executable and its export; together "
            "their names must make a file name of at most 255 bytes",
        )
    build.binary = binaries.finish(build.target, dumped.read_bytes())
    if build.target.backend == ROCDL:
        name = _add(build, ".hsaco", blob_pb2.ARTIFACT_KIND_HSACO, build.binary)
    else:
        name = _add(build, ".spv", blob_pb2.ARTIFACT_KIND_SPIRV, build.binary)
    build.artifacts.insert(0, build.artifacts.pop())
    for kernel in build.kernels:
        kernel.report.artifact = name


def add_listings(build: Build) -> None:
    if not build.options.intermediates or build.target.backend != ROCDL:
        return
    folder = build.workspace.scratch / "intermediates"
    _add(build, ".ll", blob_pb2.ARTIFACT_KIND_LLVM_IR, next(folder.glob("*.optimized.ll")).read_bytes())
    _add(build, ".s", blob_pb2.ARTIFACT_KIND_ASSEMBLY, next(folder.glob("*.rocmasm")).read_bytes())


def _add(build: Build, suffix: str, kind: blob_pb2.ArtifactKind.ValueType, data: bytes) -> str:
    build.artifacts.append(build.workspace.artifact(symbol(build.executable) + suffix, kind, data))
    return build.artifacts[-1].name
