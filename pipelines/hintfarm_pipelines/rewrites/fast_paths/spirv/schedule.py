"""Says which thread computes which tile of a nest."""

from typing import NamedTuple

from hintfarm_pipelines.rewrites.fast_paths.codegen.axes import Axis, Part, crossed
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Less
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import (
    Index,
    as_index,
    ceildiv,
    delinearize,
    minimum,
    product,
)

# Whole subgroups on every GPU, and within Vulkan's smallest limit.
THREADS = 64


class Seat(NamedTuple):
    """A thread's place in its team."""

    team: Index
    lane: Index


class Tile(NamedTuple):
    parts: list[Part]
    # Under which the team has a tile of its own.
    conditions: list[Less]
    # Its number along the rows, and its parts without the rows.
    row: Index
    one_row: list[Part]


class Schedule(NamedTuple):
    """A team of `lanes` threads has one tile, and shares out the loops of its reductions.

    Tiles are numbered along `band` columns first and then down the rows. So neighbouring threads touch
    neighbouring addresses. Where the band is the whole workgroup, all its threads have the same rows, and
    one load of a row's operand serves them all.
    """

    columns: Axis
    rows: Axis
    batch: Axis
    band: int = 1
    lanes: int = 1
    # The lanes of a team are neighbours, which suits a reduction along contiguous memory.
    lanes_are_adjacent: bool = True

    @property
    def teams(self) -> int:
        return THREADS // self.lanes

    @property
    def width(self) -> int:
        return self.columns.width * self.rows.width * self.batch.width

    @property
    def pieces(self) -> Index:
        return ceildiv(self._slots, self.teams)

    def seat(self, thread: Index) -> Seat:
        if self.lanes_are_adjacent:
            return Seat(thread // self.lanes, thread % self.lanes)
        return Seat(thread % self.teams, thread // self.teams)

    def thread(self, seat: Seat) -> Index:
        return (
            seat.team * self.lanes + seat.lane
            if self.lanes_are_adjacent
            else seat.lane * self.teams + seat.team
        )

    def tile(self, piece: Index, team: Index) -> "Tile":
        """Return a team's tile.

        A team that has none must still reach the barriers of its workgroup. It gets another team's tile.
        """
        slot, conditions = piece * self.teams + team, []
        if not self._slots.is_multiple_of(self.teams):
            conditions.append((slot, self._slots))
            slot = slot if self.lanes == 1 else minimum(slot, self._slots - 1)
        batch, bands, row, column = delinearize(slot, self._shape)
        column += bands * self.band
        if not self.columns.tiles.is_multiple_of(self.band):
            conditions.append((column, self.columns.tiles))
            column = column if self.lanes == 1 else minimum(column, self.columns.tiles - 1)
        outer, inner = self.batch.tile_at(batch), self.columns.tile_at(column)
        return Tile(crossed(outer, self.rows.tile_at(row), inner), conditions, row, crossed(outer, inner))

    @property
    def _shape(self) -> tuple[Index, Index, Index, Index]:
        return self.batch.tiles, ceildiv(self.columns.tiles, self.band), self.rows.tiles, as_index(self.band)

    @property
    def _slots(self) -> Index:
        return product(self._shape)
