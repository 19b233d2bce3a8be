"""Asks the Vulkan loader for the features and limits of this machine's devices.

IREE's runtime gives neither the size of shared memory nor the shapes of cooperative matrices, and a client
need not have it. The numbers here are those of `vulkan_core.h`.
"""

import ctypes
import itertools
import math
import os
from collections.abc import Iterator
from ctypes import POINTER, Structure, byref, c_char_p, c_int32, c_uint32, c_void_p
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from hintfarm_core.errors import RequestError
from hintfarm_core.targets import ASSUME_SUFFIX, parse_target
from hintfarm_core.vulkan_device import FEATURES, LARGEST_LIMIT, MATRIX_SUMS, Matrix, VulkanDevice

_LOADER = "libvulkan.so.1"
_VULKAN_1_3 = 1 << 22 | 3 << 12
_VENDORS = {0x1002: "amd", 0x106B: "apple", 0x13B5: "arm", 0x14E4: "broadcom", 0x10DE: "nvidia"}
_VENDORS |= {0x5143: "qualcomm"}
# Discrete, integrated, virtual, other, CPU.
_BEST_TYPES_FIRST = (2, 1, 3, 0, 4)
# The type of the structure that holds each feature, and the feature's place in it.
_FEATURES = {
    "f64": (1000059000, 39),
    "i64": (1000059000, 40),
    "i16": (1000059000, 41),
    "f16": (1000082000, 0),
    "i8": (1000082000, 1),
    "storage16": (1000083000, 0),
    "storage8": (1000177000, 0),
    "memory model": (1000211000, 0),
    "size control": (1000225002, 0),
    "dot": (1000280000, 0),
    "matrices": (1000506000, 0),
    "assume": (1000544000, 0),
}
_PROPERTIES, _SUBGROUP, _SIZE_CONTROL, _MATRIX = 1000059001, 1000094000, 1000225000, 1000506001
# In words from the start of VkPhysicalDeviceProperties.
_NAME, _COMPUTE_LIMITS = slice(5, 69), slice(128, 136)
_SUBGROUP_OPERATIONS = {"shuffle": 0x30, "arithmetic": 0x04}
_COMPUTE_STAGE = 0x20
# The types of A, B, C and the result, no saturation, and subgroup scope.
_MATRIX_ROWS = {"f16": [0, 0, 0, 0, 0, 3], "f32": [0, 0, 1, 1, 0, 3], "i32": [3, 3, 5, 5, 0, 3]}


class LocalDevice(NamedTuple):
    name: str
    description: VulkanDevice
    # It has VK_KHR_shader_expect_assume.
    assume: bool
    # Of which the description has the largest for each type.
    matrices: tuple[Matrix, ...]


def local_target(text: str, wanted: str = "") -> str:
    """Return the name that `local` or `local+assume` stands for, on a device with `wanted` in its name."""
    suffix = text.strip().lower().partition("+")[2]
    if f"+{suffix}" not in ("+", ASSUME_SUFFIX):
        raise RequestError(f"target {text!r}: only {ASSUME_SUFFIX} can follow `local`")
    found = [each for each in local_devices() if wanted.lower() in each.name.lower()]
    if not found:
        named = f" with {wanted!r} in its name" if wanted else ""
        raise RequestError(f"target {text!r}: this machine has no Vulkan 1.3 device{named}")
    if suffix and not found[0].assume:
        raise RequestError(f"target {text!r}: {found[0].name} lacks VK_KHR_shader_expect_assume")
    return parse_target(found[0].description.name + ASSUME_SUFFIX * bool(suffix)).name


@cache
def local_devices() -> list[LocalDevice]:
    """List the devices that IREE's runtime can use, the most capable kind first."""
    # The same loader as IREE's runtime takes.
    given = Path(os.environ.get("IREE_HAL_VULKAN_LIBVULKAN_PATH") or _LOADER)
    try:
        vulkan = ctypes.CDLL(str(given / _LOADER if given.is_dir() else given))
    except OSError:
        return []
    instance = c_void_p()
    application = _Application(type=0, version=_VULKAN_1_3)
    creation = _Creation(type=1, application=ctypes.pointer(application))
    if vulkan.vkCreateInstance(byref(creation), None, byref(instance)):
        return []
    try:
        count = c_uint32(64)
        handles = (c_void_p * count.value)()
        if vulkan.vkEnumeratePhysicalDevices(instance, byref(count), handles) < 0:
            return []
        found = [each for handle in filter(None, handles) for each in _read(vulkan, instance, handle)]
        return [device for _, device in sorted(found, key=lambda each: each[0])]
    finally:
        vulkan.vkDestroyInstance(instance, None)


