"""Tell a Vulkan driver the hints that IREE cannot: those on anything but one 32-bit push constant.

Invariant: each `OpAssumeTrueKHR` stands where its hint stood, and says no more than the hint. It is only for
a driver that has SPV_KHR_expect_assume; another refuses the whole module.
"""

from iree.compiler import ir
from iree.compiler.dialects import arith

from hintfarm_pipelines.ranges.arguments import WORD, Arguments, argument_of, is_unconditional
from hintfarm_pipelines.ranges.assumptions import ASSUME, operands, stated
from hintfarm_pipelines.ranges.interval import Interval
from hintfarm_pipelines.ranges.syntax import Index, bits, is_index, is_integer


def state_facts(function: ir.Operation, operations: Index, arguments: Arguments, has_int64: bool) -> None:
    for assume, index in operands(operations[ASSUME]):
        value, hint = assume.operands[index], stated(assume, index)
        if hint is None or not is_integer(value):
            continue
        argument = argument_of(value)
        if (
            argument
            and is_unconditional(assume, function)
            and arguments.values(argument.constants).within(WORD)
        ):
            continue
        # Of an index or an emulated value, SPIR-V has no integer that is sure to hold all the bits.
        whole = (
            hint.values.within(WORD)
            if is_index(value)
            else bits(value) == 32 or (bits(value) == 64 and has_int64)
        )
        values = hint.values & Interval.unsigned(bits(value))
        if whole and values:
            with ir.InsertionPoint(assume), assume.location:
                for condition in _conditions(value, values):
                    ir.Operation.create("spirv.KHR.AssumeTrue", operands=[condition])


def _conditions(value: ir.Value, values: Interval) -> list[ir.Value]:
    def number(unsigned: int) -> ir.Value:
        half = 1 << bits(value) - 1
        return arith.constant(value.type, (unsigned + half) % (2 * half) - half)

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
