"""Builds attention as an online softmax, so that its scores never leave the workgroup.

A team of threads has a few queries, and walks the keys in blocks. Each lane scores some keys of a block. The
lanes agree on each query's highest score and exchange their weights through workgroup memory. Then each lane
adds the weighted values to its own columns of the result.

Invariant: a key past the end changes no highest score, and its weight and value are never read. A query whose
keys are all masked gives 0.
"""

from functools import partial, reduce
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_pipelines.rewrites.fast_paths.codegen import vectors
from hintfarm_pipelines.rewrites.fast_paths.codegen.attention import (
    AttentionLoops,
    converted,
    filled,
    floats,
    scores,
)
from hintfarm_pipelines.rewrites.fast_paths.codegen.axes import Axis, crossed, positions_of
from hintfarm_pipelines.rewrites.fast_paths.codegen.buffers import Shared
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder
from hintfarm_pipelines.rewrites.fast_paths.codegen.elements import provide
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import (
    ONE,
    ZERO,
    Index,
    Loop,
    Point,
    Position,
    as_index,
    ceildiv,
    located,
    minimum,
    product,
)
from hintfarm_pipelines.rewrites.fast_paths.codegen.nest import Nest, write
from hintfarm_pipelines.rewrites.fast_paths.codegen.paths import Below, Path
from hintfarm_pipelines.rewrites.fast_paths.codegen.tensors import UnsupportedError
from hintfarm_pipelines.rewrites.fast_paths.codegen.vectors import WIDTH, Scalars, compute
from hintfarm_pipelines.rewrites.fast_paths.spirv.schedule import THREADS, Schedule
from hintfarm_pipelines.rewrites.fast_paths.spirv.tiles import vector_run

# With fewer queries to a head than this, each gets a whole workgroup.
_FEW_QUERIES = 8
_LOWEST_F32 = -3.4028234663852886e38
_LEAST_NORMAL_F32 = 2.0**-126


class _Layout(NamedTuple):
    # Its tile is a team's queries, and its batch has `block` as a further loop.
    schedule: Schedule
    # A lane has one tile. A value with more tiles than there are lanes takes several teams.
    columns: Axis
    block: Loop
    # For each lane, in each block of keys.
    keys: int


def attention_paths(nest: Nest, loops: AttentionLoops) -> list[Path]:
    everything, columns = set(nest.loops), product(each.size for each in loops.columns)
    for each in nest.writes:
        if each.loops != everything and (each.loops != everything - set(loops.columns) or not columns.least):
            raise UnsupportedError("results of different shapes")
    run = vector_run(loops.columns, nest.accesses)
    wide = Axis.cut(loops.columns, run, 2 * WIDTH if columns.least > 16 * WIDTH else WIDTH)
    narrow = Axis.cut(loops.columns, 1, min(ceildiv(columns, THREADS).most, WIDTH))
    few = Below(product(each.size for each in loops.rows), _FEW_QUERIES, "queries for each key")
    return [
        _path(nest, loops, "few queries", _layout(loops, narrow, THREADS, 1))._replace(condition=few),
        _path(nest, loops, "query tiles", _layout(loops, wide, 8 if wide.tiles.most <= 8 else 16, WIDTH)),
    ]


def _layout(loops: AttentionLoops, columns: Axis, lanes: int, side: int) -> _Layout:
    block = Loop(ceildiv(columns.tiles, lanes))
    rows, batch = Axis.cut(loops.rows, 1, side), Axis.cut((*loops.batch, block))
    return _Layout(Schedule(Axis.cut(()), rows, batch, lanes=lanes), columns, block, side)


def _path(nest: Nest, loops: AttentionLoops, name: str, layout: _Layout) -> Path:
    return Path(name, layout.schedule.pieces, partial(_build, nest, loops, layout))


def _build(nest: Nest, loops: AttentionLoops, layout: _Layout, builder: Builder, piece: Index) -> None:
    seat = layout.schedule.seat(builder.thread(THREADS))
    rows, has_rows, _, _ = layout.schedule.tile(piece, seat.team)
    tile = rows[0].positions[0][layout.block] * layout.schedule.lanes + seat.lane
    columns = layout.columns.tile_at(minimum(tile, layout.columns.tiles - 1))
    _Thread(nest, loops, layout, builder, positions_of(rows), positions_of(columns)).attend()
    whole = [each for each in nest.writes if each.loops == set(nest.loops)]
    with builder.when([*has_rows, (tile, layout.columns.tiles)]):
        for part in crossed(rows, columns):
            write(builder, whole, part.positions, part.guard)
        for part in rows if (others := [each for each in nest.writes if each not in whole]) else ():
            write(builder, others, part.positions, [*part.guard, (tile, ONE)])


