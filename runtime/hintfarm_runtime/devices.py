"""Finds a local device that can run a target's code.

A Vulkan driver need not check a module against its features: it may crash, or compute nonsense. So the
check is made here, from what the IREE runtime says of each device.
"""

import importlib.util
import operator
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from iree import runtime

from hintfarm_core.targets import ROCDL, Target, parse_target
from hintfarm_core.v1.kernel_report_pb2 import KernelReport
from hintfarm_core.v1.report_pb2 import Report
from hintfarm_runtime.errors import RUNTIME_ERRORS, NotRunError

if TYPE_CHECKING:
    from hintfarm_runtime.emulator.hip.device import EmulatedDevice

_VENDORS = (
    ("an AMD", 0x1002, ("rdna", "amd")),
    ("an NVIDIA", 0x10DE, ("pascal", "volta", "turing", "ampere", "ada", "blackwell", "nvidia")),
    ("an Arm", 0x13B5, ("valhall", "arm")),
    ("a Qualcomm", 0x5143, ("adreno", "qualcomm")),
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
# The last threads that IREE starts for a Vulkan device wait for its queues. On llvmpipe they poll, and would
# take two cores from the work, so they get a low priority. With a much lower one they are slow to react.
_POLLING_THREADS, _POLLING_NICENESS = 2, 8


class Device(NamedTuple):
    name: str
    # IREE's HalDevice.
    handle: Any
    emulator: "EmulatedDevice | None" = None

    def faults(self) -> AbstractContextManager[None]:
        """Give the emulator's own error in place of the status that IREE makes of it."""
        return self.emulator.faults() if self.emulator else nullcontext()

    def take_kernel_counts(self) -> list[dict[str, int | str]]:
        """Return the fields of a KernelRun for each kernel that the emulator has run since the last call."""
        by_kernel = defaultdict(list)
        for launch in self.emulator.take_launches() if self.emulator else ():
            by_kernel[launch.kernel].append(launch.counts)
        totals = {name: reduce(operator.add, counts) for name, counts in by_kernel.items()}
        return [
            {
                "name": name,
                "launches": len(by_kernel[name]),
                "instructions": total.instructions,
                "matrix_instructions": total.by_class["matrix"],
                "bytes_read": total.bytes_read["global"],
                "bytes_written": total.bytes_written["global"],
                "scratch_bytes": total.bytes_read["scratch"] + total.bytes_written["scratch"],
            }
            for name, total in sorted(totals.items(), key=lambda each: -each[1].instructions)
        ]


def find_device(report: Report, wanted: str = "", *, emulate: bool = True) -> Device:
    """Return a device that can run a result and has `wanted` in its name.

    A GPU comes before a CPU driver, and the emulator last.
    """
    target, wanted = parse_target(report.target), wanted.lower()
    try:
        return _find_real_device(target, report, wanted)
    except NotRunError:
        if not emulate or target.backend != ROCDL or wanted not in _emulator_name(target.architecture):
            raise
    return emulated_device(target.architecture)


def amd_architecture(wanted: str) -> str:
    """Return the architecture of the first HIP device with `wanted` in its name, or nothing."""
    with suppress(NotRunError):
        for each in _list_devices("hip"):
            found = re.search(r"gpu-arch-name: (\w+)", each.description)
            if found and wanted.lower() in f"{each.name} {each.path}".lower():
                return found[1]
    return ""


@cache
def emulated_device(architecture: str, in_turn: bool = False) -> Device:
    """Open the emulator. `in_turn` makes a missing barrier show, at some cost in time."""
    if not importlib.util.find_spec("hintfarm_pipelines"):
        raise NotRunError("no matching device, and the emulator needs hintfarm[run], not hintfarm-client")
    from hintfarm_runtime.emulator import EmulatorError
    from hintfarm_runtime.emulator.hip.device import EmulatedDevice

    try:
        emulator = EmulatedDevice(architecture, in_turn=in_turn)
    except EmulatorError as error:
        raise NotRunError(f"no matching device, and {error}") from error
    return Device(_emulator_name(architecture), emulator.device, emulator)


def _emulator_name(architecture: str) -> str:
    return f"the {architecture} emulator"


def _find_real_device(target: Target, report: Report, wanted: str) -> Device:
    driver = "hip" if target.backend == ROCDL else "vulkan"
    causes = []
    for each in sorted(_list_devices(driver), key=lambda each: "type: cpu" in each.description):
        if wanted in f"{each.name} {each.path}".lower():
            if not (lacks := list(mismatches(target, report, each.description))):
                return _open(driver, each)
            causes.append(f"{each.name.partition(' (')[0]} {' and '.join(lacks)}")
    named = f" with {wanted!r} in its name" if wanted else ""
    raise NotRunError(f"no matching device: {'; '.join(causes) or f'{driver} has none{named}'}")


@cache
def cpu_device() -> Device:
    return Device("IREE's CPU backend", runtime.get_device("local-task"))


class _Listed(NamedTuple):
    id: int
    name: str
    path: str
    description: str


def _list_devices(driver_name: str) -> list[_Listed]:
    try:
        driver = runtime.get_driver(driver_name)
        return [
            _Listed(each["device_id"], each["name"], each["path"], driver.dump_device_info(each["device_id"]))
            for each in driver.query_available_devices()
        ]
    except RUNTIME_ERRORS as error:
        raise NotRunError(f"no matching device: there is no working {driver_name} driver") from error


@cache
def _open(driver: str, listed: _Listed) -> Device:
    before = _threads()
    device = Device(listed.name, runtime.get_driver(driver).create_device(listed.id))
    for thread in sorted(_threads() - before)[-_POLLING_THREADS:] if "llvmpipe" in listed.name else ():
        os.setpriority(os.PRIO_PROCESS, thread, max(_POLLING_NICENESS, os.nice(0)))
    return device


def close_devices() -> None:
    """Let each real device close once no program uses it."""
    _open.cache_clear()


def _threads() -> set[int]:
    return {int(each.name) for each in Path("/proc/self/task").glob("*")}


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
    for word in needed:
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
