"""Defines the rows of the instruction tables."""

from collections.abc import Callable
from typing import Any, NamedTuple

from hintfarm_runtime.emulator.chips import Chip
from hintfarm_runtime.emulator.disassembly import Instruction
from hintfarm_runtime.emulator.errors import EmulatorError
from hintfarm_runtime.emulator.waves import Step

Binder = Callable[[Instruction, Chip], Step]


class Operation(NamedTuple):
    """A function of NumPy arrays, with the ISA's types of its results and operands."""

    function: Callable[..., Any]
    results: tuple[str, ...]
    # The last stands for any further ones.
    operands: tuple[str, ...]

    def operand(self, place: int) -> str:
        return self.operands[min(place, len(self.operands) - 1)]


def rows(
    names: str, types: str, function: Callable[..., Any], signature: str = "{} = {}"
) -> dict[str, Operation]:
    """Make a row for each name and type. `{}` stands for the type, in the names and in the signature."""
    table: dict[str, Operation] = {}
    for type_ in types.split():
        results, operands = (tuple(each.split()) for each in signature.replace("{}", type_).split("="))
        table |= {name.format(type_): Operation(function, results, operands) for name in names.split()}
    return table


def allow_modifiers(instruction: Instruction, *known: str) -> None:
    """Refuse a modifier that the emulator would otherwise ignore."""
    if unknown := instruction.modifiers.keys() - set(known):
        raise EmulatorError(f"the emulator does not know the modifier {min(unknown)} here")
