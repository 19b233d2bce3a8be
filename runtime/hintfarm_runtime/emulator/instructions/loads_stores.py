"""The table of loads and stores: of global memory, buffers, scratch and LDS, and of scalars."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hintfarm_runtime.emulator.chips import Chip
from hintfarm_runtime.emulator.disassembly import Instruction
from hintfarm_runtime.emulator.instructions import addressing
from hintfarm_runtime.emulator.instructions.addressing import Access, Locate
from hintfarm_runtime.emulator.instructions.table import Binder, allow_modifiers
from hintfarm_runtime.emulator.operands import TYPES, destination, reader, word_readers, writer
from hintfarm_runtime.emulator.waves import Array, Step, Waves

# Every access has finished before the next instruction starts, so those for the caches change nothing.
_MODIFIERS = ("offset", "offen", "glc", "slc", "dlc", "sc0", "sc1", "nt", "th", "scope")


class _Data(NamedTuple):
    """What a lane moves: whole words, or one narrower element."""

    size: int
    element: str = "u32"
    # The part of the register that holds it.
    part: str = "DWORD"


def _units(storage: Array, size: int) -> Array:
    """View the bytes as overlapping units, one at each offset."""
    return np.ndarray((len(storage) - size + 1,), f"V{size}", storage, strides=(1,))


def _count(access: Access, size: int) -> int:
    return size * (access.offsets.size if access.lanes is None else int(np.count_nonzero(access.lanes)))


def _gather(waves: Waves, access: Access, size: int, element: str) -> Array:
    waves.counts.bytes_read[access.space] += _count(access, size)
    values = _units(access.storage, size)[access.offsets][..., None].view(TYPES[element])
    return values if access.lanes is None else values * access.lanes[..., None]


def _scatter(waves: Waves, access: Access, values: Array) -> None:
    size = values.shape[-1] * values.itemsize
    waves.counts.bytes_written[access.space] += _count(access, size)
    chosen = ... if access.lanes is None else access.lanes
    _units(access.storage, size)[access.offsets[chosen]] = values.view(f"V{size}")[..., 0][chosen]


def _pieces(
    waves: Waves, locate: Locate, offset: int, size: int, by_word: bool
) -> Iterator[tuple[Access, int]]:
    """Yield the access with its size. A buffer checks each word, so at its edge there is one for each."""
    whole = locate(waves, offset, size)
    if by_word and size > 4 and whole.lanes is not None and (whole.lanes != waves.enabled).any():
        yield from ((locate(waves, offset + each, 4), 4) for each in range(0, size, 4))
    else:
        yield whole, size


def _load(data: _Data, target: str, locate: Locate, offsets: Sequence[int], by_word: bool) -> Step:
    first = destination(target).first
    write = writer(target, "b32" if data.part == "DWORD" else "b16", data.part)

    def step(waves: Waves) -> None:
        pieces = [each for offset in offsets for each in _pieces(waves, locate, offset, data.size, by_word)]
        loaded = [_gather(waves, access, size, data.element) for access, size in pieces]
        if data.size < 4:
            write(waves, loaded[0][..., 0], waves.active)
            return
        words = (each[..., place] for each in loaded for place in range(each.shape[-1]))
        for place, word in enumerate(words):
            waves.set_vector(first + place, word, waves.active)

    return step


def _store(
    data: _Data, sources: Sequence[str], locate: Locate, offsets: Sequence[int], by_word: bool
) -> Step:
    readers = [
        word_readers(each, data.size // 4) or [reader(each, data.element, data.part)] for each in sources
    ]

    def step(waves: Waves) -> None:
        for offset, left in zip(offsets, readers, strict=True):
            for access, size in _pieces(waves, locate, offset, data.size, by_word):
                count = max(size // 4, 1)
                _scatter(waves, access, np.stack([read(waves) for read in left[:count]], axis=-1))
                left = left[count:]

    return step


_Address = Callable[[Sequence[str]], Locate]


def _bind_load(address: _Address, data: _Data, instruction: Instruction, _: Chip) -> Step:
    allow_modifiers(instruction, *_MODIFIERS)
    target, *rest = instruction.operands
    return _load(data, target, address(rest), [instruction.number("offset")], address is addressing.buffer)


def _bind_store(address: _Address, data: _Data, instruction: Instruction, _: Chip) -> Step:
    allow_modifiers(instruction, *_MODIFIERS)
    rest, is_buffer = list(instruction.operands), address is addressing.buffer
    source = rest.pop(0 if is_buffer else 1)
    return _store(data, [source], address(rest), [instruction.number("offset")], is_buffer)


def _bind_pair(is_load: bool, size: int, stride: int, instruction: Instruction, _: Chip) -> Step:
    """Access LDS at two offsets, which count in units of `size * stride` bytes."""
    allow_modifiers(instruction, "offset0", "offset1")
    offsets = [instruction.number(f"offset{each}") * size * stride for each in (0, 1)]
    first, *rest = instruction.operands
    if is_load:
        return _load(_Data(size), first, addressing.lds(rest), offsets, False)
    return _store(_Data(size), rest, addressing.lds([first]), offsets, False)


def _bind_scalar_load(data: _Data, instruction: Instruction, _: Chip) -> Step:
    allow_modifiers(instruction, *_MODIFIERS)
    target, base, offset = instruction.operands
    first, read_base, read_offset = destination(target).first, reader(base, "i64"), reader(offset, "i32")

    def step(waves: Waves) -> None:
        addresses = read_base(waves) + read_offset(waves) + instruction.number("offset") & -min(data.size, 4)
        # LLVM widens an aligned scalar load past the end of a buffer, where it cannot fault.
        checked = data.size if (addresses % data.size).any() else 1
        values = _gather(
            waves, addressing.in_memory(waves, addresses, None, checked), data.size, data.element
        )
        for place in range(values.shape[-1]):
            waves.set_scalar(first + place, values[..., place].astype(np.uint32))

    return step


# Each has RDNA's name and CDNA's. LDS instructions use the first on both, or put `d16` last.
_WORDS = {
    f"b{32 * count} dword{f'x{count}' * (count > 1)}": _Data(4 * count) for count in (1, 2, 3, 4, 8, 16)
}
_NARROW = {("u8", "ubyte"): 1, ("i8", "sbyte"): 1, ("u16", "ushort"): 2, ("i16", "sshort"): 2}
_LOADS = {
    **_WORDS,
    **{f"{new} {old}": _Data(size, new) for (new, old), size in _NARROW.items()},
    **{
        f"{d16}_{new} {old}_{d16} {element}_{d16}": _Data(size, element, part)
        for d16, part in (("d16", "WORD_0"), ("d16_hi", "WORD_1"))
        for new, old, element, size in (
            ("u8", "ubyte", "u8", 1),
            ("i8", "sbyte", "i8", 1),
            ("b16", "short", "u16", 2),
        )
    },
}
_STORES = {
    **_WORDS,
    "b8 byte": _Data(1, "u8"),
    "b16 short": _Data(2, "u16"),
    "d16_hi_b8 byte_d16_hi b8_d16_hi": _Data(1, "u8", "WORD_1"),
    "d16_hi_b16 short_d16_hi b16_d16_hi": _Data(2, "u16", "WORD_1"),
}
_SPACES: dict[str, _Address] = {
    "global": addressing.global_,
    "flat": addressing.global_,
    "buffer": addressing.buffer,
    "scratch": addressing.scratch,
    "ds": addressing.lds,
}

INSTRUCTIONS: dict[str, Binder] = {
    **{
        f"{space}_{verb}_{name}": partial(bind, address, data)
        for verbs, bind, table in (("load read", _bind_load, _LOADS), ("store write", _bind_store, _STORES))
        for verb in verbs.split()
        for space, address in _SPACES.items()
        for names, data in table.items()
        for name in names.split()
    },
    **{
        f"ds_{name}_b{8 * size}": partial(_bind_pair, is_load, size, stride)
        for is_load, new, old in ((True, "load", "read"), (False, "store", "write"))
        for stride, names in (
            (1, (f"{new}_2addr", f"{old}2")),
            (64, (f"{new}_2addr_stride64", f"{old}2st64")),
        )
        for name in names
        for size in (4, 8)
    },
    **{
        f"s_load_{name}": partial(_bind_scalar_load, data)
        for names, data in _LOADS.items()
        for name in names.split()
    },
}
