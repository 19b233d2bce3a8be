"""Links host code and finished kernels into a module for the IREE runtime."""

from collections.abc import Sequence

from iree.compiler import ir

from hintfarm_core.targets import SPIRV, Target
from hintfarm_core.v1 import blob_pb2
from hintfarm_core.v1.blob_pb2 import Artifact
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_pipelines.binaries import for_iree_runtime
from hintfarm_pipelines.iree import hal
from hintfarm_pipelines.iree.attributes import byte_vector, executable_objects
from hintfarm_pipelines.iree.driver import Driver, Phase
from hintfarm_pipelines.iree.executable import EXECUTABLE, VARIANT
from hintfarm_pipelines.iree.operations import children, descendants, symbol
from hintfarm_pipelines.iree.vulkan_container import require_subgroup_sizes
from hintfarm_pipelines.program.dumps import phase_artifact
from hintfarm_pipelines.program.requirements import state_requirements
from hintfarm_pipelines.rewrites.workarounds.empty_bindings import bind_placeholders
from hintfarm_pipelines.workspace import LINKABLE, Workspace

_BINARIES = (blob_pb2.ARTIFACT_KIND_HSACO, blob_pb2.ARTIFACT_KIND_SPIRV)


def link(
    driver: Driver,
    workspace: Workspace,
    target: Target,
    host: ir.Operation,
    kernels: Sequence[TargetResult],
    last: Phase,
) -> Artifact:
    """Build `module.vmfb`, or stop at the phase `last`. `kernels` are in the host's order."""
    with workspace.stage("link"), driver.context, ir.Location.unknown():
        variants = [
            _splice(driver, workspace, target, executable, kernel)
            for executable, kernel in zip(list(children(host, EXECUTABLE)), kernels, strict=True)
        ]
        if target.backend == SPIRV:
            _finish_for_vulkan(driver, target, host, variants, kernels)
        else:
            driver.run_phases(host, Phase.TRANSLATED, Phase.SERIALIZED)
        if last != Phase.SERIALIZED:
            driver.run_phases(host, Phase.SERIALIZED, last)
        if last != Phase.END:
            return phase_artifact(workspace, host)
        with driver.vmfb(host) as data:
            return workspace.artifact("module.vmfb", blob_pb2.ARTIFACT_KIND_MODULE, data)


def _splice(
    driver: Driver, workspace: Workspace, target: Target, executable: ir.Operation, kernel: TargetResult
) -> ir.Operation:
    """Replace an executable's source by its translated exports, with the binary as their object."""
    linkable = next(each for each in kernel.artifacts if each.name == LINKABLE)
    binary = next(each for each in kernel.artifacts if each.kind in _BINARIES)
    module = driver.parse(workspace.read(linkable.digest), LINKABLE)
    old = next(children(executable, VARIANT))
    new = descendants(module, {VARIANT})[0].clone(ip=ir.InsertionPoint(old))
    new.attributes["sym_name"] = ir.StringAttr.get(symbol(old))
    old.erase()
    new.attributes["objects"] = executable_objects(for_iree_runtime(target, workspace.read(binary.digest)))
    return new.operation


def _finish_for_vulkan(
    driver: Driver,
    target: Target,
    host: ir.Operation,
    variants: Sequence[ir.Operation],
    kernels: Sequence[TargetResult],
) -> None:
    subgroup_sizes = {}
    for variant, result in zip(variants, kernels, strict=True):
        reports = result.report.kernels
        state_requirements(variant, reports, target.name)
        subgroup_sizes[symbol(variant.parent)] = {
            each.name: each.subgroup_size for each in reports if each.subgroup_size
        }
    driver.run_phases(host, Phase.TRANSLATED, Phase.SERIALIZED)
    for binary in hal.binaries(host):
        if sizes := subgroup_sizes[symbol(binary.parent)]:
            binary.attributes["data"] = byte_vector(require_subgroup_sizes(hal.binary_data(binary), sizes))
    bind_placeholders(host)
