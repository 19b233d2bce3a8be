"""Writes an unsigned remainder as `x - x / n * n`, so that IREE cannot fold it to 0.

IREE takes a sum or a product of multiples of 3 for a multiple of 3, also where it wraps. Only a power of two
divides the modulus, and so survives that. An index is left alone, as MLIR leaves its width open.

Invariant: the value is the same for every divisor but 0, which is undefined.
"""

from iree.compiler import ir
from iree.compiler.dialects import arith

from hintfarm_pipelines.iree.operations import descendants, element_of, literal


def spell_out_remainders(holder: ir.Operation) -> None:
    for operation in descendants(holder, {"arith.remui"}):
        dividend, divisor = operation.operands
        is_power_of_two = (number := literal(divisor) or 0) > 0 and number.bit_count() == 1
        if isinstance(element_of(dividend), ir.IntegerType) and not is_power_of_two:
            with ir.InsertionPoint(operation), operation.location:
                whole = arith.muli(arith.divui(dividend, divisor), divisor)
                operation.result.replace_all_uses_with(arith.subi(dividend, whole))
                operation.erase()
