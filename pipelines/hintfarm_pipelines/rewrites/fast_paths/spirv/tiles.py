"""Builds the code of a thread that holds a tile of results in registers.

The thread runs each reduction once for its whole tile, so an operand that it loads serves a row or a column
of the tile. Then it computes the consumers and stores.

Invariant: every load is at a valid position, and each element is stored by exactly one thread.
"""

from collections.abc import Sequence

from iree.compiler import ir

from hintfarm_pipelines.rewrites.fast_paths.codegen import vectors
from hintfarm_pipelines.rewrites.fast_paths.codegen.axes import Axis, Part, positions_of
from hintfarm_pipelines.rewrites.fast_paths.codegen.buffers import Shared, group_size
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder
from hintfarm_pipelines.rewrites.fast_paths.codegen.combiners import Combiner, combiners
from hintfarm_pipelines.rewrites.fast_paths.codegen.elements import operand_elements, provide, step
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import (
    ONE,
    Index,
    Loop,
    Position,
    as_index,
    located,
    minimum,
)
from hintfarm_pipelines.rewrites.fast_paths.codegen.nest import Nest, Write, write
from hintfarm_pipelines.rewrites.fast_paths.codegen.tracing import Access, Reduction
from hintfarm_pipelines.rewrites.fast_paths.codegen.vectors import Scalars, compute
from hintfarm_pipelines.rewrites.fast_paths.spirv.schedule import THREADS, Schedule, Tile

# A loop's body is unrolled over a window, such as a convolution's, up to this many steps for the whole tile.
_MOST_UNROLLED = 600
_LARGEST_WINDOW = 9
# How many scalars each thread puts in workgroup memory at once.
_EXCHANGED = 16


def vector_run(loops: Sequence[Loop], accesses: Sequence[Access]) -> int:
    """Return how many steps of the last loop one wide access covers, or 1 if there is none."""
    wide = [
        group_size(buffer) for buffer, address in accesses if loops and loops[-1].is_contiguous_in(address)
    ]
    return max((count for count in wide if loops[-1].size.is_multiple_of(count)), default=1)


def build_tile(nest: Nest, schedule: Schedule, builder: Builder, piece: Index) -> None:
    _Thread(nest, schedule, builder).build(piece)


