"""Links host code and finished kernels into a module for the IREE runtime."""

from collections.abc import Sequence

from iree.compiler import ir

from hintfarm_core.targets import SPIRV
from hintfarm_core.v1 import blob_pb2
from hintfarm_core.v1.blob_pb2 import Artifact
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_pipelines.iree.attributes import byte_vector, executable_objects
from hintfarm_pipelines.iree.driver import Driver, Phase
from hintfarm_pipelines.iree.executable import EXECUTABLE, EXPORT
from hintfarm_pipelines.iree.operations import children, descendants, symbol
from hintfarm_pipelines.iree.targets import BACKENDS, identity
from hintfarm_pipelines.iree.vulkan_container import require_subgroup_sizes
from hintfarm_pipelines.program.retarget import VARIANT
from hintfarm_pipelines.workspace import LINKABLE, Workspace

_BINARIES = (blob_pb2.ARTIFACT_KIND_HSACO, blob_pb2.ARTIFACT_KIND_SPIRV)


def link(
    driver: Driver, workspace: Workspace, host: ir.Operation, kernels: Sequence[TargetResult]
) -> Artifact:
    """Build `module.vmfb`. `kernels` are in the order of the host's executables."""
    with workspace.stage("link"), driver.context, ir.Location.unknown():
        subgroup_sizes = {
            symbol(executable): _subgroup_sizes(_splice(driver, workspace, executable, kernel))
            for executable, kernel in zip(list(children(host, EXECUTABLE)), kernels, strict=True)
        }
        if any(subgroup_sizes.values()):
            driver.run_phases(host, Phase.TRANSLATED, Phase.SERIALIZED)
            for binary in descendants(host, {"hal.executable.binary"}):
                container = bytes(memoryview(binary.attributes["data"]))
                container = require_subgroup_sizes(container, subgroup_sizes[symbol(binary.parent)])
                binary.attributes["data"] = byte_vector(container)
            driver.run_phases(host, Phase.SERIALIZED)
        else:
            driver.run_phases(host, Phase.TRANSLATED)
        return workspace.artifact("module.vmfb", blob_pb2.ARTIFACT_KIND_MODULE, driver.vmfb(host))


def _splice(
    driver: Driver, workspace: Workspace, executable: ir.Operation, kernel: TargetResult
) -> ir.Operation:
    """Replace an executable's source by its translated exports, with the binary as their object."""
    linkable = next(each for each in kernel.artifacts if each.name == LINKABLE)
    binary = next(each for each in kernel.artifacts if each.kind in _BINARIES)
    module = driver.parse(workspace.read(linkable.digest), LINKABLE)
    old = next(children(executable, VARIANT))
    new = descendants(module, {VARIANT})[0].clone(ip=ir.InsertionPoint(old))
    new.attributes["sym_name"] = ir.StringAttr.get(symbol(old))
    old.erase()
    new.attributes["objects"] = executable_objects(workspace.read(binary.digest))
    return new.operation


def _subgroup_sizes(variant: ir.Operation) -> dict[str, int]:
    """Return the sizes that Vulkan must be asked for. An AMD code object states its own."""
    if identity(variant.attributes["target"])[0] != BACKENDS[SPIRV]:
        return {}
    exports = children(variant, EXPORT)
    return {
        symbol(each): each.attributes["subgroup_size"].value
        for each in exports
        if "subgroup_size" in each.attributes
    }
