"""From translated IR to artifacts."""

from iree.compiler import ir

from hintfarm._rules.targets import ROCDL
from hintfarm.v1 import blob_pb2
from hintfarm_pipelines.driver import bytecode
from hintfarm_pipelines.kernel.build import Build, symbol

LINKABLE = "linkable"


def tidy(build: Build) -> None:
    """Run what `iree-compile` runs between translation and serialisation. It can change the bytes."""
    if build.target.backend == ROCDL:
        build.driver.run_passes(build.module, "iree-codegen-llvmgpu-linking-pipeline")
        return
    # The second pass gives the variant its run-time check of the device's features, and takes one export.
    if len(build.kernels) == 1:
        build.run_on_variant(
            "iree-spirv-trim-executable-target-env,iree-spirv-materialize-executable-conditions"
        )
    build.driver.run_passes(build.module, "hal.executable(canonicalize)")


def add_linkable(build: Build) -> None:
    """Keep the translated exports without their code, for a host program to attach the binary to."""
    code = build.code
    end = code.block.operations[len(code.block.operations) - 1]
    code.detach_from_parent()
    build.artifacts.append(
        build.workspace.artifact(LINKABLE, blob_pb2.ARTIFACT_KIND_UNSPECIFIED, bytecode(build.module))
    )
    ir.InsertionPoint(end).insert(code)


def serialize(build: Build) -> bytes:
    """Run the backend. This uses up the variant."""
    build.driver.run_phases(build.module, "executable-targets", "hal")
    return min((build.workspace.scratch / "binaries").iterdir()).read_bytes()


def add_binary(build: Build) -> None:
    rocdl = build.target.backend == ROCDL
    name = symbol(build.executable) + (".hsaco" if rocdl else ".spv")
    kind = blob_pb2.ARTIFACT_KIND_HSACO if rocdl else blob_pb2.ARTIFACT_KIND_SPIRV
    build.artifacts.insert(0, build.workspace.artifact(name, kind, serialize(build)))
    for kernel in build.kernels:
        kernel.report.artifact = name
