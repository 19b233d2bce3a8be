"""Host code and finished kernels to a module for the IREE runtime."""

from collections.abc import Sequence

from iree.compiler import ir

from hintfarm_core.v1 import blob_pb2
from hintfarm_core.v1.blob_pb2 import Artifact
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_pipelines.driver import Driver
from hintfarm_pipelines.kernel import LINKABLE
from hintfarm_pipelines.kernel.build import children, symbol
from hintfarm_pipelines.program.operations import descendants
from hintfarm_pipelines.program.retarget import VARIANT
from hintfarm_pipelines.program.source import EXECUTABLE
from hintfarm_pipelines.program.vulkan_container import require_subgroup_sizes
from hintfarm_pipelines.workspace import Workspace

# Each kernel is a binary of its own already.
LINK_FLAGS = ("--iree-hal-link-executables=false",)
_BINARIES = (blob_pb2.ARTIFACT_KIND_HSACO, blob_pb2.ARTIFACT_KIND_SPIRV)


def link(
    driver: Driver, workspace: Workspace, host: ir.Operation, kernels: Sequence[TargetResult]
) -> Artifact:
    """`kernels` are in the order of the host's executables."""
    with workspace.stage("link"), driver.context, ir.Location.unknown():
        subgroup_sizes = {
            symbol(executable): _subgroup_sizes(_splice(driver, workspace, executable, kernel))
            for executable, kernel in zip(list(children(host, EXECUTABLE)), kernels, strict=True)
        }
        if any(subgroup_sizes.values()):
            driver.run_phases(host, "executable-targets", "hal")
            for binary in descendants(host, {"hal.executable.binary"}):
                container = bytes(memoryview(binary.attributes["data"]))
                container = require_subgroup_sizes(container, subgroup_sizes[symbol(binary.parent)])
                binary.attributes["data"] = ir.Attribute.parse(_dense(container))
            driver.run_phases(host, "hal")
        else:
            driver.run_phases(host, "executable-targets")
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
    data = _dense(workspace.read(binary.digest))
    new.attributes["objects"] = ir.Attribute.parse(f"[#hal.executable.object<{{data = {data}}}>]")
    return new.operation


def _subgroup_sizes(variant: ir.Operation) -> dict[str, int]:
    """The sizes that Vulkan must be asked for. An AMD code object states its own."""
    if not str(variant.attributes["target"]).startswith('#hal.executable.target<"vulkan-spirv"'):
        return {}
    exports = children(variant, "hal.executable.export")
    return {
        symbol(each): each.attributes["subgroup_size"].value
        for each in exports
        if "subgroup_size" in each.attributes
    }


def _dense(data: bytes) -> str:
    return f'dense<"0x{data.hex()}"> : vector<{len(data)}xi8>'
