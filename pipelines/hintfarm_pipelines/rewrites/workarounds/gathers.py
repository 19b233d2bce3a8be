"""Writes IREE's gather operation as a `linalg.generic` that extracts each element, which fast paths can read.

IREE's SPIR-V backend has no configuration for a gather with a dynamic size and a fused consumer.

Invariant: each element of the result is the same element of the source.
"""

from iree.compiler import ir
from iree.compiler.dialects import arith, linalg, tensor

from hintfarm_pipelines.iree.dispatches import GATHER
from hintfarm_pipelines.iree.operations import descendants, element_of


def spell_out_gathers(function: ir.Operation) -> None:
    for gather in descendants(function, {GATHER}):
        # One with a mask has a fourth operand.
        if len(gather.operands) == 3:
            with ir.InsertionPoint(gather), gather.location:
                gather.result.replace_all_uses_with(_as_generic(gather))
            gather.erase()


def _as_generic(gather: ir.Operation) -> ir.Value:
    source, indices, output = gather.operands
    order, rank, index = list(gather.attributes["dimension_map"]), output.type.rank, ir.IndexType.get()
    batch_rank = rank - (source.type.rank - len(order))
    maps = ir.ArrayAttr.get([ir.AffineMapAttr.get(ir.AffineMap.get_identity(rank))])
    loops = ir.ArrayAttr.get([ir.Attribute.parse("#linalg.iterator_type<parallel>")] * rank)
    generic = linalg.GenericOp([output.type], [], [output], maps, loops)
    with ir.InsertionPoint(generic.regions[0].blocks.append(element_of(output))):
        point = [linalg.IndexOp(loop).result for loop in range(rank)]
        read = {}
        for depth, dimension in enumerate(order):
            last = [arith.constant(index, depth)] * (indices.type.rank - batch_rank)
            found = tensor.extract(indices, [*point[:batch_rank], *last])
            read[dimension] = found if found.type == index else arith.index_cast(index, found)
        linalg.YieldOp([tensor.extract(source, [*map(read.get, sorted(read)), *point[batch_rank:]])])
    return generic.result
