"""Builds attention in one pass over the keys, with a running softmax, so that no score reaches global memory.

A subgroup has 16 queries. With many queries the subgroups share each tile of keys and values. With few, as
when a decoder makes one token, they share the queries, split the keys, and merge their results at the end.

Invariant: a key past the end has the score minus infinity and the value zero, so it changes no result.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_pipelines.iree.matrix_instructions import SIDE
from hintfarm_pipelines.rewrites.fast_paths.codegen.attention import AttentionLoops, scores
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder
from hintfarm_pipelines.rewrites.fast_paths.codegen.elements import provide
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import ZERO, Index, Point, Position, located
from hintfarm_pipelines.rewrites.fast_paths.codegen.nest import Nest, write
from hintfarm_pipelines.rewrites.fast_paths.codegen.tensors import UnsupportedError
from hintfarm_pipelines.rewrites.fast_paths.codegen.vectors import Scalars, lanes, pack
from hintfarm_pipelines.rewrites.fast_paths.rocdl.blocks import Block
from hintfarm_pipelines.rewrites.fast_paths.rocdl.multipliers import Strip
from hintfarm_pipelines.rewrites.fast_paths.rocdl.running_softmax import RunningSoftmax
from hintfarm_pipelines.rewrites.fast_paths.rocdl.staging import Source, converted, fetch, masked, publish
from hintfarm_pipelines.rewrites.fast_paths.rocdl.windows import Span, Window, unravel
from hintfarm_pipelines.rewrites.fast_paths.rocdl.workgroup import Tile, barrier


class Heads(NamedTuple):
    """An attention's operands as matrices. Heads that share their keys count as further queries."""

    nest: Nest
    loops: AttentionLoops
    query: Source
    key: Source
    # Its rows are the result's columns, and its depth the keys.
    value: Source

    @staticmethod
    def of(nest: Nest, loops: AttentionLoops) -> "Heads":
        if loops.operation.is_online:
            raise UnsupportedError("an online attention")
        if any(each.loops != set(nest.loops) for each in nest.writes):
            raise UnsupportedError("results of different shapes")
        spans = [(loops.rows, loops.features), (loops.keys, loops.features), (loops.columns, loops.keys)]
        operands = zip(loops.operation.inputs, spans, strict=False)
        return Heads(
            nest,
            loops,
            *(Source(each, loops.iteration, Span(rows), Span(depth)) for each, (rows, depth) in operands),
        )

    @property
    def batch(self) -> Span:
        return Span(self.loops.batch)

    @property
    def element(self) -> ir.Type:
        """The type that is multiplied. Eight bits are too few for the weights."""
        first, *others = (each.operand.tensor.element for each in (self.query, self.key, self.value))
        if any(each != first for each in others):
            return ir.F32Type.get()
        return first if first.width >= 16 else ir.BF16Type.get()


class Layout(NamedTuple):
    """A workgroup's block of results, and its tiles. The keys and the values take turns in one memory."""

    block: Block
    query: Tile
    weights: Tile
    key: Tile
    value: Tile

    @staticmethod
    def of(block: Block, features: int, keys: int) -> "Layout":
        query = Tile(block.multiplier.element, block.rows, features)
        weights = Tile(query.element, block.rows, keys, query.end)
        key = Tile(query.element, keys, features, weights.end)
        return Layout(block, query, weights, key, Tile(query.element, block.columns, keys, weights.end))

    @property
    def shared_bytes(self) -> int:
        return max(self.key.end, self.value.end, self.block.exit_tile(0).end)

    def grid(self, heads: Heads) -> list[Index]:
        rows, columns = heads.query.rows, heads.value.rows
        return [heads.batch.size, rows.windows(self.block.rows), columns.windows(self.block.columns)]


def build_attention(heads: Heads, layout: Layout, builder: Builder, piece: Index) -> None:
    _Subgroup(heads, layout, builder, piece).build()


