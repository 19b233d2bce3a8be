"""Builds elementwise kernels and copies: each thread takes neighbouring elements, with wide accesses.

Invariant: each element is stored by exactly one thread.
"""

from functools import partial
from math import gcd, isqrt

from hintfarm_pipelines.rewrites.fast_paths.codegen.buffers import group_size
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import ZERO, Index, Position, ceildiv, product
from hintfarm_pipelines.rewrites.fast_paths.codegen.nest import Nest, write
from hintfarm_pipelines.rewrites.fast_paths.codegen.paths import Path
from hintfarm_pipelines.rewrites.fast_paths.codegen.vectors import WIDTH
from hintfarm_pipelines.rewrites.fast_paths.rocdl.memory import rejoined, widest
from hintfarm_pipelines.rewrites.fast_paths.rocdl.windows import Span, unravel
from hintfarm_pipelines.rewrites.fast_paths.rocdl.workgroup import Workgroup

# A row that is known to be shorter is cut evenly, as most of its runs would otherwise cross the edge.
_SHORT_ROW = 32


def elementwise_path(nest: Nest, group: Workgroup) -> Path:
    stored = nest.writes[0].access({}).address
    addresses = [rejoined(each.address) for each in nest.accesses]
    crossed = [
        loop
        for loop in nest.loops[:-1]
        if min(loop.size.most, nest.loops[-1].size.most) >= _SHORT_ROW
        and any(loop.is_contiguous_in(each) and nest.loops[-1].moves(each) for each in addresses)
    ]
    if crossed:
        spans = (
            Span(tuple(each for each in nest.loops[:-1] if each != crossed[-1])),
            Span((crossed[-1],)),
            Span(nest.loops[-1:]),
        )
        side = isqrt(group.threads) * WIDTH
        grid = [spans[0].size, spans[1].windows(side), spans[2].windows(side)]
        return Path(
            f"transpose in {side}x{side} tiles", product(grid), partial(_transpose, nest, group, spans, grid)
        )
    # The row is as many loops as every access that moves along it keeps together.
    parts = [
        Span(nest.loops).contiguous(each)
        for each in (stored, *addresses)
        if nest.loops and nest.loops[-1].moves(each)
    ]
    row = Span(nest.loops[-max(min((len(each.loops) for each in parts), default=1), 1) :])
    run = max(min(widest(buffer.element) for buffer, _ in nest.accesses), WIDTH)
    # Elements of less than a byte are loaded a whole word at a time.
    run = max(run, *(group_size(buffer) for buffer, _ in nest.accesses))
    run = gcd(run, row.size.divisor) if row.size.most < _SHORT_ROW else run
    rows = Span(nest.loops[: len(nest.loops) - len(row.loops)])
    pieces = ceildiv(rows.size * row.windows(run), group.threads)
    return Path(f"elementwise in runs of {run}", pieces, partial(_runs, nest, group, rows, row, run))


def _runs(
    nest: Nest, group: Workgroup, rows: Span, row: Span, run: int, builder: Builder, piece: Index
) -> None:
    """Number the runs through all the rows, so that short rows fill a workgroup too."""
    number, grid = piece * group.threads + group.thread(builder), [rows.size, row.windows(run)]
    with builder.when([(number, product(grid))]):
        down, across = unravel(number, grid) if rows.loops else (ZERO, number)
        row.window(across, run).visit(
            builder, ZERO, run, partial(_store, builder, nest, rows.positions(down))
        )


def _transpose(
    nest: Nest,
    group: Workgroup,
    spans: tuple[Span, Span, Span],
    grid: list[Index],
    builder: Builder,
    piece: Index,
) -> None:
    """Give each thread a square, which it loads along one side and stores along the other."""
    (batch, rows, columns), (number, down, across) = spans, unravel(piece, grid)
    (position,) = batch.positions(number)
    threads, thread = isqrt(group.threads), group.thread(builder)

    def store_rows(_: Index, some: list[Position]) -> None:
        store = partial(_store, builder, nest, [position | each for each in some])
        columns.window(across, threads * WIDTH).visit(builder, thread % threads * WIDTH, WIDTH, store)

    rows.window(down, threads * WIDTH).visit(builder, thread // threads * WIDTH, WIDTH, store_rows)


def _store(builder: Builder, nest: Nest, rows: list[Position], _: Index, columns: list[Position]) -> None:
    write(builder, nest.writes, [row | column for row in rows for column in columns], [])
