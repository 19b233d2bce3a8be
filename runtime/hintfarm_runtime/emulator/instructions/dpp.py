"""Models DPP, which gives a vector instruction its first operand from another lane. A row is 16 lanes."""

from collections.abc import Callable

import numpy as np

from hintfarm_runtime.emulator.disassembly import Instruction
from hintfarm_runtime.emulator.waves import Array, Waves

_NO_LANE = -1


def _in_row(lane: Array, column: Array) -> Array:
    return np.where((column >= 0) & (column < 16), lane & ~15 | column & 15, _NO_LANE)


# For each control, the lane that each lane reads, given the control's number or list of numbers.
_SOURCES: dict[str, Callable[[Array, Array], Array]] = {
    "quad_perm": lambda lane, order: lane & ~3 | order[lane & 3],
    "dpp8": lambda lane, order: lane & ~7 | order[lane & 7],
    "row_shl": lambda lane, count: _in_row(lane, lane % 16 + count),
    "row_shr": lambda lane, count: _in_row(lane, lane % 16 - count),
    "row_ror": lambda lane, count: _in_row(lane, (lane - count) % 16),
    "row_mirror": lambda lane, _: lane ^ 15,
    "row_half_mirror": lambda lane, _: lane ^ 7,
    "row_xmask": lambda lane, mask: lane ^ mask,
    "row_share": lambda lane, column: lane & ~15 | column,
    "row_newbcast": lambda lane, column: lane & ~15 | column,
    # The last lane of a row goes to the next row, or lane 31 to the upper half.
    "row_bcast": lambda lane, last: np.where(lane > last, (lane & ~last) - 1, _NO_LANE),
    "wave_shl": lambda lane, _: np.where(lane < 63, lane + 1, _NO_LANE),
    "wave_shr": lambda lane, _: lane - 1,
    "wave_rol": lambda lane, _: (lane + 1) % 64,
    "wave_ror": lambda lane, _: (lane - 1) % 64,
}
MODIFIERS = (*_SOURCES, "row_mask", "bank_mask", "bound_ctrl", "fi")


def bind(instruction: Instruction) -> Callable[[Waves, Array], tuple[Array, Array]] | None:
    """If an instruction has DPP, return a function that gives its operand and the lanes to write."""
    control = next((each for each in instruction.modifiers if each in _SOURCES), None)
    if control is None:
        return None
    lane = np.arange(64)
    sources = _SOURCES[control](
        lane, np.array(instruction.numbers(control))[: None if instruction.modifiers[control] else 1]
    )
    in_masks = (
        instruction.number("row_mask", 15) >> lane // 16
        & instruction.number("bank_mask", 15) >> lane % 16 // 4
        & 1
        == 1
    )
    # A lane whose source is missing or inactive then reads 0. Otherwise it writes nothing.
    reads_zero = bool(instruction.number("bound_ctrl")) or control == "dpp8"

    def exchange(waves: Waves, value: Array) -> tuple[Array, Array]:
        source, enabled = sources[: waves.lanes], waves.enabled
        is_valid = (source != _NO_LANE) & (enabled[:, source] | bool(instruction.number("fi")))
        taken = np.where(is_valid, np.broadcast_to(value, waves.shape)[:, source], value.dtype.type(0))
        return taken, enabled & in_masks[: waves.lanes] & (is_valid | reads_zero)

    return exchange
