"""Tell a Vulkan driver the hints that IREE cannot: those on anything but one 32-bit push constant.

Invariant: each `OpAssumeTrueKHR` stands where its hint stood, and says no more than the hint. It is only for
a driver that has SPV_KHR_expect_assume; another refuses the whole module.
"""

from functools import partial

from iree.compiler import ir
from iree.compiler.dialects import arith

from hintfarm_core.ranges import Interval
from hintfarm_pipelines.hints.arguments import WORD, Arguments, argument_of, is_unconditional
from hintfarm_pipelines.hints.assumptions import integer_hints
from hintfarm_pipelines.iree.operations import Index, bits, is_index, unsigned_constant


def state_facts(function: ir.Operation, operations: Index, arguments: Arguments, has_int64: bool) -> None:
    for assumption, hint in integer_hints(operations):
        assume, value = assumption.operation, assumption.operand
        argument = argument_of(value)
        if (
            argument
            and is_unconditional(assume, function)
            and arguments.values(argument.constants).within(WORD)
        ):
            continue
        # Of an index or an emulated value, SPIR-V has no integer that is sure to hold all the bits.
        whole = (
            hint.within(WORD) if is_index(value) else bits(value) == 32 or (bits(value) == 64 and has_int64)
        )
        values = hint & Interval.unsigned(bits(value))
        if whole and values:
            with ir.InsertionPoint(assume), assume.location:
                for condition in _conditions(value, values):
                    ir.Operation.create("spirv.KHR.AssumeTrue", operands=[condition])


def _conditions(value: ir.Value, values: Interval) -> list[ir.Value]:
    number = partial(unsigned_constant, value)
    conditions = []
    if values.min:
        conditions.append(arith.cmpi(arith.CmpIPredicate.uge, value, number(values.min)))
    if values.max + values.multiple < 1 << (32 if is_index(value) else bits(value)):
        conditions.append(arith.cmpi(arith.CmpIPredicate.ule, value, number(values.max)))
    if values.multiple > 1:
        conditions.append(
            arith.cmpi(arith.CmpIPredicate.eq, arith.remui(value, number(values.multiple)), number(0))
        )
    return conditions