class _Thread:
    """Builds one thread's code.

    Its state is three lists: for each query and column a weighted sum, and for each query the highest score
    and the sum of the weights so far.
    """

    def __init__(
        self,
        nest: Nest,
        loops: AttentionLoops,
        layout: _Layout,
        builder: Builder,
        rows: list[Position],
        columns: list[Position],
    ) -> None:
        self._loops, self._layout, self._builder = loops, layout, builder
        self._rows, self._columns = rows, columns
        self._seat = layout.schedule.seat(builder.thread(THREADS))
        self._keys = Axis.cut(loops.keys)
        self._features = Axis.cut(loops.features, vector_run(loops.features, nest.reduced_reads))
        self._block = layout.schedule.lanes * layout.keys

    def attend(self) -> None:
        builder, operation = self._builder, self._loops.operation
        tile, rows = self._iterations(self._columns), self._iterations([{}])
        if operation.is_online:
            state = [
                floats(builder, *each) for each in zip(operation.outputs, (tile, rows, rows), strict=True)
            ]
        else:
            state = [
                filled(builder, 0.0, len(tile)),
                *(filled(builder, each, len(rows)) for each in (_LOWEST_F32, 0.0)),
            ]
        sums, highest, total = vectors.repeat(
            builder, self._keys.size, self._add_block, state, 0, self._block
        )
        if operation.is_online:
            results = [sums, self._spread(highest), self._spread(total)]
        else:
            # The total is 0, at least 1, or NaN.
            total = compute(builder, "arith.addf", total, filled(builder, _LEAST_NORMAL_F32, len(rows)))
            results = [compute(builder, "arith.divf", sums, self._spread(total))]
        typed = zip(results, operation.outputs, strict=True)
        provide(
            builder,
            operation,
            tile,
            [converted(builder, each, output.tensor.element) for each, output in typed],
        )

    def _add_block(self, start: Index, state: list[Scalars]) -> list[Scalars]:
        builder, schedule, count = self._builder, self._layout.schedule, self._layout.keys
        sums, before, total = state
        places = [self._seat.lane + turn * schedule.lanes for turn in range(count)]
        # A key past the end stands in for the last, which is in this block too.
        found = self._scores([self._keys.part_at(start + each).positions[0] for each in places])
        by_key = [found[turn::count] for turn in range(count)]
        highest = self._highest(before, by_key)
        weights = Shared(builder, "weights", ir.F32Type.get(), THREADS * count, len(self._rows))
        for place, some in zip(places, by_key, strict=True):
            weights.store(place * schedule.teams + self._seat.team, self._weights(some, highest))
        builder.barrier()

        def add_key(place: Index, carried: list[Scalars]) -> list[Scalars]:
            weight, (key,) = (
                weights.load(place * schedule.teams + self._seat.team),
                self._keys.run_at(start + place),
            )
            values = floats(
                builder,
                self._loops.operation.inputs[2],
                self._iterations([key | each for each in self._columns]),
            )
            weighted = compute(builder, "arith.mulf", self._spread(weight), values)
            return [
                compute(builder, "arith.addf", *each)
                for each in zip(carried, (weighted, weight), strict=True)
            ]

        decay = self._weights(before, highest)
        kept = [
            compute(builder, "arith.mulf", *each) for each in ((sums, self._spread(decay)), (total, decay))
        ]
        sums, total = vectors.repeat(builder, minimum(self._keys.size - start, self._block), add_key, kept)
        return [sums, highest, total]

    def _scores(self, keys: list[Position]) -> Scalars:
        builder = self._builder

        def add_features(number: Index, carried: list[Scalars]) -> list[Scalars]:
            (sums,) = carried
            for feature in self._features.run_at(number):
                iterations = self._iterations([key | feature for key in keys])
                factors = [floats(builder, each, iterations) for each in self._loops.operation.inputs[:2]]
                sums = compute(builder, "arith.addf", sums, compute(builder, "arith.mulf", *factors))
            return [sums]

        zeros = filled(builder, 0.0, len(self._rows) * len(keys))
        (products,) = vectors.repeat(builder, self._features.runs, add_features, [zeros])
        return scores(builder, self._loops, products, self._iterations(keys))

    def _highest(self, before: Scalars, by_key: list[Scalars]) -> Scalars:
        """Find each query's highest score. The barrier also ends the reads of the last block's weights."""
        builder, schedule = self._builder, self._layout.schedule
        memory = Shared(builder, "highest", ir.F32Type.get(), THREADS, len(self._rows))
        higher = partial(compute, builder, "arith.maxnumf")

        def add_lane(lane: Index, carried: list[Scalars]) -> list[Scalars]:
            return [higher(carried[0], memory.load(schedule.thread(self._seat._replace(lane=lane))))]

        memory.store(builder.thread(THREADS), reduce(higher, by_key))
        builder.barrier()
        return vectors.repeat(builder, as_index(schedule.lanes), add_lane, [before])[0]

    def _weights(self, found: Scalars, highest: Scalars) -> Scalars:
        below = compute(self._builder, "arith.subf", found, highest)
        return compute(self._builder, "math.exp2" if self._loops.in_base_two else "math.exp", below)

    def _spread(self, by_row: Scalars) -> Scalars:
        return [each for each in by_row for _ in self._columns]

    def _iterations(self, positions: list[Position]) -> list[Point]:
        """Combine each query with each position. The loops that neither names do not matter to the caller."""
        others = {each: ZERO for each in self._loops.iteration if each.constant is None}
        return [
            located(self._loops.iteration, others | row | each) for row in self._rows for each in positions
        ]
