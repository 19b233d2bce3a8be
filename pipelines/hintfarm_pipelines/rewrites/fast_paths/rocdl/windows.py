"""Cuts some loops, taken as one long one, into windows, and keeps every access inside the loops at the edge.

Invariant: a position that is handed out is valid. One past the end is replaced by a valid one for a load, and
left out for a store.
"""

from collections.abc import Callable, Sequence
from math import gcd
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder, Less
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import (
    ZERO,
    Index,
    Loop,
    Point,
    Position,
    as_index,
    ceildiv,
    delinearize,
    minimum,
    product,
)

_MOST_NARROW = 2**32 - 1


def unravel(place: Index, shape: Sequence[Index]) -> Point:
    """Delinearize. A size past the place's bound is cut to that, so a workgroup id is divided in 32 bits."""
    is_narrow = place.most < _MOST_NARROW
    return delinearize(place, [minimum(each, place.most + 1) if is_narrow else each for each in shape])


class Span(NamedTuple):
    """Some loops in row-major order. With none it has one position."""

    loops: tuple[Loop, ...]

    @property
    def size(self) -> Index:
        return product(each.size for each in self.loops)

    def contiguous(self, address: Index) -> "Span":
        """Return the last loops, as far as an address grows by one from each position to the next."""
        count = 0
        for loop in reversed(self.loops):
            if loop.moves(address - loop * Span(self.loops[len(self.loops) - count :]).size):
                break
            count += 1
        return Span(self.loops[len(self.loops) - count :])

    def run(self, address: Index, most: int) -> int:
        """Return how many positions, up to a power of two, are neighbours at an address."""
        part = self.contiguous(address)
        return most if part.loops and part == self else gcd(most, part.size.divisor)

    def positions(self, start: Index, count: int = 1) -> list[Position]:
        """List a run of positions. Its length must divide its start."""
        shared: Position = {}
        for number, loop in enumerate(self.loops[:-1], 1):
            inner = Span(self.loops[number:]).size
            if not inner.is_multiple_of(count):
                rest = Span(self.loops[number - 1 :])
                return [shared | each for place in range(count) for each in rest.positions(start + place)]
            shared[loop], runs = unravel(start // count, [loop.size, inner // count])
            start = runs * count
        return [shared | dict.fromkeys(self.loops[-1:], start + each) for each in range(count)]

    def windows(self, extent: int) -> Index:
        return ceildiv(self.size, extent)

    def window(self, number: Index, extent: int) -> "Window":
        """Take one of the `windows`."""
        start = ZERO if self.size.most <= extent else number * extent
        return Window(self, start, extent, self.size.is_multiple_of(extent))


class Window(NamedTuple):
    """`extent` positions from `start`, of which at least the first is valid. Offsets count from its start."""

    span: Span
    start: Index
    extent: int
    # All of its positions are valid.
    is_whole: bool

    @property
    def valid(self) -> Index:
        """The number of its valid positions."""
        return ZERO + self.extent if self.is_whole else minimum(self.span.size - self.start, self.extent)

    def holds(self, offset: Index) -> list[Less]:
        """Return the conditions under which a position is valid."""
        return [] if self.is_whole else [(offset, self.valid)]

    def is_ragged(self, count: int) -> bool:
        """Say whether the edge can lie inside a run."""
        return not (self.is_whole or self.span.size.is_multiple_of(count))

    def clamped(self, offset: Index, count: int) -> list[Position]:
        """List the positions of a run, whose offset is a multiple of its length, to load at."""
        if self.is_ragged(count):
            return [each for place in range(count) for each in self.clamped(offset + place, 1)]
        if not self.is_whole:
            left = (self.span.size - self.start) // count
            offset = minimum(offset // count, minimum(left - 1, self.extent // count - 1)) * count
        return self.span.positions(self.start + offset, count)

    def load(
        self,
        builder: Builder,
        count: int,
        load: Callable[["Window"], Sequence[ir.Value]],
        blanks: Sequence[ir.Value],
    ) -> Sequence[ir.Value]:
        """Build loads of runs twice where they can cross the edge, so that whole windows keep wide ones."""
        if not self.is_ragged(count) or self.span.size.most < self.extent:
            return load(self)
        whole = builder.choose(
            self.holds(as_index(self.extent - 1)), lambda: load(self._replace(is_whole=True)), blanks
        )
        return builder.choose([(self.valid, as_index(self.extent))], lambda: load(self), whole)

    def visit(
        self, builder: Builder, offset: Index, count: int, visit: Callable[[Index, list[Position]], None]
    ) -> None:
        """Build code for the valid positions of a run: for all at once, or for one at a time at the edge."""
        last = offset + (count - 1)
        with builder.when(self.holds(last)):
            visit(offset, self.span.positions(self.start + offset, count))
        if self.is_ragged(count):
            with builder.when([(self.valid, last + 1)]):
                builder.each(
                    self.valid, lambda one: visit(one, self.span.positions(self.start + one)), offset
                )
