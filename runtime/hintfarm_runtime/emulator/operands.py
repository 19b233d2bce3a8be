"""Turns an operand's text into a function that reads or writes it, as a value of one of the ISA's types."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from hintfarm_runtime.emulator.errors import EmulatorError
from hintfarm_runtime.emulator.waves import EXEC, M0, NULL, TTMP, VCC, Array, Waves, unpack_mask

Read = Callable[[Waves], Array]
# The last argument says which lanes of a vector register to write. None stands for all.
Write = Callable[[Waves, Array, Array | None], None]

TYPES: dict[str, np.dtype[Any]] = {
    **{
        f"{kind}{bits}": np.dtype(f"{code}{bits // 8}")
        for kind, code in ("bu", "uu", "ii")
        for bits in (8, 16, 32, 64)
    },
    **{f"f{bits}": np.dtype(f"f{bits // 8}") for bits in (16, 32, 64)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
}
# The pseudo-type of scalar registers that have a bit for each lane.
MASK = "mask"
# Accumulation registers are kept after the vector registers.
FIRST_ACCUMULATOR = 256

_NAMED = {
    "vcc": VCC,
    "vcc_lo": VCC,
    "vcc_hi": VCC + 1,
    "exec": EXEC,
    "exec_lo": EXEC,
    "exec_hi": EXEC + 1,
    "m0": M0,
    "flat_scratch_lo": 102,
    "flat_scratch_hi": 103,
}
_FILES = {"v": 0, "a": FIRST_ACCUMULATOR, "s": 0, "ttmp": TTMP}
_REGISTER = re.compile(r"(?P<file>v|a|s|ttmp)\[?(?P<first>\d+)(:(?P<last>\d+)\])?(?P<half>\.[lh])?")
_WRAPPED = re.compile(r"(?P<name>neg|abs|sext|lit)\((?P<inner>.*)\)|(?P<bar>\|)(?P<between>.*)\|")
# For each choice of SDWA, the first bit and the number of bits.
PARTS = {"DWORD": (0, 32), "WORD_0": (0, 16), "WORD_1": (16, 16)} | {
    f"BYTE_{n}": (8 * n, 8) for n in range(4)
}


class Register(NamedTuple):
    is_vector: bool
    first: int
    size: int = 1
    # It names the upper 16 bits.
    is_high: bool = False


def register(text: str) -> Register | None:
    if text in _NAMED:
        return Register(False, _NAMED[text])
    if not (found := _REGISTER.fullmatch(text)):
        return None
    first, last = int(found["first"]), int(found["last"] or found["first"])
    return Register(
        found["file"] in "va", _FILES[found["file"]] + first, last - first + 1, found["half"] == ".h"
    )


def destination(text: str) -> Register:
    if found := register(text) or (text == "null" and Register(False, NULL)):
        return found
    raise EmulatorError(f"the emulator cannot write to {text}")


def reader(text: str, kind: str, part: str = "DWORD") -> Read:
    """Read an operand with its modifiers. `part` selects some of a register's bits, as SDWA does."""
    if text.startswith("-") and not text[1].isdigit():
        text = f"neg({text[1:]})"
    found = _WRAPPED.fullmatch(text)
    if not found:
        return _plain(text, kind, part, is_signed=False)
    name, inner = ("abs", found["between"]) if found["bar"] else (found["name"], found["inner"])
    if name in ("sext", "lit"):
        return _plain(inner, kind, part, is_signed=name == "sext")
    read, dtype = reader(inner, kind, part), TYPES[kind]
    bits = np.dtype(f"u{dtype.itemsize}")
    sign = bits.type(1 << 8 * dtype.itemsize - 1)
    if name == "neg":
        return lambda waves: (read(waves).view(bits) ^ sign).view(dtype)
    return lambda waves: (read(waves).view(bits) & ~sign).view(dtype)


def word_readers(text: str, count: int, kind: str = "b32") -> list[Read]:
    """Read each register of a range. A constant stands for every one."""
    if found := register(text):
        return [_word(found, each) for each in range(count)]
    read = reader(text, kind)
    return [lambda waves: read(waves).view(np.uint32)] * count


