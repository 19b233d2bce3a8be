"""Decodes a code object's instructions with LLVM's disassembler."""

import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from hintfarm_runtime.emulator.chips import Chip
from hintfarm_runtime.emulator.errors import EmulatorError

_LINE = re.compile(r"^\t(?P<text>.*?)\s*// (?P<address>[0-9A-F]+):(?P<words>( [0-9A-F]{8})+)", re.MULTILINE)
# Commas and spaces separate words, except inside brackets.
_WORD = re.compile(r"(?:[^\s,\[(]|\[[^\]]*\]|\([^)]*\))+")
_ENCODING = re.compile(r"(_e32|_e64)?(_dpp|_sdwa)?$")
_FLAGS = {"clamp", "offen", "idxen", "lds", "gds", "glc", "slc", "dlc", "sc0", "sc1", "nt", "tfe"}
_FLAGS |= {"row_mirror", "row_half_mirror"}
_MODIFIER = re.compile(r"(\w+):(.+)")


class Instruction(NamedTuple):
    address: int
    words: tuple[int, ...]
    text: str
    # Without the suffix that names its encoding.
    opcode: str
    operands: tuple[str, ...]
    # A flag has an empty value.
    modifiers: dict[str, str]

    @property
    def end(self) -> int:
        return self.address + 4 * len(self.words)

    def number(self, modifier: str, default: int = 0) -> int:
        return int(self.modifiers[modifier], 0) if modifier in self.modifiers else default

    def numbers(self, modifier: str, default: int = 0) -> list[int]:
        """Read a list such as `op_sel:[0,1]`. An absent one has the default for every operand."""
        text = self.modifiers.get(modifier)
        return [int(each) for each in text.strip("[]").split(",")] if text else [default] * 4


def parse(text: str, address: int = 0, words: tuple[int, ...] = ()) -> Instruction:
    opcode, *rest = _WORD.findall(text)
    operands, modifiers = [], {}
    for word in rest:
        if found := _MODIFIER.fullmatch(word):
            modifiers[found[1]] = found[2]
        elif word in _FLAGS:
            modifiers[word] = ""
        else:
            operands.append(word)
    return Instruction(address, words, text, _ENCODING.sub("", opcode, 1), tuple(operands), modifiers)


def disassemble(image: bytes, chip: Chip) -> dict[int, Instruction]:
    """Return the instructions by address."""
    # Without this, the halves of RDNA's registers are misread as other registers.
    features = ["--mattr=+real-true16"] if chip.generation >= 11 else []
    done = subprocess.run(
        [objdump(), "--disassemble", "-z", *features, "-"], input=image, capture_output=True
    )
    if done.returncode:
        raise EmulatorError(f"llvm-objdump cannot read the code: {done.stderr.decode(errors='replace')}")
    instructions = (
        parse(each["text"], int(each["address"], 16), tuple(int(word, 16) for word in each["words"].split()))
        for each in _LINE.finditer(done.stdout.decode(errors="replace"))
    )
    return {each.address: each for each in instructions}


@cache
def objdump() -> str:
    """Find the disassembler beside this Python, or on the PATH."""
    folders = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    if found := shutil.which("llvm-objdump", path=folders):
        return found
    raise EmulatorError("the emulator needs llvm-objdump 22 or later, which conda-forge's llvm-tools has")
