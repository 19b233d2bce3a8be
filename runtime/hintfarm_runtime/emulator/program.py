"""Cuts a code object's instructions into basic blocks, and knows the instructions that end one."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hintfarm_runtime.emulator.chips import Chip
from hintfarm_runtime.emulator.disassembly import Instruction
from hintfarm_runtime.emulator.errors import EmulatorError
from hintfarm_runtime.emulator.instructions import bind, class_of
from hintfarm_runtime.emulator.operands import FIRST_ACCUMULATOR, reader, writer
from hintfarm_runtime.emulator.waves import EXEC, VCC, Array, Step, Waves

# The address of a wave that has ended.
END = 2**62

_CONDITIONS: dict[str, Callable[[Waves], Any]] = {
    "s_branch": lambda waves: np.ones(len(waves.numbers), bool),
    "s_cbranch_scc0": lambda waves: ~waves.scc[:, 0],
    "s_cbranch_scc1": lambda waves: waves.scc[:, 0],
    "s_cbranch_vccz": lambda waves: ~waves.mask(VCC).any(1),
    "s_cbranch_vccnz": lambda waves: waves.mask(VCC).any(1),
    "s_cbranch_execz": lambda waves: ~waves.mask(EXEC).any(1),
    "s_cbranch_execnz": lambda waves: waves.mask(EXEC).any(1),
}
_BARRIERS = ("s_barrier", "s_barrier_wait")
_JUMPS = ("s_setpc_b64", "s_swappc_b64")
_ENDS = (*_CONDITIONS, *_BARRIERS, *_JUMPS, "s_endpgm", "s_trap")
# These change only when things happen, what the caches hold, or whether subnormal floats are flushed. The
# emulator models none of that. It arrives at a split barrier when it waits there.
_WITHOUT_EFFECT = re.compile(
    r"(s_nop|v_nop|s_wait\w+|s_delay_alu|s_clause|s_sleep|s_setprio|s_set_inst_prefetch_distance|s_denorm_mode"
    r"|s_barrier_signal|buffer_(inv|invl2|wbl2|wbinvl1_vol|gl[01]_inv)|global_(inv|wb)|s_dcache_inv)\b"
    r"|s_sendmsg sendmsg\(MSG_DEALLOC_VGPRS\)|s_setreg\w+ hwreg\(HW_REG_MODE, 4, 2\)"
    # These choose to round to the nearest, which is the only way that it knows.
    r"|s_round_mode 0x0$|s_setreg_imm32_b32 hwreg\(HW_REG_MODE, [02], [24]\), 0$"
)
_VECTOR_REGISTER = re.compile(r"\b([va])(?:\[\d+:)?(\d+)")


class Block(NamedTuple):
    steps: list[tuple[Instruction, Step]]
    # Gives the address at which each running wave goes on.
    successor: Callable[[Waves], Array | int]
    is_barrier: bool
    by_opcode: Counter[str]
    by_class: Counter[str]


class Program:
    def __init__(self, instructions: dict[int, Instruction], chip: Chip) -> None:
        self.instructions, self._chip = instructions, chip
        self._targets = {_target(each) for each in instructions.values() if each.opcode in _CONDITIONS}
        self._blocks: dict[int, Block] = {}
        used = _VECTOR_REGISTER.findall("\n".join(each.text for each in instructions.values()))
        self.registers = 1 + max((int(n) + FIRST_ACCUMULATOR * (file == "a") for file, n in used), default=0)

    def block(self, address: int) -> Block:
        if address not in self._blocks:
            self._blocks[address] = self._read_block(address)
        return self._blocks[address]

    def _read_block(self, address: int) -> Block:
        steps, opcodes, classes = [], Counter[str](), Counter[str]()
        while True:
            if address not in self.instructions:
                raise EmulatorError(f"there is no instruction at {address:#x}")
            last = self.instructions[address]
            opcodes[last.opcode] += 1
            if last.opcode in _ENDS or _WITHOUT_EFFECT.match(last.text):
                classes["control"] += 1
            else:
                classes[class_of(last.opcode)] += 1
                try:
                    steps.append((last, bind(last, self._chip)))
                except EmulatorError as error:
                    raise located(error, last) from None
            address = last.end
            if last.opcode in _ENDS or address in self._targets:
                return Block(steps, _successor(last), last.opcode in _BARRIERS, opcodes, classes)


def located(error: EmulatorError, instruction: Instruction) -> EmulatorError:
    return EmulatorError(f"`{instruction.text}` at {instruction.address:#x}: {error}")


def _target(branch: Instruction) -> int:
    return branch.end + 4 * ((branch.words[0] & 0xFFFF ^ 0x8000) - 0x8000)


def _successor(last: Instruction) -> Callable[[Waves], Array | int]:
    if is_taken := _CONDITIONS.get(last.opcode):
        target = _target(last)
        return lambda waves: np.where(is_taken(waves), target, last.end)
    if last.opcode in _JUMPS:
        read, link = reader(last.operands[-1], "i64"), writer(("null", *last.operands)[-2], "i64")

        def jump(waves: Waves) -> Array:
            addresses = read(waves)[:, 0] - waves.code_address
            link(waves, np.array([[waves.code_address + last.end]]), None)
            return addresses

        return jump
    if last.opcode == "s_trap":
        raise located(EmulatorError("the kernel stopped itself"), last)
    return lambda waves: END if last.opcode == "s_endpgm" else last.end
