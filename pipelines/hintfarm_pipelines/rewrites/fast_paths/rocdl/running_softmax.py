"""Keeps a softmax over scores that arrive a tile at a time, for the query whose row a lane holds.

Invariant: the total and the sums are those of the weights `exp(score - highest)` of all the scores so far.
The highest score is the same in all the lanes of a row, and each has its own part of the total.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce

from iree.compiler import ir

from hintfarm_pipelines.iree.matrix_instructions import SIDE
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import ZERO, Index
from hintfarm_pipelines.rewrites.fast_paths.codegen.vectors import Scalars, alone, lanes, pack
from hintfarm_pipelines.rewrites.fast_paths.rocdl.multipliers import Multiplier
from hintfarm_pipelines.rewrites.fast_paths.rocdl.workgroup import Tile, barrier

# Finite, so that a row whose first scores are all masked gets the weights 0, and not NaN.
_LOWEST = -3.4028234663852886e38


class RunningSoftmax:
    def __init__(self, builder: Builder, multiplier: Multiplier) -> None:
        self._builder, self._multiplier, self._f32 = builder, multiplier, multiplier.total
        # NaN need not win here: its weight is NaN whatever the highest score is.
        self._max = partial(builder.create, "arith.maxnumf", self._f32)
        self._add = partial(builder.create, "arith.addf", self._f32)
        self._mul = partial(builder.create, "arith.mulf", self._f32)

    def start(self) -> list[ir.Value]:
        """Return the highest score and the total before any key."""
        return [self._builder.constant(self._f32, each) for each in (_LOWEST, 0.0)]

    def add(
        self, scores: Sequence[Scalars], highest: ir.Value, total: ir.Value, *sums: ir.Value
    ) -> tuple[list[Scalars], list[ir.Value]]:
        """Return the weights of some runs of scores, and the new highest score, total and rescaled sums."""
        values = [[alone(self._builder, each) for each in run] for run in scores]
        raised = self._across_row(
            reduce(self._max, (each for run in values for each in run), highest), self._max
        )
        weights = [[self._weight(each, raised) for each in run] for run in values]
        factor = self._weight(highest, raised)
        total = reduce(self._add, (each for run in weights for each in run), self._mul(total, factor))
        return [list(run) for run in weights], [raised, total, *self._scaled(sums, factor)]

    def normalized(
        self, highest: ir.Value, total: ir.Value, sums: Sequence[ir.Value], split: Index, splits: int
    ) -> list[ir.Value]:
        """Scale the sums so that those of the subgroups that split the keys add up to the result."""
        builder, group = self._builder, self._multiplier.group
        total, own = self._across_row(total, self._add), builder.constant(self._f32, 1.0)
        if splits > 1:
            tile, row = Tile(self._f32, SIDE, 2 * splits), self._multiplier.place(builder)[0]
            barrier(builder)
            tile.write(builder, group, row, split * 2, pack(builder, [highest, total]))
            barrier(builder)
            pairs = [alone(builder, each) for each in lanes(tile.read(builder, group, row, ZERO, 2 * splits))]
            overall = reduce(self._max, pairs[::2])
            factors = [self._weight(each, overall) for each in pairs[::2]]
            total, own = (
                reduce(self._add, map(self._mul, pairs[1::2], factors)),
                self._weight(highest, overall),
            )
        # A row with a key has a total of at least 1. One whose keys are all masked gives zeros, as in IREE.
        total = self._max(total, builder.constant(self._f32, 1.0))
        return self._scaled(sums, builder.create("arith.divf", self._f32, own, total))

    def _weight(self, score: ir.Value, highest: ir.Value) -> ir.Value:
        builder = self._builder
        below = builder.create("arith.subf", self._f32, score, highest)
        return builder.create(
            "rocdl.exp2", self._f32, self._mul(below, builder.constant(self._f32, math.log2(math.e)))
        )

    def _across_row(self, value: ir.Value, combine: "partial[ir.Value]") -> ir.Value:
        group = self._multiplier.group
        return group.reduce(self._builder, value, combine, group.lanes, SIDE)

    def _scaled(self, sums: Sequence[ir.Value], factor: ir.Value) -> list[ir.Value]:
        factors = pack(self._builder, [factor] * self._multiplier.run)
        return [self._builder.create("arith.mulf", each.type, each, factors) for each in sums]
