"""Makes a contraction sum in 32 bits where the matrix cores cannot sum in its own, narrower type.

IREE chooses such an instruction for an f16 sum on gfx90a and gfx942, and then fails to distribute the kernel.

Invariant: an integer result keeps every bit. A float result is the f32 sum, rounded once.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from iree.compiler import ir
from iree.compiler.dialects import arith, linalg, tensor

from hintfarm_pipelines.analysis.products import Factor, find_factors
from hintfarm_pipelines.iree.matrix_instructions import matrix_instructions
from hintfarm_pipelines.iree.operations import descendants, element_of, emit, producer


def find_narrow_sums(function: ir.Operation, target: ir.Attribute) -> list[ir.Operation]:
    """List the contractions that the target's matrix instructions can compute only in a wider type."""
    found = []
    for operation in descendants(function):
        factors = find_factors(operation)
        if factors and factors[0] == factors[1] and factors[0].is_exact:
            sums = [each.sums.element_type for each in matrix_instructions(target, factors[0].element)]
            narrow = element_of(operation.result)
            if sums and narrow not in sums and narrow.width < 32:
                found.append(operation)
    return found


def widen_sum(contraction: ir.Operation) -> None:
    """Sum from zero in 32 bits, then add the initial value and round."""
    left, right, initial = contraction.operands
    factors = find_factors(contraction)
    assert factors is not None
    maps = [each.value for each in linalg.get_indexing_maps(contraction)]
    narrow = element_of(initial)
    if isinstance(narrow, ir.FloatType):
        wide, widen, round_, add, multiply = (
            ir.F32Type.get(),
            "arith.extf",
            "arith.truncf",
            arith.addf,
            arith.mulf,
        )
    else:
        wide = ir.IntegerType.get_signless(32)
        widen, round_, add, multiply = "arith.extsi", "arith.trunci", arith.addi, arith.muli

    def widened(value: ir.Value, factor: Factor) -> ir.Value:
        return emit(factor.cast or widen, wide, [value])

    with ir.InsertionPoint(contraction), contraction.location:
        zero = arith.constant(wide, 0.0 if isinstance(narrow, ir.FloatType) else 0)
        zeros = linalg.fill(zero, outs=[_empty_like(initial, wide)])
        with _generic([left, right], zeros, maps) as (sums, (*inputs, total)):
            linalg.yield_([add(total, multiply(*map(widened, inputs, factors)))])
        fill = producer(initial, "linalg.fill")
        filled = [fill.operands[0]] if fill and element_of(fill.operands[0]) == narrow else []
        inputs = [sums] if filled else [sums, initial]
        same = [ir.AffineMap.get_identity(initial.type.rank)] * (len(inputs) + 1)
        with _generic(inputs, _empty_like(initial, narrow), same) as (result, (total, *start, _)):
            linalg.yield_([emit(round_, narrow, [add(total, emit(widen, wide, start or filled))])])
    contraction.result.replace_all_uses_with(result)
    contraction.erase()


def _empty_like(value: ir.Value, element: ir.Type) -> ir.Value:
    sizes = [
        tensor.dim(value, arith.constant(ir.IndexType.get(), axis))
        if value.type.is_dynamic_dim(axis)
        else size
        for axis, size in enumerate(value.type.shape)
    ]
    return tensor.empty(sizes, element)


@contextmanager
def _generic(
    inputs: Sequence[ir.Value], output: ir.Value, maps: Sequence[ir.AffineMap]
) -> Iterator[tuple[ir.Value, list[ir.Value]]]:
    """Add a `linalg.generic`, and yield its result and its body's arguments while the body is built."""
    kept = {each.position for each in maps[-1].results}
    iterators = [
        linalg.IteratorType.parallel if loop in kept else linalg.IteratorType.reduction
        for loop in range(maps[-1].n_dims)
    ]
    operation = linalg.GenericOp([output.type], inputs, [output], maps, iterators)
    body = operation.regions[0].blocks.append(*map(element_of, [*inputs, output]))
    with ir.InsertionPoint(body):
        yield operation.result, list(body.arguments)
