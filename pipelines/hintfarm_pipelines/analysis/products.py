"""Recognises a linalg operation that sums the products of two operands: a matmul or a convolution."""

from collections.abc import Sequence
from typing import NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import linalg

from hintfarm_pipelines.iree.operations import is_index, producer, terminator

_MULTIPLY_OF_ADD = {"arith.addf": "arith.mulf", "arith.addi": "arith.muli"}
_WIDENING = ("arith.extf", "arith.extsi", "arith.extui")
_CONVERTING = ("arith.truncf", "arith.trunci", "arith.sitofp", "arith.uitofp")


class Factor(NamedTuple):
    """One side of the product."""

    # The operand's element type, the type that is multiplied, and the name of the cast between them, if any.
    element: ir.Type
    product: ir.Type
    cast: str | None

    @property
    def is_exact(self) -> bool:
        """Whether the cast keeps the value."""
        return self.cast is None or self.cast in _WIDENING

    def fits(self, element: ir.Type) -> bool:
        """Say whether a float type, or a signed integer type, holds every value that is multiplied."""
        if element == self.product or element.width > self.product.width:
            return True
        if self.cast == "arith.extsi":
            return bool(self.element.width <= element.width)
        if self.cast == "arith.extui":
            return bool(self.element.width < element.width)
        return self.is_exact and element == self.element


def factors_of(arguments: Sequence[ir.Value], results: Sequence[ir.Value]) -> tuple[Factor, Factor] | None:
    """Describe the two inputs of a body that yields `sum + cast(left) * cast(right)`."""
    if len(arguments) != 3 or len(results) != 1 or any(map(is_index, arguments)):
        return None
    left, right, total = arguments
    add = producer(results[0], *_MULTIPLY_OF_ADD)
    terms = [each for each in add.operands if each != total] if add else []
    multiply = producer(terms[0], _MULTIPLY_OF_ADD[add.name]) if add and len(terms) == 1 else None
    if multiply is None:
        return None
    casts = {}
    for value in multiply.operands:
        cast = producer(value, *_WIDENING, *_CONVERTING)
        casts[cast.operands[0] if cast else value] = cast.name if cast else None
    if casts.keys() != {left, right}:
        return None
    return Factor(left.type, total.type, casts[left]), Factor(right.type, total.type, casts[right])


def find_factors(operation: ir.Operation) -> tuple[Factor, Factor] | None:
    """Describe the two inputs of a linalg operation, if it is a sum of products."""
    if not operation.name.startswith("linalg.") or not operation.regions or len(operation.results) != 1:
        return None
    body = operation.regions[0].blocks[0]
    return factors_of(list(body.arguments), list(terminator(body).operands))


def is_matrix_product(operation: ir.Operation) -> bool:
    """Say whether an operation is a sum of products in which each operand serves several results."""
    if find_factors(operation) is None:
        return False
    left, right, result = (each.value for each in linalg.get_indexing_maps(operation))
    sizes = zip(result.results, operation.result.type.shape, strict=True)
    loops = {each.position for each, size in sizes if size != 1 and isinstance(each, ir.AffineDimExpr)}
    return all(loops - set().union(*map(_loops_in, each.results)) for each in (left, right))


def _loops_in(expression: ir.AffineExpr) -> set[int]:
    if isinstance(expression, ir.AffineBinaryExpr):
        return _loops_in(expression.lhs) | _loops_in(expression.rhs)
    return {expression.position} if isinstance(expression, ir.AffineDimExpr) else set()
