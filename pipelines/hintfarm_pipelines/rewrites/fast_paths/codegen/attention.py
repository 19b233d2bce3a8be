"""The loops and the scores of an attention, whatever code computes it."""

from collections.abc import Sequence
from math import e, inf, log2
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_pipelines.rewrites.fast_paths.codegen import vectors
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder
from hintfarm_pipelines.rewrites.fast_paths.codegen.elements import operand_elements, run
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import Loop, Point
from hintfarm_pipelines.rewrites.fast_paths.codegen.nest import Nest
from hintfarm_pipelines.rewrites.fast_paths.codegen.tensors import (
    LOOP_INDICES,
    Attention,
    Operand,
    UnsupportedError,
)
from hintfarm_pipelines.rewrites.fast_paths.codegen.tracing import only_loops
from hintfarm_pipelines.rewrites.fast_paths.codegen.vectors import Scalars, compute


class AttentionLoops(NamedTuple):
    operation: Attention
    iteration: Point
    batch: tuple[Loop, ...]
    # The queries that share keys and values, so also the heads of a group.
    rows: tuple[Loop, ...]
    # Along a value.
    columns: tuple[Loop, ...]
    # Along a query or a key.
    features: tuple[Loop, ...]
    keys: tuple[Loop, ...]

    @property
    def in_base_two(self) -> bool:
        """Whether the weights must be powers of two, because the highest score is a result in that unit."""
        return self.operation.is_online and self.operation.base_two


def attention_loops(nest: Nest) -> AttentionLoops | None:
    """Sort the loops of a nest's attention. None if it has none."""
    if not any(isinstance(each.operation, Attention) for each in nest.reductions):
        return None
    operation, iteration, _, _ = nest.reductions[0]
    if len(nest.reductions) > 1 or nest.inner or not isinstance(operation, Attention):
        raise UnsupportedError("an attention that is fused with a reduction or a broadcast")
    query, key, value, _, *mask = operation.inputs
    elements = [each.tensor.element for each in (query, key, value, *operation.outputs)]
    if not all(isinstance(each, ir.FloatType) and each.width <= 32 for each in elements):
        raise UnsupportedError("an attention of integers or of f64")
    indexed = {
        each.attributes["dim"].value for each in operation.body.operations if each.name in LOOP_INDICES
    }
    reduced = set(operation.reduced)
    parallel = set(range(len(iteration))) - reduced
    columns = parallel - indexed.union(*(each.loops for each in (query, key, *mask)))
    rows = parallel - columns - key.loops - value.loops
    kinds = (parallel - columns - rows, rows, columns, reduced & query.loops, reduced - query.loops)
    batch, row, column, features, keys = (
        only_loops(iteration[each] for each in sorted(kind)) for kind in kinds
    )
    return AttentionLoops(operation, iteration, batch, row, column, features, keys)


def floats(builder: Builder, operand: Operand, iterations: Sequence[Point]) -> Scalars:
    """Compute an operand at some iterations, in f32."""
    return converted(builder, operand_elements(builder, operand, iterations), ir.F32Type.get())


def converted(builder: Builder, scalars: Scalars, element: ir.Type) -> Scalars:
    """Convert floats to another type of float."""
    if (old := vectors.element_type(scalars[0])) == element:
        return scalars
    return compute(
        builder, "arith.extf" if old.width < element.width else "arith.truncf", scalars, result=element
    )


def filled(builder: Builder, number: float, count: int) -> Scalars:
    return [builder.constant(ir.F32Type.get(), number)] * count


def scores(
    builder: Builder, loops: AttentionLoops, products: Scalars, iterations: Sequence[Point]
) -> Scalars:
    """Scale the f32 products of queries and keys, run the operation's body on them, and apply its mask."""
    operation, count = loops.operation, len(products)
    _, _, _, scale, *mask = operation.inputs
    found = compute(builder, "arith.mulf", products, floats(builder, scale, iterations))
    (argument,) = operation.body.arguments
    if operation.body.results != [argument]:
        (changed,) = run(
            builder, operation.body, {argument: converted(builder, found, argument.type)}, iterations
        )
        found = converted(builder, changed, ir.F32Type.get())
    if mask and isinstance(mask[0].tensor.element, ir.FloatType):
        found = compute(builder, "arith.addf", found, floats(builder, mask[0], iterations))
    elif mask:
        kept = operand_elements(builder, mask[0], iterations)
        if mask[0].tensor.element.width > 1:
            kept = compute(builder, "arith.trunci", kept, result=ir.IntegerType.get_signless(1))
        found = compute(builder, "arith.select", kept, found, filled(builder, -inf, count))
    return (
        compute(builder, "arith.mulf", found, filled(builder, log2(e), count)) if loops.in_base_two else found
    )
