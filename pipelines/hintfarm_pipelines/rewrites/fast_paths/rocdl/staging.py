"""Copies a tile of an operand into shared memory, with its producers fused, one sum to a row.

Invariant: past the end of the summed axis the tile holds zeros, whatever lies beside the operand in memory.
Past the end of the other axis it holds valid elements, whose sums are never stored.
"""

from collections.abc import Callable, Sequence
from math import gcd
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_pipelines.analysis.products import Factor
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder
from hintfarm_pipelines.rewrites.fast_paths.codegen.elements import operand_elements
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import (
    ZERO,
    Index,
    Point,
    Position,
    located,
    minimum,
)
from hintfarm_pipelines.rewrites.fast_paths.codegen.tensors import Operand
from hintfarm_pipelines.rewrites.fast_paths.codegen.tracing import Trace
from hintfarm_pipelines.rewrites.fast_paths.codegen.vectors import Scalars, compute, element_type, lanes, pack
from hintfarm_pipelines.rewrites.fast_paths.rocdl.memory import rejoined, widest
from hintfarm_pipelines.rewrites.fast_paths.rocdl.windows import Span, Window
from hintfarm_pipelines.rewrites.fast_paths.rocdl.workgroup import Tile, Workgroup, barrier

# The elements of a cache line, roughly.
_LINE = 32


class Source(NamedTuple):
    """An operand as a matrix."""

    operand: Operand
    # The operation's loops, in terms of the nest's.
    iteration: Point
    rows: Span
    depth: Span
    # How the operation converts its elements, if it does.
    factor: Factor | None = None

    @property
    def address(self) -> Index:
        """Where it reads the array that most loops move, such as the weights and not their scales."""
        reads = Trace([(self.operand.tensor, self.operand.at(self.iteration))]).reads
        loops = (*self.rows.loops, *self.depth.loops)
        addresses = (rejoined(each.address) for each in reads)
        return max(addresses, key=lambda address: sum(each.moves(address) for each in loops), default=ZERO)

    @property
    def lies_along_depth(self) -> bool:
        """Whether neighbouring threads share more cache lines along the depth than along the rows."""
        return _locality(self.depth, self.address) >= _locality(self.rows, self.address)


def fetch(
    builder: Builder,
    group: Workgroup,
    source: Source,
    tile: Tile,
    batch: Position,
    rows: Window,
    depth: Window,
) -> Callable[[], None]:
    """Load this thread's share of a tile. The function that is returned writes it to the tile."""
    height, width = _block(source, tile, group.threads)
    down, across = tile.rows // height, tile.columns // width
    corners = []
    for first in range(0, down * across, group.threads):
        # Where the blocks do not go round, the last threads all copy the last one.
        block = minimum(group.thread(builder) + first, down * across - 1)
        row, column = (
            (block // across, block % across) if source.lies_along_depth else (block % down, block // down)
        )
        corners.append((row * height, column * width))

    def load(rows: Window) -> list[ir.Value]:
        points = [
            located(source.iteration, batch | each | step)
            for row, column in corners
            for each in rows.clamped(row, height)
            for step in depth.clamped(column, width)
        ]
        scalars = _cast(
            builder, operand_elements(builder, source.operand, points), source.factor, tile.element
        )
        return [pack(builder, scalars[start : start + width]) for start in range(0, len(scalars), width)]

    places = [(row + each, column) for row, column in corners for each in range(height)]
    padding = zero(builder, tile.element)
    values = rows.load(builder, height, load, [pack(builder, [padding] * width)] * len(places))

    def put() -> None:
        for (row, column), value in zip(places, values, strict=True):
            padded = masked(builder, depth, column, lanes(value), padding)
            tile.write(builder, group, row, column, pack(builder, padded))

    return put


def publish(builder: Builder, puts: Sequence[Callable[[], None]]) -> None:
    """Write fetched tiles once all threads are done with the old ones, and wait until all are written."""
    barrier(builder)
    for put in puts:
        put()
    barrier(builder)


def converted(builder: Builder, scalars: Scalars, element: ir.Type) -> Scalars:
    """Convert floats to another float type, or signed integers to another width."""
    old = element_type(scalars[0])
    if old == element:
        return scalars
    if old.width == element.width:
        return converted(builder, converted(builder, scalars, ir.F32Type.get()), element)
    widen, narrow = (
        ("arith.extf", "arith.truncf") if isinstance(old, ir.FloatType) else ("arith.extsi", "arith.trunci")
    )
    return compute(builder, widen if old.width < element.width else narrow, scalars, result=element)


def masked(builder: Builder, window: Window, offset: Index, run: Scalars, padding: ir.Value) -> Scalars:
    """Replace the scalars of a run that lie past the window's edge."""
    step = int(window.is_ragged(len(run)))
    tests = [builder.holds(window.holds(offset + place * step)) for place in range(len(run))]
    if all(each is None for each in tests):
        return list(run)
    always = builder.constant(ir.IntegerType.get_signless(1), 1)
    valid: Scalars = [always if each is None else each for each in tests]
    return compute(builder, "arith.select", valid, list(run), [padding] * len(run))


def zero(builder: Builder, element: ir.Type) -> ir.Value:
    return builder.constant(element, 0.0 if isinstance(element, ir.FloatType) else 0)


def _cast(builder: Builder, scalars: Scalars, factor: Factor | None, element: ir.Type) -> Scalars:
    """Convert an operand as its operation does, and then to a tile's type, which holds the result."""
    if factor and factor.cast and not (factor.is_exact and factor.element == element):
        is_narrower = factor.is_exact and element.width < factor.product.width
        scalars = compute(builder, factor.cast, scalars, result=element if is_narrower else factor.product)
    return converted(builder, scalars, element)


def _locality(span: Span, address: Index) -> float:
    """Estimate how many of a span's positions one cache line holds."""
    if part := span.contiguous(address).loops:
        return min(Span(part).size.most, _LINE)
    stride = next((address.terms.get(next(iter(loop.terms))) for loop in span.loops[-1:]), None)
    return min(span.loops[-1].size.most, _LINE / stride) if stride and stride > 0 else 0


def _block(source: Source, tile: Tile, threads: int) -> tuple[int, int]:
    """Choose the rows and columns that a thread takes at once."""
    share = 1 << max(tile.rows * tile.columns // threads, 1).bit_length() - 1
    most = min(share, widest(tile.element))
    if source.lies_along_depth:
        return 1, source.depth.run(source.address, gcd(most, tile.columns))
    # A block is loaded along its columns and written along its rows, so a square needs the fewest accesses.
    height = source.rows.run(source.address, min(most, 1 << share.bit_length() // 2))
    return height, gcd(min(most, share // height), tile.columns)
