"""Turns IR that computes an index into an Expression of the workload or the push constants."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_core.v1.kernel_report_pb2 import Expression
from hintfarm_pipelines.hints.assumptions import ASSUME
from hintfarm_pipelines.iree.operations import literal, producer

# Protobuf refuses messages that nest 100 deep, and a value that is used twice is written out twice.
_MAX_DEPTH = 48
_MAX_NODES = 1000

_ARITH = {
    "arith.addi": "add",
    "arith.subi": "sub",
    "arith.muli": "mul",
    "arith.divui": "floordiv",
    "arith.floordivsi": "floordiv",
    "arith.ceildivui": "ceildiv",
    "arith.ceildivsi": "ceildiv",
    "arith.remui": "mod",
    "arith.minui": "min",
    "arith.minsi": "min",
    "arith.maxui": "max",
    "arith.maxsi": "max",
}
_AFFINE = {
    ir.AffineAddExpr: "add",
    ir.AffineMulExpr: "mul",
    ir.AffineFloorDivExpr: "floordiv",
    ir.AffineCeilDivExpr: "ceildiv",
    ir.AffineModExpr: "mod",
}
_CASTS = ("arith.index_castui", "arith.index_cast", "arith.extui", "arith.extsi", "arith.trunci")


class NotExpressibleError(Exception):
    """A value is not plain arithmetic. The message says what it rests on."""


class Node(NamedTuple):
    """An Expression while it is being built, with its size."""

    op: str
    value: int = 0
    operands: tuple["Node", ...] = ()
    nodes: int = 1
    depth: int = 1

    def message(self) -> Expression:
        return Expression(op=self.op, value=self.value, operands=[each.message() for each in self.operands])

    def may_be_negative(self) -> bool:
        return self.op == "sub" or self.value < 0 or any(each.may_be_negative() for each in self.operands)


def node_of_constants(ordinals: Sequence[int]) -> Node:
    """Express the value in one push constant, or in a low and a high one."""
    low, *high = (Node("constant", each) for each in ordinals)
    return _apply("add", low, _apply("mul", high[0], Node("literal", 1 << 32))) if high else low


def node_of(value: ir.Value, workload: Sequence[ir.Value], depth: int = 0) -> Node:
    """Follow a value back to literals and the values of `workload`."""
    if depth > _MAX_DEPTH:
        raise NotExpressibleError("a calculation that is too long")
    if (number := literal(value)) is not None:
        return Node("literal", number)
    operation = producer(value)
    if operation is None:
        if value not in workload:
            raise NotExpressibleError("a value that is not part of the workload")
        return Node("workload", workload.index(value))
    if operation.name == ASSUME:
        return node_of(operation.operands[value.result_number], workload, depth + 1)
    if operation.name not in _ARITH and operation.name not in _CASTS and operation.name not in _SPECIAL:
        raise NotExpressibleError(f"`{operation.name}`")
    operands = [node_of(each, workload, depth + 1) for each in operation.operands]
    if operation.name in _ARITH:
        return _apply(_ARITH[operation.name], *operands)
    return (
        _cast(operation, operands[0])
        if operation.name in _CASTS
        else _SPECIAL[operation.name](operation, operands)
    )


def _apply(op: str, left: Node, right: Node) -> Node:
    node = Node(op, 0, (left, right), left.nodes + right.nodes + 1, max(left.depth, right.depth) + 1)
    if node.nodes > _MAX_NODES or node.depth > _MAX_DEPTH:
        raise NotExpressibleError("a calculation that is too long")
    return node


def _cast(operation: ir.Operation, operand: Node) -> Node:
    """Skip a cast. A size fits its type and is not negative, so only one to under 32 bits changes it."""
    result = operation.result.type
    if isinstance(result, ir.IntegerType) and result.width < 32:
        raise NotExpressibleError(f"a cast to {result}")
    return operand


def _affine(operation: ir.Operation, operands: list[Node]) -> Node:
    affine_map = operation.attributes["map"].value

    def convert(expression: ir.AffineExpr) -> Node:
        if isinstance(expression, ir.AffineConstantExpr):
            return Node("literal", expression.value)
        if isinstance(expression, ir.AffineDimExpr):
            return operands[int(expression.position)]
        if isinstance(expression, ir.AffineSymbolExpr):
            return operands[int(affine_map.n_dims + expression.position)]
        return _apply(_AFFINE[type(expression)], convert(expression.lhs), convert(expression.rhs))

    # affine.apply has one result; affine.min and affine.max are named as the Expression's operators are.
    op = operation.name.removeprefix("affine.")
    return reduce(lambda left, right: _apply(op, left, right), map(convert, affine_map.results))


def _shift(operation: ir.Operation, operands: list[Node]) -> Node:
    shifted, distance = operands
    if distance.op != "literal" or not 0 <= distance.value < 63:
        raise NotExpressibleError("a shift by a variable distance")
    op = "mul" if operation.name == "arith.shli" else "floordiv"
    return _apply(op, shifted, Node("literal", 1 << distance.value))


def _divide_toward_zero(operation: ir.Operation, operands: list[Node]) -> Node:
    number, divisor = operands
    if divisor.may_be_negative():
        raise NotExpressibleError("a signed division by a number that may be negative")
    quotient = _apply("floordiv", number, divisor)
    if number.may_be_negative():
        # Of the two roundings, the one that is nearer to zero.
        quotient = _apply("max", quotient, _apply("min", _apply("ceildiv", number, divisor), Node("literal")))
    if operation.name == "arith.divsi":
        return quotient
    return _apply("sub", number, _apply("mul", quotient, divisor))


_SPECIAL = {
    "affine.apply": _affine,
    "affine.min": _affine,
    "affine.max": _affine,
    "arith.shli": _shift,
    "arith.shrui": _shift,
    "arith.shrsi": _shift,
    "arith.divsi": _divide_toward_zero,
    "arith.remsi": _divide_toward_zero,
}
