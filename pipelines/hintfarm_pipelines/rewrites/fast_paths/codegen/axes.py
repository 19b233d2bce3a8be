"""Cuts some loops, taken as one long one, into the tiles that threads hold in registers."""

from collections.abc import Sequence
from itertools import product as combinations
from math import gcd, prod
from typing import NamedTuple

from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Less
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import (
    Index,
    Loop,
    Position,
    ceildiv,
    delinearize,
    minimum,
    product,
)


class Part(NamedTuple):
    """Positions that are inside the result together or not at all.

    Where the guard fails they are those of another part, so it is safe to load at them, but not to store.
    """

    positions: list[Position]
    guard: list[Less]

    def __and__(self, other: "Part") -> "Part":
        """Combine with a part of other loops, whose positions change fastest."""
        pairs = combinations(self.positions, other.positions)
        return Part([mine | theirs for mine, theirs in pairs], self.guard + other.guard)


class Axis(NamedTuple):
    """A run is a block of neighbouring positions that divides the loops evenly. A tile is `repeat` runs.

    Unless it is compact, a tile's runs lie far apart. Then the same run of neighbouring tiles, which
    neighbouring threads have, lies side by side in memory.
    """

    loops: tuple[Loop, ...]
    # How far a run reaches along each loop.
    extents: tuple[int, ...]
    repeat: int = 1
    is_compact: bool = False

    @staticmethod
    def cut(loops: Sequence[Loop], run: int = 1, tile: int = 1) -> "Axis":
        """Make runs of at most `run` positions along the last loops, and tiles of about `tile`."""
        extents = [1] * len(loops)
        for place in reversed(range(len(loops))):
            room, size = run // prod(extents), loops[place].size
            is_whole = size.constant is not None and size.constant <= room
            extents[place] = size.divisor if is_whole else gcd(size.divisor, 1 << room.bit_length() - 1)
            if not is_whole:
                break
        axis = Axis(tuple(loops), tuple(extents))
        return axis._replace(repeat=max(min(tile // axis.run, axis.runs.most), 1))

    @property
    def size(self) -> Index:
        return product(each.size for each in self.loops)

    @property
    def run(self) -> int:
        return prod(self.extents)

    @property
    def width(self) -> int:
        """The number of positions in a tile."""
        return self.run * self.repeat

    @property
    def runs(self) -> Index:
        return self.size // self.run

    @property
    def tiles(self) -> Index:
        return ceildiv(self.runs, self.repeat)

    def run_at(self, number: Index) -> list[Position]:
        shape = [loop.size // extent for loop, extent in zip(self.loops, self.extents, strict=True)]
        starts = zip(delinearize(number, shape), self.extents, strict=True)
        ranges = [[start * extent + each for each in range(extent)] for start, extent in starts]
        return [dict(zip(self.loops, point, strict=True)) for point in combinations(*ranges)]

    def part_at(self, number: Index) -> Part:
        """Take a run whose number may lie past the end."""
        return Part(self.run_at(minimum(number, self.runs - 1)), [(number, self.runs)])

    def tile_at(self, number: Index) -> list[Part]:
        """Take a tile, whose number must be less than `tiles`."""
        parts = []
        for turn in range(self.repeat):
            run = number * self.repeat + turn if self.is_compact else number + self.tiles * turn
            is_inside = (
                turn == 0
                or self.runs.is_multiple_of(self.repeat)
                or (not self.is_compact and (self.runs - self.tiles * (turn + 1)).least >= 0)
            )
            parts.append(Part(self.run_at(run), []) if is_inside else self.part_at(run))
        return parts


def crossed(*tiles: Sequence[Part]) -> list[Part]:
    """Combine tiles along several axes into one. The last axis changes fastest."""
    parts = [Part([{}], [])]
    for tile in tiles:
        parts = [outer & inner for outer in parts for inner in tile]
    return parts


def positions_of(parts: Sequence[Part]) -> list[Position]:
    return [position for part in parts for position in part.positions]
