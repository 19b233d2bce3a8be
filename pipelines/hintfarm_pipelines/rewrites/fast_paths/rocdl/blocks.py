"""Deals a block of sums out to a workgroup's subgroups, and hands the finished sums to the consumers.

The sums pass through shared memory on their way out. So neighbouring threads store neighbouring elements, and
the consumers are compiled once, in a loop, and not once for each register.

Invariant: each valid element of the block is handed on exactly once, with the shares of all subgroups added.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_pipelines.iree.matrix_instructions import SIDE
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import (
    ONE,
    Index,
    Position,
    as_index,
    ceildiv,
    delinearize,
)
from hintfarm_pipelines.rewrites.fast_paths.codegen.vectors import WIDTH, Scalars, lanes
from hintfarm_pipelines.rewrites.fast_paths.rocdl.multipliers import Multiplier
from hintfarm_pipelines.rewrites.fast_paths.rocdl.windows import Window
from hintfarm_pipelines.rewrites.fast_paths.rocdl.workgroup import Tile, barrier

# Takes the sums at some positions.
Consumer = Callable[[list[Position], Scalars], None]


class Block(NamedTuple):
    """The subgroups form a grid over the rows, the columns and the summed axis."""

    multiplier: Multiplier
    rows: int
    columns: int
    down: int
    across: int
    splits: int

    @staticmethod
    def dealt(multiplier: Multiplier, rows: int, columns: int) -> "Block":
        """Give each subgroup the part that needs the fewest reads. Those left over split the sum."""
        # Without matrix instructions a lane reads each of its columns itself.
        column_cost = 1 if multiplier.instruction else multiplier.run
        down = across = 1
        while down * across < multiplier.group.subgroups and max(rows // down, columns // across) > SIDE:
            if columns // across > SIDE and columns // across * column_cost >= rows // down:
                across *= 2
            else:
                down *= 2
        return Block(multiplier, rows, columns, down, across, multiplier.group.subgroups // (down * across))

    def given(self, shared_bytes: int) -> "Block":
        """Return it in a workgroup that has this much shared memory."""
        group = self.multiplier.group._replace(shared_bytes=shared_bytes)
        return self._replace(multiplier=self.multiplier._replace(group=group))

    @property
    def fragments(self) -> tuple[int, int]:
        """How many fragments a subgroup holds, down and across."""
        return self.rows // (SIDE * self.down), self.columns // (SIDE * self.across)

    def seat(self, builder: Builder) -> tuple[list[Index], list[Index], Index]:
        """Return the first rows and columns of this subgroup's fragments, and the number of its split."""
        subgroup = self.multiplier.group.subgroup(builder)
        split, down, across = delinearize(
            subgroup, [as_index(each) for each in (self.splits, self.down, self.across)]
        )
        rows = [(down + each * self.down) * SIDE for each in range(self.fragments[0])]
        return rows, [(across + each * self.across) * SIDE for each in range(self.fragments[1])], split

    def exit_tile(self, room: int) -> Tile:
        """Return the tile that the sums leave through: as many rows of fragments as fit, and at least one."""
        rows = self.rows
        while (
            tile := Tile(self.multiplier.total, rows * self.splits, self.columns)
        ).end > room and rows > SIDE * self.down:
            rows //= 2
        return tile

    def hand_on(
        self, builder: Builder, sums: Sequence[ir.Value], rows: Window, columns: Window, consume: Consumer
    ) -> None:
        group = self.multiplier.group
        tile = self.exit_tile(group.shared_bytes)
        height = tile.rows // self.splits
        first_rows, first_columns, split = self.seat(builder)
        row, column = self.multiplier.place(builder)
        places = [(top + row + split * height, left + column) for top in first_rows for left in first_columns]
        turns = self.rows // height
        count = len(sums) // turns

        def take_turn(turn: Index) -> None:
            barrier(builder)
            for each in range(turns):
                with builder.when([(as_index(each), turn + 1), (turn, as_index(each + 1))]):
                    for place, value in zip(places, sums[each * count :][:count], strict=False):
                        tile.write(builder, group, *place, value)
            barrier(builder)
            top = turn * height
            part = Window(rows.span, rows.start + top, height, rows.is_whole)
            self._consume(builder, tile, part, columns, consume)

        builder.each(ceildiv(rows.valid, height) if turns > 1 else ONE, take_turn)

    def _consume(
        self, builder: Builder, tile: Tile, rows: Window, columns: Window, consume: Consumer
    ) -> None:
        """Keep each thread in one run of columns, and let it step down the rows."""
        group, run = self.multiplier.group, WIDTH
        across = min(1 << (self.columns // run - 1).bit_length(), group.threads)
        thread = group.thread(builder)
        add = "arith.addf" if isinstance(tile.element, ir.FloatType) else "arith.addi"

        def visit(column: Index, positions: list[Position]) -> None:
            def one_row(row: Index) -> None:
                shares = [
                    tile.read(builder, group, row + split * rows.extent, column, len(positions))
                    for split in range(self.splits)
                ]
                total = reduce(partial(builder.create, add, shares[0].type), shares)
                (position,) = rows.span.positions(rows.start + row)
                consume([position | each for each in positions], lanes(total))

            builder.each(rows.valid, one_row, thread // across, group.threads // across)

        column = thread % across * run
        with builder.when([(column, as_index(self.columns))]):
            columns.visit(builder, column, run, visit)
