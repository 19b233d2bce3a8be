"""Sets the device that a program is compiled for. IREE ignores its flags where the source names one."""

from collections.abc import Sequence

from iree.compiler import ir

from hintfarm_core.targets import ROCDL, Target
from hintfarm_pipelines.iree.operations import children
from hintfarm_pipelines.iree.vulkan_device import device_attribute

_TARGETS = "hal.device.targets"
# Up to the end of the stream phase, IREE looks at the target only to pad for its matrix instructions, to
# lay out encoded tensors and to choose among external kernels.
_TARGET_FLAGS = ("data-tiling", "pad-to-intrinsics", "encoding")
_TARGET_IR = (
    "iree_encoding.",
    "pad-to-intrinsics",
    "hal.dispatch.extern",
    "#hal.device.",
    "#hal.executable.target",
)


def front_end_needs_target(flags: Sequence[str], outline: str) -> bool:
    text = " ".join(flags)
    return any(word in text for word in _TARGET_FLAGS) or any(word in outline for word in _TARGET_IR)


def leave_open(module: ir.Operation) -> None:
    """Give a module a device that says nothing of its target."""
    module.attributes[_TARGETS] = ir.Attribute.parse("[#hal.device.ordinal<0> : !hal.device]", module.context)


def assign(module: ir.Operation, target: Target) -> bool:
    """Make the target a program's device. Return False, and change nothing, if it has several."""
    if target.device:
        return _assign(module, device_attribute(target.device, target.assume))
    return _assign(module, _alias("hip" if target.backend == ROCDL else "vulkan"))


def assign_cpu(module: ir.Operation) -> bool:
    """Do as `assign` does, for the CPU that `cpu_flags` describes."""
    return _assign(module, _alias("local"))


def cpu_flags(flags: Sequence[str]) -> list[str]:
    """Return the flags for this machine's CPU, with those of a request that decide what its source means."""
    return [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
        *(flag for flag in flags if flag.startswith(("--iree-input-", "--iree-torch-"))),
    ]


def _alias(driver: str) -> str:
    """Spell the device that the compiler's flags describe for a driver."""
    return f'#hal.device.alias<"{driver}"> : !hal.device'


def _assign(module: ir.Operation, attribute: str) -> bool:
    device = ir.Attribute.parse(attribute, module.context)
    found = [
        each
        for each in children(module, "util.global")
        if "initial_value" in each.attributes and str(each.attributes["type"]) == "!hal.device"
    ]
    listed = module.attributes[_TARGETS] if _TARGETS in module.attributes else None  # noqa: SIM401
    is_list = isinstance(listed, ir.ArrayAttr | ir.DictAttr)
    if len(found) + (len(listed) if is_list else listed is not None) > 1:  # type: ignore[arg-type]
        return False
    for each in found:
        each.attributes["initial_value"] = device
    if isinstance(listed, ir.DictAttr):
        # The source may refer to the device by its name.
        module.attributes[_TARGETS] = ir.DictAttr.get({each.name: device for each in listed}, module.context)
    elif listed is not None:
        del module.attributes[_TARGETS]
    return True
