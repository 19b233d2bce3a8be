"""Maps MLIR's element types to NumPy's and to the IREE runtime's, and packs those narrower than a byte."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from hintfarm_runtime.errors import NotRunError

Array = np.ndarray[Any, Any]
# An array is a tensor, even with no dimension. A number is a scalar.
Value = Array | np.generic | int | float


class ElementType(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    # In a buffer. An i1 takes a byte.
    bits: int
    # IREE's iree_hal_numerical_type_t.
    numerical_type: int

    @property
    def is_integer(self) -> bool:
        return self.numerical_type < 0x20

    @property
    def in_numpy(self) -> bool:
        """Whether NumPy has the type without ml_dtypes, so that a `.npy` file can name it."""
        return self.dtype.isbuiltin == 1

    @property
    def hal_type(self) -> int:
        return self.numerical_type << 24 | self.bits

    def byte_count(self, shape: Sequence[int]) -> int:
        return (math.prod(shape) * self.bits + 7) // 8

    def pack(self, values: Array) -> Array:
        """Return the bytes of a buffer. The first of several elements in a byte has its lowest bits."""
        data = np.ascontiguousarray(values, self.dtype).reshape(-1).view(np.uint8)
        if self.bits >= 8:
            return data
        bits = np.unpackbits(data[:, None], axis=1, count=self.bits, bitorder="little")
        return np.packbits(bits, bitorder="little")

    def unpack(self, data: Array, shape: Sequence[int]) -> Array:
        if self.bits < 8:
            bits = np.unpackbits(data, count=math.prod(shape) * self.bits, bitorder="little")
            data = np.packbits(bits.reshape(-1, self.bits), axis=1, bitorder="little")
        return data.reshape(-1).view(self.dtype).reshape(shape)


def _integers(prefix: str, numpy_name: str, numerical_type: int) -> list[tuple[str, Any, int, int]]:
    return [
        (f"{prefix}{bits}", f"{numpy_name}{bits}", bits, numerical_type) for bits in (2, 4, 8, 16, 32, 64)
    ]


# Of several rows with one NumPy type, the first names it.
_TYPES = [
    ElementType(name, np.dtype(dtype), bits, numerical_type)
    for name, dtype, bits, numerical_type in (
        *_integers("i", "int", 0x10),
        *_integers("si", "int", 0x11),
        *_integers("ui", "uint", 0x12),
        ("index", np.int64, 64, 0x10),
        ("i1", np.bool_, 8, 0x13),
        *((f"f{bits}", f"float{bits}", bits, 0x21) for bits in (16, 32, 64)),
        ("bf16", ml_dtypes.bfloat16, 16, 0x22),
        ("complex<f32>", np.complex64, 64, 0x23),
        ("complex<f64>", np.complex128, 128, 0x23),
        ("f8E5M2", ml_dtypes.float8_e5m2, 8, 0x24),
        ("f8E4M3FN", ml_dtypes.float8_e4m3fn, 8, 0x25),
        ("f8E5M2FNUZ", ml_dtypes.float8_e5m2fnuz, 8, 0x26),
        ("f8E4M3FNUZ", ml_dtypes.float8_e4m3fnuz, 8, 0x27),
        ("f8E8M0FNU", ml_dtypes.float8_e8m0fnu, 8, 0x28),
    )
]
_INDEX: dict[object, ElementType] = {
    key: each for each in reversed(_TYPES) for key in (each.name, each.dtype, each.hal_type)
}
# iree-run-module's names.
_INDEX |= {"cf64": _INDEX["complex<f32>"], "cf128": _INDEX["complex<f64>"]}


def element_type(key: str | np.dtype[Any] | int) -> ElementType:
    """Look a type up by its name in MLIR, its NumPy type, or its number in IREE's runtime."""
    if key not in _INDEX:
        name = f"{key:#x}" if isinstance(key, int) else str(key) or "of an argument"
        raise NotRunError(f"values of the type {name} are not supported")
    return _INDEX[key]
