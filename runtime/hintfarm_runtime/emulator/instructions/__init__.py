"""The tables of instructions. Each entry turns a decoded instruction into a step that runs it."""

from hintfarm_runtime.emulator.chips import Chip
from hintfarm_runtime.emulator.disassembly import Instruction
from hintfarm_runtime.emulator.errors import EmulatorError
from hintfarm_runtime.emulator.instructions import lanes, loads_stores, matrix, packed, scalar, vector
from hintfarm_runtime.emulator.instructions.table import Binder
from hintfarm_runtime.emulator.waves import Step

INSTRUCTIONS: dict[str, Binder] = {
    **scalar.INSTRUCTIONS,
    **vector.INSTRUCTIONS,
    **packed.INSTRUCTIONS,
    **lanes.INSTRUCTIONS,
    **matrix.INSTRUCTIONS,
    **loads_stores.INSTRUCTIONS,
}
_CLASSES = {
    ("v_mfma", "v_wmma"): "matrix",
    ("v_",): "vector",
    ("s_load",): "scalar_memory",
    ("ds_",): "lds",
    ("scratch_",): "scratch",
    ("global_", "buffer_", "flat_"): "global",
}


def bind(instruction: Instruction, chip: Chip) -> Step:
    if instruction.opcode not in INSTRUCTIONS:
        raise EmulatorError("the emulator does not know this instruction")
    return INSTRUCTIONS[instruction.opcode](instruction, chip)


def class_of(opcode: str) -> str:
    """Name the unit that runs an instruction which `bind` knows."""
    return next((name for prefixes, name in _CLASSES.items() if opcode.startswith(prefixes)), "scalar")
