"""Count AMD machine instructions by class, from their encodings.

An instruction's leading bits give its format, and the format gives its class and its length; a few operand
codes and opcodes add words. Asking IREE for assembly instead would run LLVM's backend a second time.
"""

import struct
from collections import Counter

from hintfarm_core.v1.kernel_report_pb2 import InstructionMix
from hintfarm_pipelines.binaries.amd_chips import Generation
from hintfarm_pipelines.binaries.errors import BinaryError

# A class, and a length in 32-bit words.
_Decoded = tuple[str, int]

_LITERAL = 255
_LITERAL64 = 254
_S_NOP = 0xBF800000
_ALIGNMENT_WORDS = 8

# Formats of one length, by their first six bits.
_GFX9_FORMATS = {
    0b110000: ("scalar_memory", 2),
    0b110110: ("lds", 2),
    0b110111: ("memory", 2),
    0b111000: ("memory", 2),
    0b111010: ("memory", 2),
    0b111100: ("memory", 2),
}
_GFX11_FORMATS = {
    0b111101: ("scalar_memory", 2),
    0b110110: ("lds", 2),
    0b110111: ("memory", 2),
    0b111000: ("memory", 2),
    0b111010: ("memory", 2),
}
_GFX12_FORMATS = {
    0b111101: ("scalar_memory", 2),
    0b110110: ("lds", 2),
    0b110001: ("memory", 3),
    0b110100: ("memory", 3),
    0b111001: ("memory", 3),
    0b111011: ("memory", 3),
}


class _Encodings:
    """The formats that all generations share. Subclasses give the opcodes and the long vector formats."""

    fixed: dict[int, _Decoded]
    # The words that an operand code adds: a literal, or the controls of DPP and SDWA.
    scalar_operands: dict[int, int]
    vector_operands: dict[int, int]
    # The words of a constant that an opcode always carries.
    sop2_constants: dict[int, int]
    vop2_constants: dict[int, int]
    setreg_imm32: int
    sopp_branches: frozenset[int]
    sop1_branches: frozenset[int]

    def decode(self, word: int, following: int) -> _Decoded:
        if word >> 31 == 0:
            return "vector", 1 + (
                self.vop2_constants.get(word >> 25) or self.vector_operands.get(word & 0x1FF, 0)
            )
        if word >> 30 == 0b10:
            return self._scalar(word)
        return self.fixed.get(word >> 26) or self._long_vector(word, following)

    def _scalar(self, word: int) -> _Decoded:
        prefix = word >> 23 & 0x7F
        if prefix == 0x7F:  # SOPP
            return "branch" if word >> 16 & 0x7F in self.sopp_branches else "control", 1
        literal = self.scalar_operands.get(word & 0xFF, 0)
        if prefix == 0x7D:  # SOP1
            return "branch" if word >> 8 & 0xFF in self.sop1_branches else "scalar", 1 + literal
        if 0x60 <= prefix < 0x7D:  # SOPK
            return "scalar", 1 + (prefix & 0x1F == self.setreg_imm32)
        second = self.scalar_operands.get(word >> 8 & 0xFF, 0)
        return "scalar", 1 + (self.sop2_constants.get(prefix) or literal or second)

    def _long_vector(self, word: int, following: int) -> _Decoded:
        raise NotImplementedError


class _Cdna(_Encodings):
    def __init__(self) -> None:
        self.fixed = _GFX9_FORMATS
        self.scalar_operands = {_LITERAL: 1}
        self.vector_operands = dict.fromkeys((_LITERAL, 249, 250), 1)
        self.sop2_constants = {}
        self.vop2_constants = dict.fromkeys((0x17, 0x18, 0x24, 0x25), 1)
        self.setreg_imm32 = 20
        self.sopp_branches = frozenset((2, *range(4, 10), *range(23, 27)))
        self.sop1_branches = frozenset((29, 30))

    def _long_vector(self, word: int, following: int) -> _Decoded:
        if word >> 23 != 0b110100111:  # Not VOP3P.
            return "vector" if word >> 26 == 0b110100 else "other", 2
        opcode = word >> 16 & 0x7F
        if opcode == 0x2C:  # The scales of an MFMA, and the MFMA behind them.
            return "matrix", 4
        moves_accumulator = opcode in (0x58, 0x59)
        return "matrix" if opcode in (0x2D, 0x2E) or (
            opcode > 0x33 and not moves_accumulator
        ) else "vector", 2


class _Rdna(_Encodings):
    def __init__(self, generation: Generation) -> None:
        self.gfx1250 = generation == Generation.GFX1250
        self.fixed = _GFX11_FORMATS if generation == Generation.GFX11 else _GFX12_FORMATS
        self.scalar_operands = {_LITERAL: 1, _LITERAL64: 2} if self.gfx1250 else {_LITERAL: 1}
        self.vector_operands = dict.fromkeys((233, 234, 250), 1) | self.scalar_operands
        self.sop2_constants = {0x45: 1, 0x46: 1}
        self.vop2_constants = dict.fromkeys((0x2C, 0x2D, 0x37, 0x38), 1)
        if self.gfx1250:
            self.vop2_constants |= {0x23: 2, 0x24: 2}
        self.setreg_imm32 = 19
        self.sopp_branches = frozenset(range(0x20, 0x2B))
        self.sop1_branches = frozenset((0x48, 0x49, 0x4B))

    def _long_vector(self, word: int, following: int) -> _Decoded:
        if word >> 26 == 0b110010:  # VOPD: two operations in one instruction.
            literal = _LITERAL in (word & 0x1FF, following & 0x1FF)
            return "vector", 2 + (literal or word >> 22 & 0xF in (1, 2) or word >> 17 & 0x1F in (1, 2))
        if word >> 24 == 0xCF:  # VOPD3
            return "vector", 3
        kind = "vector"
        if word >> 24 == 0xCC:  # VOP3P
            opcode = word >> 16 & 0xFF
            if self.gfx1250 and opcode in (0x35, 0x3A):  # The scales of a WMMA, and the WMMA behind them.
                return "matrix", 4
            if opcode >= 0x40 or (self.gfx1250 and opcode == 0x33):
                kind = "matrix"
        elif word >> 26 != 0b110101:  # Not VOP3.
            return "other", 2
        literal = _LITERAL in (following >> 9 & 0x1FF, following >> 18 & 0x1FF)
        return kind, 2 + (literal or following & 0x1FF in self.vector_operands)


_ENCODINGS = {each: _Cdna() if each == Generation.GFX9 else _Rdna(each) for each in Generation}


def instruction_mix(code: bytes, generation: Generation) -> InstructionMix:
    """Count one function's instructions."""
    end = len(code) // 4
    words = (*struct.unpack_from(f"<{end}I", code), 0)
    decode = _ENCODINGS[generation].decode
    kinds = []
    at = 0
    while at < end:
        if words[at] == _S_NOP == words[at + 1]:
            # Several of these up to a boundary are padding, before a loop or after a kernel's preload stub.
            after = next(index for index in range(at, end + 1) if words[index] != _S_NOP)
            kinds += ["control"] * (after - at) if after % _ALIGNMENT_WORDS else []
            at = after
            continue
        kind, length = decode(words[at], words[at + 1])
        kinds.append(kind)
        at += length
    if at * 4 != len(code):
        raise BinaryError("the code object is damaged: a kernel ends inside an instruction")
    classes = Counter(kinds)
    return InstructionMix(
        total=len(kinds), matrix=classes["matrix"], branches=classes["branch"], classes=classes
    )
