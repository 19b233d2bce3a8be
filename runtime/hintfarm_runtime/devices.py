"""Finds a local device that can run a target's code.

A Vulkan driver need not check a module against its features: it may crash, or compute nonsense. So the
check is made here, from what the IREE runtime says of each device.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from iree import runtime

from hintfarm_core.targets import ROCDL, Target, parse_target
from hintfarm_core.v1.kernel_report_pb2 import KernelReport
from hintfarm_core.v1.report_pb2 import Report

_VENDORS = (
    ("an AMD", 0x1002, ("rdna",)),
    ("an NVIDIA", 0x10DE, ("pascal", "volta", "turing", "ampere", "ada")),
    ("an Arm", 0x13B5, ("valhall", "arm")),
    ("a Qualcomm", 0x5143, ("adreno",)),
)
# The Vulkan feature behind each SPIR-V capability that a vendor's GPUs do not all have.
_FEATURES = {
    "Float16": "shaderFloat16",
    "Int8": "shaderInt8",
    "StorageBuffer8BitAccess": "storageBuffer8BitAccess",
    "StorageBuffer16BitAccess": "storageBuffer16BitAccess",
    "DotProduct": "shaderIntegerDotProduct",
    "CooperativeMatrixKHR": "cooperativeMatrix",
    "BFloat16TypeKHR": "shaderBFloat16Type",
    "BFloat16DotProductKHR": "shaderBFloat16DotProduct",
    "BFloat16CooperativeMatrixKHR": "shaderBFloat16CooperativeMatrix",
}
_ASSUME_EXTENSION = "VK_KHR_shader_expect_assume"


class NotRunError(Exception):
    """An arm cannot be run here, through no fault of its code."""


class Device(NamedTuple):
    name: str
    handle: Any


class Devices:
    """Opens each device once, so that the arms that it can run share it."""

    def __init__(self, wanted: str) -> None:
        self._wanted = wanted.lower()
        self._open: dict[tuple[str, int], Device] = {}

    def matching(self, report: Report) -> Device:
        target = parse_target(report.target)
        driver_name = "hip" if target.backend == ROCDL else "vulkan"
        try:
            driver = runtime.get_driver(driver_name)
            found = [
                (each, driver.dump_device_info(each["device_id"]))
                for each in driver.query_available_devices()
            ]
        except (RuntimeError, ValueError) as error:
            raise NotRunError(f"no matching device: there is no working {driver_name} driver") from error
        causes = []
        for each, description in sorted(found, key=lambda device: "type: cpu" in device[1]):
            if self._wanted not in f"{each['name']} {each['path']}".lower():
                continue
            if lacks := list(mismatches(target, report, description)):
                causes.append(f"{each['name'].partition(' (')[0]} {' and '.join(lacks)}")
                continue
            key = driver_name, each["device_id"]
            if key not in self._open:
                self._open[key] = Device(each["name"], driver.create_device(each))
            return self._open[key]
        named = f" with {self._wanted!r} in its name" if self._wanted else ""
        raise NotRunError(f"no matching device: {'; '.join(causes) or f'{driver_name} has none{named}'}")


def mismatches(target: Target, report: Report, description: str) -> Iterator[str]:
    """List what keeps a device, as the runtime describes it, from running a result."""
    if target.backend == ROCDL:
        if not re.search(rf"gpu-arch-name: {target.architecture}\b", description):
            yield f"is no {target.architecture}"
        return
    for vendor, number, families in _VENDORS:
        if target.architecture.startswith(families) and f"vendor_id: {number:#06x}" not in description:
            yield f"is not {vendor} GPU"
            return
    capabilities = {name for kernel in report.kernels for name in kernel.spirv.capabilities}
    needed = [f"{feature}=yes" for name, feature in _FEATURES.items() if name in capabilities]
    for word in needed + [_ASSUME_EXTENSION] * target.assume:
        if word not in description.split():
            yield f"lacks {word.removesuffix('=yes')}"
    sizes = re.search(r"minSubgroupSize=(\d+) maxSubgroupSize=(\d+)", description)
    for size in sorted({kernel.subgroup_size for kernel in report.kernels if _needs_subgroups(kernel)}):
        if not (sizes and int(sizes[1]) <= size <= int(sizes[2])):
            yield f"has no subgroups of {size}"


def _needs_subgroups(kernel: KernelReport) -> bool:
    names = kernel.spirv.capabilities
    return bool(kernel.subgroup_size) and any(
        n.startswith(("GroupNonUniform", "CooperativeMatrix")) for n in names
    )
