"""Spells out `math.ipowi`, which IREE cannot lower to ROCDL."""

from iree.compiler import ir
from iree.compiler.dialects import arith

from hintfarm_pipelines.iree.operations import constant_like, descendants, element_of

_P = arith.CmpIPredicate


def spell_out_powers(function: ir.Operation) -> None:
    for operation in descendants(function, {"math.ipowi"}):
        with ir.InsertionPoint(operation), operation.location:
            operation.result.replace_all_uses_with(_power(*operation.operands))
            operation.erase()


def _power(base: ir.Value, exponent: ir.Value) -> ir.Value:
    zero, one = constant_like(base, 0), constant_like(base, 1)
    result, square, rest = one, base, exponent
    for _ in range(element_of(base).width):
        result = arith.select(
            arith.cmpi(_P.ne, arith.andi(rest, one), zero), arith.muli(result, square), result
        )
        square, rest = arith.muli(square, square), arith.shrui(rest, one)
    # A negative power of anything but 1 and -1 is a fraction, which rounds to 0.
    is_unit = arith.ori(arith.cmpi(_P.eq, base, one), arith.cmpi(_P.eq, base, constant_like(base, -1)))
    return arith.select(arith.ori(is_unit, arith.cmpi(_P.sge, exponent, zero)), result, zero)
