"""Parses a SPIR-V module into a list of instructions, and names the specification's numbers."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from hintfarm_pipelines.binaries.errors import BinaryError

# The opcode, then the operand words.
Instruction = list[int]

EXTENSION = 10
MEMORY_MODEL = 14
ENTRY_POINT = 15
EXECUTION_MODE = 16
CAPABILITY = 17
TYPE_BOOL = 20
TYPE_INT = 21
TYPE_FLOAT = 22
TYPE_VECTOR = 23
TYPE_MATRIX = 24
TYPE_ARRAY = 28
TYPE_STRUCT = 30
TYPE_POINTER = 32
CONSTANT = 43
FUNCTION = 54
FUNCTION_END = 56
VARIABLE = 59
LOAD = 61
STORE = 62
DECORATE = 71
CONTROL_BARRIER = 224
MEMORY_BARRIER = 225
ATOMICS = frozenset((*range(227, 243), 5614, 5615, 6035))
COOPERATIVE_LOAD = 4457
COOPERATIVE_STORE = 4458
COOPERATIVE_MUL_ADD = 4459

# Storage classes.
INPUT = 1
OUTPUT = 3
WORKGROUP = 4

# Decorations.
NO_SIGNED_WRAP = 4469
NO_UNSIGNED_WRAP = 4470

_MAGIC = 0x07230203
_HEADER_WORDS = 5


@dataclass
class Module:
    version: tuple[int, int]
    generator: int
    # Every id is below it.
    bound: int
    # What stands before the first function, and the functions.
    declarations: list[Instruction]
    code: list[Instruction]

    def declared(self, opcode: int) -> list[Instruction]:
        return [each for each in self.declarations if each[0] == opcode]

    def extensions(self) -> list[str]:
        return [read_string(each, 1)[0] for each in self.declared(EXTENSION)]

    def capabilities(self) -> list[int]:
        return [each[1] for each in self.declared(CAPABILITY)]

    def to_bytes(self) -> bytes:
        words = [_MAGIC, self.version[0] << 16 | self.version[1] << 8, self.generator, self.bound, 0]
        for instruction in self.declarations + self.code:
            words.append(len(instruction) << 16 | instruction[0])
            words += instruction[1:]
        return struct.pack(f"<{len(words)}I", *words)


@contextmanager
def reading(binary: bytes) -> Iterator[Module]:
    """Parse a module. Inside the block, a missing operand or id means that the module is damaged."""
    try:
        yield _parse(binary)
    except (LookupError, ValueError, struct.error) as error:
        raise BinaryError(f"the SPIR-V module is damaged: {type(error).__name__}: {error}") from error


def read_string(instruction: Instruction, start: int) -> tuple[str, int]:
    """Return the string that starts at an index of an instruction, and the index after it."""
    data = struct.pack(f"<{len(instruction[start:])}I", *instruction[start:])
    length = data.index(0)
    return data[:length].decode(), start + length // 4 + 1


def _parse(binary: bytes) -> Module:
    words = list(struct.unpack_from(f"<{len(binary) // 4}I", binary))
    if len(binary) % 4 or len(words) < _HEADER_WORDS or words[0] != _MAGIC:
        raise BinaryError("the SPIR-V module is damaged: it is not a header and whole words")
    module = Module((words[1] >> 16 & 0xFF, words[1] >> 8 & 0xFF), words[2], words[3], [], [])
    section = module.declarations
    at, end = _HEADER_WORDS, len(words)
    while at < end:
        after = at + (words[at] >> 16)
        if not at < after <= end:
            raise BinaryError(
                f"the SPIR-V module is damaged: the instruction at word {at} has a wrong length"
            )
        instruction = words[at:after]
        instruction[0] &= 0xFFFF
        if instruction[0] == FUNCTION:
            section = module.code
        section.append(instruction)
        at = after
    if module.code[-1:] != [[FUNCTION_END]]:
        raise BinaryError("the SPIR-V module is damaged: it does not end with a whole function")
    return module