class _Subgroup:
    def __init__(self, heads: Heads, layout: Layout, builder: Builder, piece: Index) -> None:
        self._heads, self._layout, self._builder = heads, layout, builder
        self._multiplier = layout.block.multiplier
        self._softmax = RunningSoftmax(builder, self._multiplier)
        number, down, across = unravel(piece, layout.grid(heads))
        (self._batch,) = heads.batch.positions(number)
        self._queries = heads.query.rows.window(down, layout.block.rows)
        self._columns = heads.value.rows.window(across, layout.block.columns)
        self._first_rows, self._first_columns, split = layout.block.seat(builder)
        self._split, self._share = split, layout.key.rows // layout.block.splits
        # The first key of each of its fragments of scores.
        self._first_keys = [split * self._share + each for each in range(0, self._share, SIDE)]
        self._fetch = partial(fetch, builder, self._multiplier.group, batch=self._batch)
        self._parts = heads.query.depth.windows(layout.query.columns)

    def build(self) -> None:
        builder, layout, heads = self._builder, self._layout, self._heads
        if self._keeps_queries:
            self._fetch(heads.query, layout.query, rows=self._queries, depth=self._features(ZERO))()
        start = [*self._softmax.start(), *self._multiplier.zeros(builder, len(self._first_columns))]
        highest, total, *sums = builder.loop(heads.key.rows.windows(layout.key.rows), self._step, start)
        sums = self._softmax.normalized(highest, total, sums, self._split, layout.block.splits)
        layout.block.hand_on(builder, sums, self._queries, self._columns, self._finish)

    @property
    def _keeps_queries(self) -> bool:
        """Whether their tile holds them whole. Longer ones are staged in parts, for each tile of keys."""
        return self._parts.least == self._parts.most == 1

    def _features(self, part: Index) -> Window:
        return self._heads.query.depth.window(part, self._layout.query.columns)

    def _step(self, number: Index, carried: list[ir.Value]) -> list[ir.Value]:
        builder, layout, heads, multiplier = self._builder, self._layout, self._heads, self._multiplier
        keys = heads.key.rows.window(number, layout.key.rows)
        row, column = multiplier.place(builder)
        row += self._first_rows[0]
        zeros = multiplier.zeros(builder, len(self._first_keys))
        products = builder.loop(self._parts, partial(self._add_products, keys), zeros)
        put_value = self._fetch(heads.value, layout.value, rows=self._columns, depth=keys)
        found = self._scores(products, row, keys, [each + column for each in self._first_keys])
        weights, (highest, total, *sums) = self._softmax.add(found, *carried)
        barrier(builder)
        put_value()
        for start, scalars in zip(self._first_keys, weights, strict=True):
            value = pack(builder, converted(builder, scalars, multiplier.element))
            layout.weights.write(builder, multiplier.group, row, start + column, value)
        barrier(builder)
        first = self._first_keys[0]
        left, right = (
            Strip(layout.weights, self._first_rows, first),
            Strip(layout.value, self._first_columns, first),
        )
        return [highest, total, *multiplier.multiply(builder, left, right, self._share, sums)]

    def _add_products(self, keys: Window, part: Index, sums: list[ir.Value]) -> list[ir.Value]:
        builder, layout, heads, features = self._builder, self._layout, self._heads, self._features(part)
        puts = [self._fetch(heads.key, layout.key, rows=keys, depth=features)]
        if not self._keeps_queries:
            puts.append(self._fetch(heads.query, layout.query, rows=self._queries, depth=features))
        publish(builder, puts)
        left, right = Strip(layout.query, self._first_rows), Strip(layout.key, self._first_keys)
        return self._multiplier.multiply(builder, left, right, features.extent, sums)

    def _scores(
        self, products: Sequence[ir.Value], row: Index, keys: Window, columns: Sequence[Index]
    ) -> list[Scalars]:
        """Scale and mask one query's runs of products, which start at these columns."""
        builder, count = self._builder, self._multiplier.run
        (query,) = self._queries.clamped(row, 1)

        def compute(window: Window) -> list[ir.Value]:
            runs = ([query | each for each in window.clamped(column, count)] for column in columns)
            return [
                pack(builder, scores(builder, self._heads.loops, lanes(values), self._iterations(run)))
                for values, run in zip(products, runs, strict=True)
            ]

        has_mask = len(self._heads.loops.operation.inputs) > 4
        found = keys.load(builder, count, compute, products) if has_mask else compute(keys)
        lowest = builder.constant(self._multiplier.total, -math.inf)
        return [
            masked(builder, keys, column, lanes(each), lowest)
            for column, each in zip(columns, found, strict=True)
        ]

    def _finish(self, positions: list[Position], sums: Scalars) -> None:
        builder, operation = self._builder, self._heads.loops.operation
        results = converted(builder, sums, operation.outputs[0].tensor.element)
        provide(builder, operation, self._iterations(positions), [results])
        write(builder, self._heads.nest.writes, [self._batch | each for each in positions], [])

    def _iterations(self, positions: Sequence[Position]) -> list[Point]:
        return [located(self._heads.loops.iteration, self._batch | each) for each in positions]