class _Application(Structure):
    _fields_ = (
        *(("type", c_int32), ("next", c_void_p), ("name", c_char_p), ("name_version", c_uint32)),
        *(("engine", c_char_p), ("engine_version", c_uint32), ("version", c_uint32)),
    )


class _Creation(Structure):
    _fields_ = (
        *(("type", c_int32), ("next", c_void_p), ("flags", c_uint32), ("application", POINTER(_Application))),
        *(("layer_count", c_uint32), ("layers", c_void_p), ("extension_count", c_uint32)),
        ("extensions", c_void_p),
    )


class _Answer(Structure):
    """Has room for any structure of features or properties."""

    _fields_ = (("type", c_int32), ("next", c_void_p), ("words", c_uint32 * 256))


class _MatrixRow(Structure):
    _fields_ = (("type", c_int32), ("next", c_void_p), ("shape", c_uint32 * 3), ("kinds", c_uint32 * 6))


def _ask(function: Any, handle: int, types: list[int]) -> dict[int, list[int]]:
    """Have a function fill a chain of structures. One that the driver does not know stays zero."""
    chain = [_Answer(type=each) for each in types]
    for link, following in itertools.pairwise(chain):
        link.next = ctypes.addressof(following)
    function(c_void_p(handle), byref(chain[0]))
    return {link.type: list(link.words) for link in chain}


def _read(vulkan: Any, instance: c_void_p, handle: int) -> Iterator[tuple[int, LocalDevice]]:
    answers = _ask(vulkan.vkGetPhysicalDeviceProperties2, handle, [_PROPERTIES, _SUBGROUP, _SIZE_CONTROL])
    version, _, vendor, _, kind, *_ = properties = answers[_PROPERTIES]
    if version < _VULKAN_1_3:
        return
    flags = _ask(vulkan.vkGetPhysicalDeviceFeatures2, handle, sorted({of for of, _ in _FEATURES.values()}))
    has = {name for name, (of, place) in _FEATURES.items() if flags[of][place]}
    lanes, _, operations, *_ = answers[_SUBGROUP]
    has |= {name for name, bits in _SUBGROUP_OPERATIONS.items() if operations & bits == bits}
    fewest, most, _, stages, *_ = answers[_SIZE_CONTROL]
    can_choose = "size control" in has and stages & _COMPUTE_STAGE
    rows = list(_matrices(vulkan, instance, handle)) if {"matrices", "memory model"} <= has else []
    usable = [each for each in rows if each.is_supported and MATRIX_SUMS[each.sum_type] <= has]
    largest = {each.sum_type: each for each in sorted(usable, key=lambda each: math.prod(each.shape))}
    limits = [min(limit, LARGEST_LIMIT) for limit in properties[_COMPUTE_LIMITS]]
    description = VulkanDevice(
        subgroup=tuple(sorted({fewest, most})) if can_choose else (lanes,),
        vendor=_VENDORS.get(vendor, ""),
        shared=limits[0],
        groups=tuple(limits[1:4]),
        threads=limits[4],
        size=tuple(limits[5:]),
        features=frozenset(has & set(FEATURES)),
        matrices=tuple(sorted(largest.values())),
    )
    name = bytes((c_uint32 * 64)(*properties[_NAME])).partition(b"\0")[0].decode(errors="replace")
    yield _BEST_TYPES_FIRST.index(kind), LocalDevice(name, description, "assume" in has, tuple(rows))


def _matrices(vulkan: Any, instance: c_void_p, handle: int) -> Iterator[Matrix]:
    vulkan.vkGetInstanceProcAddr.restype = ctypes.CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p)
    function = vulkan.vkGetInstanceProcAddr(instance, b"vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")
    count = c_uint32()
    function(handle, byref(count), None)
    rows = (_MatrixRow * count.value)(*[_MatrixRow(type=_MATRIX)] * count.value)
    function(handle, byref(count), rows)
    for row in rows[: count.value]:
        for sum_type, kinds in _MATRIX_ROWS.items():
            if list(row.kinds) == kinds:
                yield Matrix(sum_type, tuple(row.shape))
