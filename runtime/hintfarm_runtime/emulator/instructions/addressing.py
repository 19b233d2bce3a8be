"""Finds the bytes that each lane of a memory instruction touches, and checks their bounds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hintfarm_runtime.emulator.errors import EmulatorError
from hintfarm_runtime.emulator.operands import destination, reader, register, word_readers
from hintfarm_runtime.emulator.waves import Array, Waves

# The bit of a buffer descriptor's second word by which the launcher marks the one for scratch memory.
SWIZZLED = 1 << 31


class Access(NamedTuple):
    space: str
    storage: Array
    # Into the storage, for each lane. They are 0 where the lane takes no part.
    offsets: Array
    # The lanes that take part. None stands for all.
    lanes: Array | None


# Takes the waves, a further offset and the size of the access.
Locate = Callable[[Waves, int, int], Access]


def in_memory(waves: Waves, addresses: Array, lanes: Array | None, size: int) -> Access:
    waves.memory.check(addresses if lanes is None else addresses[lanes], size)
    offsets = addresses - waves.memory.base
    return Access("global", waves.memory.bytes, offsets if lanes is None else offsets * lanes, lanes)


def _in_private(waves: Waves, space: str, offsets: Array, size: int) -> Access:
    """The hardware would ignore such an access, or make it in another's memory."""
    lanes, limit = waves.active, waves.lds_bytes if space == "lds" else waves.scratch_bytes
    offsets = np.broadcast_to(offsets, waves.shape).astype(np.int64)
    if lanes is not None:
        offsets *= lanes
    if (last := int(offsets.max())) + size > limit and waves.enabled.any():
        raise EmulatorError(
            f"an access of {size} bytes at {last:,} is outside the {limit:,} bytes of {space}"
        )
    number = waves.numbers[:, None]
    if space == "lds":
        return Access(space, waves.lds, offsets + number // waves.per_group * limit, lanes)
    return Access(
        space, waves.scratch, offsets + (number * waves.lanes + np.arange(waves.lanes)) * limit, lanes
    )


def lds(operands: Sequence[str]) -> Locate:
    read = reader(operands[0], "u32")
    return lambda waves, offset, size: _in_private(waves, "lds", read(waves) + np.uint32(offset), size)


def scratch(operands: Sequence[str]) -> Locate:
    first, second = (reader(each, "u32") for each in operands)
    return lambda waves, offset, size: _in_private(
        waves, "scratch", first(waves) + second(waves) + np.uint32(offset % 2**32), size
    )


def global_(operands: Sequence[str]) -> Locate:
    """The address is in two vector registers, or is two scalar registers plus one vector register."""
    has_base = len(operands) > 1 and register(operands[1]) is not None
    own = reader(operands[0], "u32" if has_base else "i64")
    base = reader(operands[1] if has_base else "0", "i64")
    return lambda waves, offset, size: in_memory(
        waves, own(waves) + (base(waves) + offset), waves.active, size
    )


def buffer(operands: Sequence[str]) -> Locate:
    """A lane whose offset is past the descriptor's `num_records` takes no part, and so a load gives it 0."""
    own, shared = reader(operands[0], "u32"), reader(operands[2], "u32")
    low, high, records = word_readers(operands[1], destination(operands[1]).size)[:3]

    def locate(waves: Waves, offset: int, size: int) -> Access:
        flags = high(waves)
        if (flags & SWIZZLED).any():
            return _in_private(
                waves, "scratch", own(waves) + np.uint32(offset) + shared(waves) // waves.lanes, size
            )
        if (flags >> 16).any():
            raise EmulatorError("the emulator does not know buffers that have a stride")
        offsets = np.broadcast_to(own(waves) + np.uint32(offset), waves.shape).astype(np.int64)
        lanes = offsets + size <= records(waves)
        if waves.active is not None:
            lanes &= waves.active
        base = (flags.astype(np.int64) << 32 | low(waves)) + shared(waves)
        return in_memory(waves, offsets + base, None if lanes.all() else lanes, size)

    return locate
