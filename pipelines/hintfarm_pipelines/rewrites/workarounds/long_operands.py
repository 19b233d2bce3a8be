"""Cuts off the end of an operand that no loop reaches, where IREE would take it for the size of a loop.

A strided convolution may leave its input's last rows unread. If it has one row of results, IREE simplifies
the input's subscript to the filter's loop, and then runs that loop to the end of the input.

Invariant: only elements that the operation never reads are removed.
"""

from iree.compiler import ir
from iree.compiler.dialects import arith, linalg, tensor

from hintfarm_pipelines.iree.operations import descendants


def trim_long_operands(module: ir.Operation) -> None:
    for operation in descendants(module):
        maps = linalg.get_indexing_maps(operation) if operation.name.startswith("linalg.") else None
        subscripts = [list(each.value.results) for each in maps or ()]
        if all(isinstance(each, ir.AffineDimExpr) for some in subscripts for each in some):
            continue
        shapes = [getattr(each.type, "shape", []) for each in operation.operands]
        loops = {
            subscript.position: size
            for some, shape in zip(subscripts, shapes, strict=True)
            for subscript, size in zip(some, shape, strict=True)
            if isinstance(subscript, ir.AffineDimExpr) and size > 0
        }
        for place, (some, shape) in enumerate(zip(subscripts, shapes, strict=True)):
            sizes = [_reach(each, loops) or size for each, size in zip(some, shape, strict=True)]
            if sizes != shape and isinstance(operation.operands[place].type, ir.RankedTensorType):
                with ir.InsertionPoint(operation), operation.location:
                    operation.operands[place] = _start_of(operation.operands[place], sizes)


def _reach(subscript: ir.AffineExpr, loops: dict[int, int]) -> int | None:
    """Return the size of the loop that a sum simplifies to, if it does."""
    if not isinstance(subscript, ir.AffineAddExpr):
        return None
    for kept, other in ((subscript.lhs, subscript.rhs), (subscript.rhs, subscript.lhs)):
        single = other.lhs if isinstance(other, ir.AffineMulExpr) else other
        is_sum_of_loops = all(isinstance(each, ir.AffineDimExpr) for each in (kept, single))
        if is_sum_of_loops and loops.get(single.position) == 1:
            return loops.get(kept.position)
    return None


def _start_of(value: ir.Value, sizes: list[int]) -> ir.Value:
    index, rank = ir.IndexType.get(), len(sizes)
    dynamic = [tensor.dim(value, arith.constant(index, axis)) for axis in range(rank) if sizes[axis] < 0]
    type_ = ir.RankedTensorType.get(sizes, value.type.element_type)
    return tensor.ExtractSliceOp(type_, value, [], dynamic, [], [0] * rank, sizes, [1] * rank).result
