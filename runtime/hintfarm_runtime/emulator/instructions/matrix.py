"""Runs the matrix instructions, `D = A @ transpose(B) + C`, with one wave for each product.

For a result of side S, lane `l` gives some of row `l % S` of A and of B, and holds some of that column of D.
The lanes thus form groups of S, which share out the summed axis and the rows of D.
"""

from functools import partial
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from hintfarm_runtime.emulator.chips import Chip
from hintfarm_runtime.emulator.disassembly import Instruction
from hintfarm_runtime.emulator.errors import EmulatorError
from hintfarm_runtime.emulator.instructions.table import Binder, allow_modifiers
from hintfarm_runtime.emulator.operands import TYPES, Read, destination, word_readers
from hintfarm_runtime.emulator.waves import Array, Step, Waves

# gfx942 has the variants without negative zero, and later chips the standard ones.
_F8 = {
    "fp8": (ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e4m3fn),
    "bf8": (ml_dtypes.float8_e5m2fnuz, ml_dtypes.float8_e5m2),
}


class _Product(NamedTuple):
    sums: str
    side: int
    depth: int
    # One type for both factors, or one for each.
    factors: str


def _factor_types(product: _Product, instruction: Instruction, chip: Chip) -> list[np.dtype[Any]]:
    if product.factors == "iu8":
        return [TYPES["i8" if signed else "u8"] for signed in instruction.numbers("neg_lo")[:2]]
    names = (product.factors.split("_") * 2)[:2]
    return [np.dtype(_F8[each][chip.name != "gfx942"]) if each in _F8 else TYPES[each] for each in names]


def _elements(waves: Waves, readers: list[Read], dtype: Any) -> Array:
    """Return the elements in some registers, with the axes (wave, lane, element)."""
    words = np.stack([np.broadcast_to(read(waves), waves.shape) for read in readers], axis=-1)
    return np.asarray(words.view(dtype))


def _bind(product: _Product, instruction: Instruction, chip: Chip) -> Step:
    allow_modifiers(instruction, *(["neg_lo"] if product.factors == "iu8" else []))
    side, sums = product.side, TYPES[product.sums]
    target, *factors, initial = instruction.operands
    result, types = destination(target), _factor_types(product, instruction, chip)
    factor_readers = [word_readers(each, destination(each).size) for each in factors]
    initial_readers = word_readers(initial, result.size, "f32" if sums.kind != "i" else "i32")
    # Sums of integers are exact in f64. Those of floats are rounded once or more, in an unspecified order.
    exact = np.float32 if sums.itemsize <= 4 and sums.kind != "i" else np.float64
    # RDNA 3 wants the whole summed axis in each group, and keeps 16-bit sums in the lower half of a register.
    is_rdna3 = chip.generation == 11
    stride = 2 if is_rdna3 and sums.itemsize == 2 else 1

    def matrix(waves: Waves, readers: list[Read], dtype: Any) -> Array:
        count, groups = len(waves.numbers), waves.lanes // side
        if is_rdna3:
            copies = _elements(waves, readers, np.uint32).reshape(count, groups, side, -1)
            if (copies != copies[:, :1]).any():
                raise EmulatorError("the halves of the wave must hold the same factors")
            return np.asarray(copies[:, 0].view(dtype), exact)
        parts = _elements(waves, readers, dtype).astype(exact).reshape(count, groups, side, -1)
        return parts.transpose(0, 2, 1, 3).reshape(count, side, product.depth)

    def step(waves: Waves) -> None:
        a, b = (matrix(waves, *each) for each in zip(factor_readers, types, strict=True))
        count, groups = len(a), waves.lanes // side
        # The groups take turns, each with this many adjacent rows.
        run = 1 if is_rdna3 or sums.itemsize == 8 else 4 if chip.generation == 9 else side // groups
        dealt = (a @ b.transpose(0, 2, 1)).reshape(count, -1, groups, run, side).transpose(0, 2, 4, 1, 3)
        products = dealt.reshape(count, waves.lanes, -1)
        totals = _elements(waves, initial_readers, sums)
        totals[..., ::stride] += products.astype(np.int64).astype(sums) if sums.kind == "i" else products
        words = totals.view(np.uint32)
        # They ignore EXEC.
        for each in range(result.size):
            waves.set_vector(result.first + each, words[..., each], None)

    return step


_F8_PAIRS = [f"{a}_{b}" for a in _F8 for b in _F8]
# By the factors' type: the sums' type, and the depths of the instructions with a side of 16.
_MFMA = {
    "f64": ("f64", [4]),
    "f32": ("f32", [4]),
    "f16": ("f32", [16, 32]),
    "bf16": ("f32", [8, 16, 32]),
    "i8": ("i32", [16, 32, 64]),
    **dict.fromkeys(_F8_PAIRS, ("f32", [32])),
}
_WMMA = [("f32", "f16"), ("f32", "bf16"), ("f16", "f16"), ("bf16", "bf16"), ("i32", "iu8")]

INSTRUCTIONS: dict[str, Binder] = {
    **{
        # gfx90a spells them without the underscore.
        f"v_mfma_{sums}_{side}x{side}x{depth * 16 // side}{spelling}": partial(
            _bind, _Product(sums, side, depth * 16 // side, factors)
        )
        for factors, (sums, depths) in _MFMA.items()
        for depth in depths
        for side in (16, 32)
        for spelling in (f"_{factors}", factors, f"{factors}_1k")
    },
    **{
        f"v_wmma_{sums}_16x16x16_{factors}": partial(_bind, _Product(sums, 16, 16, factors))
        for sums, factors in [*_WMMA, *(("f32", each) for each in _F8_PAIRS)]
    },
}