class _Thread:
    def __init__(self, nest: Nest, schedule: Schedule, builder: Builder) -> None:
        self._nest, self._schedule, self._builder = nest, schedule, builder
        self._seat = schedule.seat(builder.thread(THREADS))

    def build(self, piece: Index) -> None:
        tile = self._schedule.tile(piece, self._seat.team)
        # A barrier must not stand under a condition that differs between threads.
        early, late = (tile.conditions, []) if self._schedule.lanes == 1 else ([], tile.conditions)
        with self._builder.when(early):
            rows = positions_of(self._schedule.rows.tile_at(tile.row))
            positions = [row | each for row in rows for each in positions_of(tile.one_row)]
            results = [each for one in self._nest.reductions for each in self._reduce(one, positions)]
            with self._builder.when(late):
                if self._schedule.rows.is_compact:
                    self._store_rows(tile, results)
                else:
                    self._store(tile.parts)

    def _store_rows(self, tile: Tile, results: list[Scalars]) -> None:
        """Run the consumers in a loop over the tile's rows, so that the driver compiles them once.

        Registers cannot be indexed, so each trip takes the first row of results and moves the others up.
        """
        rows, width = self._schedule.rows, self._schedule.columns.width
        first = tile.row * rows.width

        def store_row(number: Index, left: list[Scalars]) -> list[Scalars]:
            row = Part(Axis.cut(rows.loops).run_at(first + number), [])
            parts, heads = [row & each for each in tile.one_row], (each[:width] for each in left)
            for operation, iteration, _, _ in self._nest.reductions:
                iterations = [located(iteration, each) for each in positions_of(parts)]
                provide(self._builder, operation, iterations, [next(heads) for _ in operation.outputs])
            self._store(parts)
            return [each[width:] + each[-width:] for each in left]

        vectors.repeat(self._builder, minimum(rows.size - first, rows.width), store_row, results)

    def _reduce(self, reduction: Reduction, positions: list[Position]) -> list[Scalars]:
        builder, operation, lanes = self._builder, reduction.operation, self._schedule.lanes
        axis = self._steps(reduction)

        def run(number: Index, carried: list[Scalars]) -> list[Scalars]:
            for inner in axis.run_at(number):
                iterations = [located(reduction.iteration, each | inner) for each in positions]
                carried = step(builder, operation, iterations, carried)
            return carried

        tile = [located(reduction.iteration, each) for each in positions]
        initial = [operand_elements(builder, each, tile) for each in operation.outputs]
        if lanes == 1:
            results = vectors.repeat(builder, axis.runs, run, initial)
        else:
            pairs = list(zip(combiners(operation) or (), initial, strict=True))
            starts = [self._neutral(*each) for each in pairs]
            shares = vectors.repeat(builder, axis.runs, run, starts, self._seat.lane, lanes)
            results = [self._combine(*pair, share) for pair, share in zip(pairs, shares, strict=True)]
        provide(builder, operation, tile, results)
        return results

    def _steps(self, reduction: Reduction) -> Axis:
        """Choose the steps of a reduction that one trip of its loop makes: a vector's, or a window's."""
        loops = reduction.loops
        if (run := vector_run(loops, reduction.reads)) > 1 or self._schedule.lanes > 1:
            return Axis.cut(loops, run)
        is_window = bool(loops) and loops[-1].size.most <= _LARGEST_WINDOW
        return Axis.cut(
            loops, min(_LARGEST_WINDOW, _MOST_UNROLLED // self._schedule.width) if is_window else 1
        )

    def _neutral(self, combiner: Combiner, initial: Scalars) -> Scalars:
        if combiner.neutral is None:
            return initial
        return [self._builder.constant(vectors.element_type(initial[0]), combiner.neutral)] * len(initial)

    def _combine(self, combiner: Combiner, initial: Scalars, share: Scalars) -> Scalars:
        """Give each lane the result of its whole team, through workgroup memory."""
        chunks = (slice(start, start + _EXCHANGED) for start in range(0, len(share), _EXCHANGED))
        return [each for chunk in chunks for each in self._exchange(combiner, initial[chunk], share[chunk])]

    def _exchange(self, combiner: Combiner, initial: Scalars, share: Scalars) -> Scalars:
        builder, schedule, element = self._builder, self._schedule, vectors.element_type(share[0])
        # Workgroup memory may have no narrow types.
        is_float = isinstance(element, ir.FloatType)
        word = ir.F32Type.get() if is_float else ir.IntegerType.get_signless(32)
        widen, narrow = ("arith.extf", "arith.truncf") if is_float else ("arith.extui", "arith.trunci")
        memory = Shared(builder, "shares", word, THREADS, len(share))

        def add(lane: Index, carried: list[Scalars]) -> list[Scalars]:
            other = memory.load(schedule.thread(self._seat._replace(lane=lane)))
            other = other if element == word else compute(builder, narrow, other, result=element)
            return [compute(builder, combiner.name, carried[0], other)]

        memory.store(
            builder.thread(THREADS), share if element == word else compute(builder, widen, share, result=word)
        )
        builder.barrier()
        (total,) = vectors.repeat(builder, as_index(schedule.lanes), add, [initial])
        builder.barrier()
        return total

    def _store(self, parts: list[Part]) -> None:
        nest, builder = self._nest, self._builder
        outer = [each for each in nest.writes if each.loops == set(nest.outer)]
        inner = [each for each in nest.writes if each not in outer]
        if outer:
            with builder.when([(self._seat.lane, ONE)]):
                self._write(outer, parts)
        if inner:
            axis = Axis.cut(nest.inner, vector_run(nest.inner, nest.accesses))

            def run(number: Index) -> None:
                self._write(inner, [part & Part(axis.run_at(number), []) for part in parts])

            builder.each(axis.runs, run, self._seat.lane, self._schedule.lanes)

    def _write(self, writes: list[Write], parts: list[Part]) -> None:
        for part in parts:
            write(self._builder, writes, part.positions, part.guard)
