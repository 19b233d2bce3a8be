"""Finds which push constants hold a kernel's scalar arguments, and what is promised of each."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_core.ranges import UNBOUNDED, Interval
from hintfarm_pipelines.hints.assumptions import ASSUME, integer_hints
from hintfarm_pipelines.iree.executable import LOAD, WORKLOAD
from hintfarm_pipelines.iree.operations import Index, bits, is_integer, literal, producer

WORD = Interval.unsigned(32)

# Ordinals, low word first: one, or two for a 64-bit value.
Constants = tuple[int, ...]


_SIGN = 2**31
_SIGN_EXTENDING = ("arith.index_cast", "arith.extsi")
_COPYING = (*_SIGN_EXTENDING, ASSUME, WORKLOAD, "arith.index_castui", "arith.extui", "arith.trunci")


class Argument(NamedTuple):
    constants: Constants
    # The high bits that sign extension sets in the value when the word's top bit is set.
    sign_bits: int = 0

    @property
    def sign_extended(self) -> bool:
        """Whether the value equals the argument only while that is below 2^31."""
        return self.sign_bits != 0


def argument_of(value: ir.Value) -> Argument | None:
    """Return the argument that a value is a copy of, through casts that lose none of its bits."""
    casts: list[tuple[str, int, int]] = []
    while is_integer(value) and (operation := producer(value, *_COPYING)):
        source = operation.operands[value.result_number]
        casts.append((operation.name, bits(source), bits(value)))
        value = source
    if not is_integer(value):
        return None
    narrowest = min([bits(value), *(width for _, _, width in casts)])
    if union := producer(value, "arith.ori"):
        pair = pair_of(union)
        return Argument(pair) if pair and {bits(value), *(width for _, _, width in casts)} == {64} else None
    load = producer(value, LOAD)
    if load is None or narrowest < 32:
        return None
    # Every word with its top bit set gains the same bits, so one of them is followed through the casts.
    image = _SIGN
    for name, before, after in reversed(casts):
        negative = name in _SIGN_EXTENDING and image >> before - 1
        image = (image - (negative << before)) % (1 << after)
    return Argument((load.attributes["ordinal"].value,), image - _SIGN)


def pair_of(union: ir.Operation) -> Constants | None:
    """Return the two constants of `low | high << 32`, which is how IREE passes 64 bits."""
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


@dataclass
class Arguments:
    """Holds what a kernel's source says of its arguments. It names no operation, so it outlives lowering."""

    # They hold for the whole launch.
    promises: dict[Constants, Interval] = field(default_factory=dict)
    # The hints on computed values, and those that hold only in a branch or a loop.
    local: list[Interval] = field(default_factory=list)
    # Which argument each value of the workload is.
    workload: dict[int, Argument] = field(default_factory=dict)

    def hints(self) -> list[tuple[Constants, Interval]]:
        """List each hint with its push constants. A local hint has none."""
        return [*sorted(self.promises.items()), *(((), each) for each in self.local)]

    def inherit(self, earlier: "Arguments") -> None:
        """Take back the hints that passes have folded away since."""
        for constants, hint in earlier.promises.items():
            _promise(self, Argument(constants), hint)
        self.local = earlier.local

    def values(self, constants: Constants) -> Interval:
        """Return all that is known of an argument, with what the 64-bit values that it is a word of imply."""
        values = Interval.unsigned(32 * len(constants))
        for promised, known in self.promises.items():
            if promised == constants:
                values = values & known or values
            elif constants == promised[:1]:
                values = values & known.wrapped(WORD) or values
            elif constants == promised[1:]:
                values = values & known // Interval.of(2**32) or values
        return values


def read_arguments(function: ir.Operation, operations: Index) -> Arguments:
    arguments = Arguments()
    for assumption, hint in integer_hints(operations):
        argument = (
            argument_of(assumption.operand) if is_unconditional(assumption.operation, function) else None
        )
        if argument is None or not _promise(arguments, argument, hint):
            arguments.local.append(hint)
    return arguments


def is_unconditional(operation: ir.Operation, function: ir.Operation) -> bool:
    """Say whether every thread runs an operation, so that a hint there covers every use of its value."""
    return bool(operation.block == function.regions[0].blocks[0])


def _promise(arguments: Arguments, argument: Argument, hint: Interval) -> bool:
    width = 32 * len(argument.constants)
    if argument.sign_extended:
        # A hint that allows a negative word says nothing of the word's unsigned range.
        if not hint.bounded or hint.max >= _SIGN + argument.sign_bits:
            return False
        width = 31
    earlier = arguments.promises.get(argument.constants, Interval())
    values = hint.intersect(earlier) & Interval.unsigned(width)
    if values:
        bounded = hint.bounded or earlier.bounded
        arguments.promises[argument.constants] = values if bounded else replace(values, max=UNBOUNDED)
    return values is not None
