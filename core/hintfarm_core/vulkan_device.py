"""Describes a Vulkan device by its features and limits, and spells that as the name of a target.

The name is `vulkan` and words that each begin with `+`, as in `vulkan+subgroup32+threads1024+f16`. What it
leaves out is as on the portable target. A device has one canonical name, which can be a folder's name.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from hintfarm_core.errors import RequestError

# IREE has tile sizes of its own for these.
VENDORS = ("amd", "apple", "arm", "broadcom", "nvidia", "qualcomm")
FEATURES = ("f16", "f64", "i8", "i16", "i64", "storage8", "storage16", "shuffle", "arithmetic", "dot")
# For each type that a cooperative matrix can sum in, the features that it needs.
MATRIX_SUMS = {"f16": {"f16", "storage16"}, "f32": {"f16", "storage16"}, "i32": {"i8", "storage8"}}
LARGEST_LIMIT = 2**31 - 1
_SUBGROUP_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)
_NUMBER = r"(\d{1,10})"
_TRIPLE = f"{_NUMBER}x{_NUMBER}x{_NUMBER}"
_LIMITS = {"threads": _NUMBER, "size": _TRIPLE, "groups": _TRIPLE, "shared": _NUMBER}
# With `+assume`, a name still fits the 255 bytes of a file's name.
_MOST_CHARACTERS = 248


class Matrix(NamedTuple):
    """A cooperative-matrix product. Its operands are i8 if it sums in i32, and otherwise f16."""

    sum_type: str
    # M, N and K.
    shape: tuple[int, ...]

    @property
    def is_supported(self) -> bool:
        m, n, k = self.shape
        return {m, n} <= {8, 16} and k in ((8, 16, 32) if self.sum_type == "i32" else (8, 16))


class VulkanDevice(NamedTuple):
    """The defaults are the least that Vulkan allows."""

    # The one size, or the least and the greatest that a pipeline can ask for.
    subgroup: tuple[int, ...]
    vendor: str = ""
    # maxComputeWorkGroupInvocations, maxComputeWorkGroupSize and maxComputeWorkGroupCount.
    threads: int = 128
    size: tuple[int, ...] = (128, 128, 64)
    groups: tuple[int, ...] = (65535, 65535, 65535)
    # maxComputeSharedMemorySize.
    shared: int = 16384
    features: frozenset[str] = frozenset()
    # At most one for each type of sum, in the order of those types.
    matrices: tuple[Matrix, ...] = ()

    @property
    def name(self) -> str:
        return "+".join(["vulkan", *_words(self)])


def parse_device(words: Sequence[str]) -> VulkanDevice:
    """Read the words of a name, in any order."""
    fields: dict[str, Any] = {}
    for word in words:
        for key, value in _read_word(word):
            if fields.setdefault(key, value) != value:
                raise RequestError(f"+{word} contradicts an earlier word")
    if "subgroup" not in fields:
        raise RequestError("a device needs its subgroup size, as in +subgroup32 or +subgroup32-64")
    features = frozenset(name for name in FEATURES if fields.pop(name, False))
    matrices = tuple(filter(None, (fields.pop(f"matrix.{name}", None) for name in MATRIX_SUMS)))
    fields.setdefault("size", _usual_size(fields.get("threads", 128)))
    device = VulkanDevice(features=features, matrices=matrices, **fields)
    _check(device)
    return device


def _read_word(word: str) -> Iterator[tuple[str, object]]:
    if word in VENDORS:
        yield "vendor", word
    elif word in FEATURES:
        yield word, True
    elif found := re.fullmatch(rf"subgroup{_NUMBER}(?:-{_NUMBER})?", word, re.A):
        yield "subgroup", tuple(sorted({int(size) for size in found.groups(found[1])}))
    elif found := re.fullmatch(rf"matrix{_TRIPLE}((?:\.(?:{'|'.join(MATRIX_SUMS)}))+)", word, re.A):
        for sum_type in found[4].split(".")[1:]:
            yield f"matrix.{sum_type}", Matrix(sum_type, tuple(map(int, found.groups()[:3])))
    else:
        for key, pattern in _LIMITS.items():
            if found := re.fullmatch(key + pattern, word, re.A):
                numbers = tuple(map(int, found.groups()))
                yield key, numbers if len(numbers) > 1 else numbers[0]
                return
        raise RequestError(
            f"{word[:40]!r} is no feature or limit; choose from {', '.join(VENDORS + FEATURES)}, subgroupN, "
            "threadsN, sizeXxYxZ, groupsXxYxZ, sharedBYTES, matrixMxNxK.TYPE and assume"
        )


def _check(device: VulkanDevice) -> None:
    least = VulkanDevice(device.subgroup)
    for key in _LIMITS:
        for given, minimum in zip(_numbers(device, key), _numbers(least, key), strict=True):
            if not minimum <= given <= LARGEST_LIMIT:
                raise RequestError(f"{given} in +{key} must be from {minimum} to {LARGEST_LIMIT}")
    if not set(device.subgroup) <= set(_SUBGROUP_SIZES):
        raise RequestError(f"a subgroup size is a power of two up to {_SUBGROUP_SIZES[-1]}")
    for matrix in device.matrices:
        if not matrix.is_supported:
            raise RequestError("in +matrixMxNxK each size is 8 or 16, and for i32 K may be 32")
        if missing := sorted(MATRIX_SUMS[matrix.sum_type] - device.features):
            raise RequestError(f"a matrix that sums in {matrix.sum_type} needs +{'+'.join(missing)}")
    if len(device.name) > _MOST_CHARACTERS:
        raise RequestError(f"a device's name may have {_MOST_CHARACTERS} characters; leave a limit out")


def _words(device: VulkanDevice) -> Iterator[str]:
    if device.vendor:
        yield device.vendor
    yield f"subgroup{'-'.join(map(str, device.subgroup))}"
    usual = VulkanDevice(device.subgroup, size=_usual_size(device.threads))
    for key in _LIMITS:
        if (numbers := _numbers(device, key)) != _numbers(usual, key):
            yield key + _by(numbers)
    yield from (name for name in FEATURES if name in device.features)
    for shape in dict.fromkeys(each.shape for each in device.matrices):
        sums = [each.sum_type for each in device.matrices if each.shape == shape]
        yield ".".join([f"matrix{_by(shape)}", *sums])


def _usual_size(threads: int) -> tuple[int, ...]:
    return threads, threads, 64


def _numbers(device: VulkanDevice, key: str) -> tuple[int, ...]:
    value = getattr(device, key)
    return value if isinstance(value, tuple) else (value,)


def _by(numbers: Sequence[int]) -> str:
    return "x".join(map(str, numbers))
