"""Runs the instructions that move values between the lanes of a wave."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hintfarm_runtime.emulator.chips import Chip
from hintfarm_runtime.emulator.disassembly import Instruction
from hintfarm_runtime.emulator.errors import EmulatorError
from hintfarm_runtime.emulator.instructions.table import Binder
from hintfarm_runtime.emulator.operands import reader, writer
from hintfarm_runtime.emulator.waves import Array, Step, Waves

# Takes the instruction, the waves and the operands. Gives the result, and the lanes to write it in.
_Move = Callable[..., tuple[Array, Array | None]]


def _bind(move: _Move, instruction: Instruction, _: Chip) -> Step:
    target, *sources = instruction.operands
    readers, write = [reader(each, "b32") for each in sources], writer(target, "b32")
    return lambda waves: write(waves, *move(instruction, waves, *(read(waves) for read in readers)))


def _from(waves: Waves, value: Array, lanes: Array) -> Array:
    return np.take_along_axis(
        np.broadcast_to(value, waves.shape), lanes.astype(np.intp) % waves.lanes, axis=1
    )


def _from_active(waves: Waves, value: Array, lanes: Array) -> tuple[Array, Array | None]:
    """An inactive lane gives 0."""
    return _from(waves, value if waves.active is None else value * waves.active, lanes), waves.active


def _lane(waves: Waves) -> Array:
    return np.arange(waves.lanes, dtype=np.uint32)[None]


def _swizzle(instruction: Instruction, waves: Waves, value: Array) -> tuple[Array, Array | None]:
    pattern, lane = instruction.words[0] & 0xFFFF, _lane(waves)
    if pattern >= 0xC000:
        raise EmulatorError("the emulator does not know this kind of swizzle")
    if pattern & 0x8000:
        return _from_active(waves, value, lane & 60 | pattern >> 2 * (lane & 3) & 3)
    kept, added, flipped = (pattern >> shift & 31 for shift in (0, 5, 10))
    return _from_active(waves, value, (lane & (kept | 32) | added) ^ flipped)


def _permute_rows(
    other_row: int, instruction: Instruction, waves: Waves, value: Array, low: Array, high: Array
) -> tuple[Array, Array | None]:
    """`op_sel` says whether inactive lanes can be read, and whether they give 0 or leave the result alone."""
    lane, enabled = _lane(waves), waves.enabled
    source = lane & 48 ^ other_row | np.where(lane & 8, high, low) >> 4 * (lane & 7) & 15
    reads_inactive, gives_zero = map(bool, instruction.numbers("op_sel")[:2])
    is_valid = _from(waves, enabled, source) | reads_inactive
    return _from(waves, value, source) * is_valid, enabled & (is_valid | gives_zero)


def _count_below(
    half: int, _: Instruction, waves: Waves, mask: Array, base: Array
) -> tuple[Array, Array | None]:
    below = ((np.uint64(1) << _lane(waves)) - 1 >> 32 * half).astype(np.uint32)
    return np.bitwise_count(mask & below) + base, waves.active


def _swap_rows(size: int, instruction: Instruction, _: Chip) -> Step:
    """Exchange the odd runs of `size` lanes of one register with the even runs of another."""
    readers = [reader(each, "b32") for each in instruction.operands]
    writers = [writer(each, "b32") for each in instruction.operands]

    def step(waves: Waves) -> None:
        lane, enabled = _lane(waves), waves.enabled
        first, second = (_from(waves, read(waves), lane ^ size) for read in readers)
        writers[0](waves, second, enabled & (lane & size != 0))
        writers[1](waves, first, enabled & (lane & size == 0))

    return step


_MOVES: dict[str, _Move] = {
    "v_readlane_b32": lambda _, waves, value, lane: (_from(waves, value, lane), None),
    "v_readfirstlane_b32": lambda _, waves, value: (
        _from(waves, value, waves.enabled.argmax(1)[:, None]),
        None,
    ),
    "v_writelane_b32": lambda _, waves, value, lane: (value, _lane(waves) == lane % waves.lanes),
    "v_permlane16_b32": partial(_permute_rows, 0),
    "v_permlanex16_b32": partial(_permute_rows, 16),
    "v_permlane64_b32": lambda _, waves, value: (_from(waves, value, _lane(waves) ^ 32), waves.active),
    "v_mbcnt_lo_u32_b32": partial(_count_below, 0),
    "v_mbcnt_hi_u32_b32": partial(_count_below, 1),
    "ds_swizzle_b32": _swizzle,
    "ds_bpermute_b32": lambda instruction, waves, address, value: _from_active(
        waves, value, address + instruction.number("offset") >> 2
    ),
}
INSTRUCTIONS: dict[str, Binder] = {
    **{name: partial(_bind, move) for name, move in _MOVES.items()},
    **{f"v_permlane{size}_swap_b32": partial(_swap_rows, size) for size in (16, 32)},
}