def writer(text: str, kind: str, part: str = "DWORD", rest: str = "UNUSED_PRESERVE") -> Write:
    """Write a value. One of less than 32 bits goes to `part`, and `rest` says what the other bits get."""
    target = destination(text)
    if text == "null":
        return lambda waves, value, where: None
    if kind == MASK:
        return lambda waves, bits, where: waves.set_mask(
            target.first, bits if where is None else bits & where
        )
    dtype = TYPES[kind]
    unsigned = np.dtype(f"u{dtype.itemsize}")
    shift, width = PARTS["WORD_1" if target.is_high else part]
    width = min(width, 8 * dtype.itemsize)
    field = np.uint32((1 << width) - 1 << shift)
    old = _word(target, 0)

    def put(waves: Waves, number: int, words: Array, where: Array | None) -> None:
        if target.is_vector:
            waves.set_vector(target.first + number, words, where)
        else:
            waves.set_scalar(target.first + number, words)

    def write(waves: Waves, value: Array, where: Array | None) -> None:
        bits = value.astype(dtype, copy=False).view(unsigned)
        if dtype.itemsize == 8:
            put(waves, 0, bits.astype(np.uint32), where)
            put(waves, 1, (bits >> 32).astype(np.uint32), where)
            return
        if width < 32:
            bits = bits.astype(np.uint32) << shift & field
            if rest == "UNUSED_PRESERVE":
                bits = bits | old(waves) & ~field
            elif rest == "UNUSED_SEXT":
                spare = 32 - shift - width
                bits = ((bits << spare).view(np.int32) >> spare).view(np.uint32)
        put(waves, 0, bits, where)

    return write


def _always(value: Array) -> Read:
    return lambda waves: value


def _word(source: Register, number: int) -> Read:
    place = source.first + number
    return (lambda waves: waves.vector(place)) if source.is_vector else (lambda waves: waves.scalar(place))


def _plain(text: str, kind: str, part: str, is_signed: bool) -> Read:
    source = register(text)
    if kind == MASK:
        if source:
            return lambda waves: waves.mask(source.first)
        bits = unpack_mask(_constant(text, "b64"))
        return lambda waves: bits[:, : waves.lanes]
    dtype = TYPES[kind]
    if text == "src_scc":
        return lambda waves: waves.scc.astype(dtype)
    if dtype.itemsize == 8:
        if source is None:
            return _always(_constant(text, kind).view(dtype))
        low, high = _word(source, 0), _word(source, 1)
        return lambda waves: (high(waves).astype(np.uint64) << 32 | low(waves)).view(dtype)
    word = _word(source, 0) if source else _always(_constant(text, kind).astype(np.uint32))
    shift, width = PARTS["WORD_1" if source and source.is_high else part]
    if width == 32 == 8 * dtype.itemsize:
        return lambda waves: word(waves).view(dtype)
    field, unsigned = TYPES[f"{'i' if is_signed else 'u'}{width}"], np.dtype(f"u{dtype.itemsize}")
    return lambda waves: (word(waves) >> shift).astype(field).astype(unsigned).view(dtype)


def _constant(text: str, kind: str) -> Array:
    """Return the 64 bits that a constant stands for in an operand of some type."""
    size = TYPES[kind].itemsize
    if text in ("null", "off"):
        return np.zeros((1, 1), np.uint64)
    if re.fullmatch(r"-?\d+\.\d+", text):
        # An integer operand gets the bits of the float of its size, or of an f32 if it is narrower.
        as_float = TYPES[kind] if kind in ("f16", "bf16") else np.dtype(f"f{max(size, 4)}")
        number = 1 / math.tau if text.startswith("0.159") else float(text)
        return np.full((1, 1), number, as_float).view(f"u{as_float.itemsize}").astype(np.uint64)
    if not re.fullmatch(r"-?(0x[0-9a-f]+|\d+)", text):
        raise EmulatorError(f"the emulator does not know the operand {text}")
    bits = int(text, 0)
    if text.startswith("0x") and bits < 2**32:
        # A literal has 32 bits: the upper ones of an f64, and otherwise the lower.
        bits = bits << 32 if kind == "f64" else bits - (bits >> 31 << 32) if kind == "i64" else bits
    return np.full((1, 1), bits % 2**64, np.uint64)
