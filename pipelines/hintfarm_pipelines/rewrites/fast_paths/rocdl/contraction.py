"""Builds a matmul or a convolution as blocks of a matrix product, with its producers and consumers fused.

A convolution needs no code of its own: its windows are loops of the summed axis, and are gathered as its
tiles are staged. Each step's loads are in flight while the step before it is multiplied.

Invariant: the result is the initial value plus the sum of the products, in some order and in at least the
result's precision.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_pipelines.analysis.products import Factor, factors_of
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder
from hintfarm_pipelines.rewrites.fast_paths.codegen.elements import operand_elements, provide
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import ZERO, Index, Position, located
from hintfarm_pipelines.rewrites.fast_paths.codegen.nest import Nest, write
from hintfarm_pipelines.rewrites.fast_paths.codegen.tensors import Attention, Operand
from hintfarm_pipelines.rewrites.fast_paths.codegen.tracing import Reduction
from hintfarm_pipelines.rewrites.fast_paths.codegen.vectors import Scalars, compute, element_type
from hintfarm_pipelines.rewrites.fast_paths.rocdl.blocks import Block
from hintfarm_pipelines.rewrites.fast_paths.rocdl.multipliers import Multiplier, Strip
from hintfarm_pipelines.rewrites.fast_paths.rocdl.staging import Source, converted, fetch, publish
from hintfarm_pipelines.rewrites.fast_paths.rocdl.windows import Span, Window, unravel
from hintfarm_pipelines.rewrites.fast_paths.rocdl.workgroup import Tile, Workgroup

_LONG_SUM = 64


class Contraction(NamedTuple):
    """`rows @ transpose(columns)` for each batch position. The result is contiguous along the columns."""

    nest: Nest
    batch: Span
    rows: Source
    columns: Source
    multiplier: Multiplier

    @property
    def depth(self) -> Span:
        return self.rows.depth


def find_contraction(nest: Nest, group: Workgroup, target: ir.Attribute) -> Contraction | None:
    """Read a nest whose one reduction is a sum of products, and whose consumers are elementwise."""
    if len(nest.reductions) != 1 or nest.inner or any(each.loops != set(nest.loops) for each in nest.writes):
        return None
    reduction = nest.reductions[0]
    operation = reduction.operation
    factors = (
        None
        if isinstance(operation, Attention)
        else factors_of(operation.body.arguments, operation.body.results)
    )
    if factors is None or not reduction.loops:
        return None
    multiplier = _multiplier(factors, operation.outputs[0].tensor.element, group, target)
    left, right = (_loops_of(each, reduction) for each in operation.inputs)
    sources = [
        Source(
            operand,
            reduction.iteration,
            Span(tuple(each for each in nest.loops if each in own)),
            Span(reduction.loops),
            factor,
        )
        for operand, own, factor in zip(operation.inputs, (left - right, right - left), factors, strict=True)
    ]
    rows, columns = sorted(sources, key=lambda each: max(map(nest.loops.index, each.rows.loops), default=-1))
    batch = Span(tuple(each for each in nest.loops if each not in left ^ right))
    # A matvec is left to the reductions, unless its matrix has to be transposed to be read well.
    sides = [each for each in sources if each.rows.loops]
    is_matvec = len(sides) < 2 and (
        all(each.lies_along_depth for each in sides) or rows.depth.size.most < _LONG_SUM
    )
    return None if is_matvec else Contraction(nest, batch, rows, columns, multiplier)


def _loops_of(operand: Operand, reduction: Reduction) -> set[Index]:
    """Return the loops of the nest and of the reduction that move an operand."""
    return {reduction.iteration[each] for each in operand.loops}


def _multiplier(
    factors: Sequence[Factor], total: ir.Type, group: Workgroup, target: ir.Attribute
) -> Multiplier:
    """Choose the narrowest type that holds both factors and has matrix instructions."""
    is_float = isinstance(total, ir.FloatType)
    wide = total if total.width >= 32 else ir.F32Type.get() if is_float else ir.IntegerType.get_signless(32)
    for element in (factors[0].element if is_float else ir.IntegerType.get_signless(8), total, wide):
        multiplier = Multiplier.on_matrix_cores(group, target, element)
        if multiplier and multiplier.total == wide and all(each.fits(element) for each in factors):
            return multiplier
    return Multiplier(group, wide, wide)


class Tiling(NamedTuple):
    """A block for each workgroup, and how much of the summed axis it stages at a time."""

    block: Block
    depth: int

    @property
    def tiles(self) -> tuple[Tile, Tile]:
        first = Tile(self.block.multiplier.element, self.block.rows, self.depth)
        return first, Tile(first.element, self.block.columns, self.depth, first.end)

    @property
    def shared_bytes(self) -> int:
        staged = self.tiles[1].end
        return max(staged, self.block.exit_tile(staged).end)

    def grid(self, contraction: Contraction) -> list[Index]:
        rows, columns = contraction.rows.rows, contraction.columns.rows
        return [contraction.batch.size, rows.windows(self.block.rows), columns.windows(self.block.columns)]


def build_contraction(contraction: Contraction, tiling: Tiling, builder: Builder, piece: Index) -> None:
    block, depth = tiling.block, contraction.depth
    number, down, across = unravel(piece, tiling.grid(contraction))
    (batch,) = contraction.batch.positions(number)
    rows = contraction.rows.rows.window(down, block.rows)
    columns = contraction.columns.rows.window(across, block.columns)
    first_rows, first_columns, split = block.seat(builder)
    share = tiling.depth // block.splits
    left, right = [
        Strip(*each, split * share) for each in zip(tiling.tiles, (first_rows, first_columns), strict=True)
    ]
    zeros = block.multiplier.zeros(builder, len(first_rows) * len(first_columns))

    def stage(steps: Window) -> list[Callable[[], None]]:
        sides = zip((contraction.rows, contraction.columns), tiling.tiles, (rows, columns), strict=True)
        return [
            fetch(builder, block.multiplier.group, source, tile, batch, side, steps)
            for source, tile, side in sides
        ]

    def advance(step: Index, sums: list[ir.Value]) -> list[ir.Value]:
        puts = stage(Window(depth, step * tiling.depth, tiling.depth, is_whole=True))
        sums = block.multiplier.multiply(builder, left, right, share, sums)
        publish(builder, puts)
        return sums

    def total() -> list[ir.Value]:
        # Only the last step can be partial. It is taken first, so that the loop needs no masks.
        last = (depth.size - 1) // tiling.depth
        publish(builder, stage(depth.window(last, tiling.depth)))
        sums = builder.loop(last, advance, zeros) if last.most > 0 else zeros
        return block.multiplier.multiply(builder, left, right, share, sums)

    def consume(positions: list[Position], sums: Scalars) -> None:
        _finish(builder, contraction.nest, [batch | each for each in positions], sums)

    block.hand_on(builder, builder.choose([(ZERO, depth.size)], total, zeros), rows, columns, consume)


def _finish(builder: Builder, nest: Nest, positions: list[Position], sums: Scalars) -> None:
    """Add the initial values, round once, and run the consumers."""
    operation = nest.reductions[0].operation
    iterations = [located(nest.reductions[0].iteration, each) for each in positions]
    initial = operand_elements(builder, operation.outputs[0], iterations)
    wide, narrow = element_type(sums[0]), element_type(initial[0])
    add = "arith.addf" if isinstance(wide, ir.FloatType) else "arith.addi"
    totals = compute(builder, add, sums, converted(builder, initial, wide))
    provide(builder, operation, iterations, [converted(builder, totals, narrow)])
    write(builder, nest.writes, positions, [])
