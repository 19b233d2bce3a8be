"""A kernel's scalar arguments: which push constants hold them, and what is promised of each."""

from dataclasses import dataclass, field
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_pipelines.ranges.assumptions import ASSUME, Stated, operands, stated
from hintfarm_pipelines.ranges.interval import Interval
from hintfarm_pipelines.ranges.syntax import Index, bits, is_integer, literal, producer

LOAD = "hal.interface.constant.load"
WORKLOAD = "iree_tensor_ext.dispatch.workload.ordinal"
WORD = Interval.unsigned(32)

# Ordinals, low word first: one, or two for a 64-bit value.
Constants = tuple[int, ...]


class Argument(NamedTuple):
    constants: Constants
    # The value equals the argument only while that is below 2^31.
    sign_extended: bool = False


def argument_of(value: ir.Value) -> Argument | None:
    """The argument that a value is a copy of."""
    narrowest, sign_extended = 64, False
    while (operation := producer(value)) and is_integer(value):
        narrowest = min(narrowest, bits(value))
        if operation.name == LOAD:
            return (
                Argument((operation.attributes["ordinal"].value,), sign_extended) if narrowest >= 32 else None
            )
        if operation.name == "arith.ori":
            pair = pair_of(operation)
            return Argument(pair) if pair and narrowest == 64 else None
        if operation.name in ("arith.index_cast", "arith.extsi"):
            sign_extended |= bits(operation.operands[0]) < 64
        elif operation.name not in (ASSUME, WORKLOAD, "arith.index_castui", "arith.extui"):
            return None
        value = operation.operands[value.result_number]
    return None


def pair_of(union: ir.Operation) -> Constants | None:
    """The two constants of `low | high << 32`, which is how IREE passes 64 bits."""
    for low, shifted in (list(union.operands), list(union.operands)[::-1]):
        shift = producer(shifted, "arith.shli")
        if shift and literal(shift.operands[1]) == 32:
            words = [_word(low), _word(shift.operands[0])]
            if words[0] is not None and words[1] is not None:
                return (words[0], words[1])
    return None


def _word(value: ir.Value) -> int | None:
    extension = producer(value, "arith.extui")
    argument = argument_of(extension.operands[0]) if extension and bits(extension.operands[0]) == 32 else None
    return argument.constants[0] if argument else None


class Hint(NamedTuple):
    # Empty for a value that the kernel computes, and for a hint that holds only in a branch or a loop.
    constants: Constants
    stated: Stated


@dataclass
class Arguments:
    """What a kernel's source says of its arguments. Names no operation, so it outlives the lowering."""

    # They hold for the whole launch.
    promises: dict[Constants, Stated] = field(default_factory=dict)
    # The other hints.
    local: list[Stated] = field(default_factory=list)
    # Which argument each value of the workload is.
    workload: dict[int, Argument] = field(default_factory=dict)

    def hints(self) -> list[Hint]:
        return [
            *(Hint(*each) for each in sorted(self.promises.items())),
            *(Hint((), each) for each in self.local),
        ]

    def inherit(self, earlier: "Arguments") -> None:
        """Take back the hints that passes have folded away since."""
        for constants, hint in earlier.promises.items():
            _promise(self, Argument(constants), hint)
        self.local = earlier.local

    def values(self, constants: Constants) -> Interval:
        """All that is known of an argument, with what its words and the 64-bit values around it imply."""
        values = Interval.unsigned(32 * len(constants))
        for promised, (known, _) in self.promises.items():
            if promised == constants:
                values = values & known or values
            elif constants == promised[:1]:
                values = values & known.wrapped(WORD) or values
            elif constants == promised[1:]:
                values = values & known // Interval.of(2**32) or values
        return values


def read_arguments(function: ir.Operation, operations: Index) -> Arguments:
    arguments = Arguments()
    for assume, index in operands(operations[ASSUME]):
        hint = stated(assume, index)
        if hint is None or not is_integer(assume.operands[index]):
            continue
        argument = argument_of(assume.operands[index]) if is_unconditional(assume, function) else None
        if argument is None or not _promise(arguments, argument, hint):
            arguments.local.append(hint)
    return arguments


def is_unconditional(operation: ir.Operation, function: ir.Operation) -> bool:
    """Whether every thread runs it, so that a hint there covers every use of its value."""
    return bool(operation.block == function.regions[0].blocks[0])


def _promise(arguments: Arguments, argument: Argument, hint: Stated) -> bool:
    width = 32 * len(argument.constants)
    if argument.sign_extended:
        if hint.values.max >= 2**63:
            return False
        width = 31
    earlier = arguments.promises.get(argument.constants, Stated(Interval.unsigned(width), False))
    values = hint.values & Interval.unsigned(width)
    values = values and values & earlier.values
    if values:
        arguments.promises[argument.constants] = Stated(values, hint.bounded or earlier.bounded)
    return values is not None
