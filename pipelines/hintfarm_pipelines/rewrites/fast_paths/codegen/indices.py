"""Sizes, positions and addresses as polynomials, kept symbolic until the builder needs their value.

A size that is a multiple of 16 is written `16 * q`. So alignment, and the distance between two addresses, can
be read from the coefficients.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import count
from math import gcd, prod

from iree.compiler import ir

from hintfarm_core.ranges import Interval

MOST_INDEX = 2**63 - 1
_serials = count()


@dataclass(frozen=True, eq=False)
class Atom:
    """An integer that is no polynomial of others, and is never negative."""

    least: int
    most: int
    # It is a value of the kernel, or else this `arith` operation of its operands.
    value: ir.Value | None = None
    operation: str = ""
    operands: tuple["Index", ...] = ()
    serial: int = field(default_factory=lambda: next(_serials))

    @cached_property
    def variables(self) -> frozenset["Atom"]:
        return (
            frozenset().union(*(each.variables for each in self.operands))
            if self.operands
            else frozenset({self})
        )

    @cached_property
    def least_unless_empty(self) -> int:
        if not self.operands:
            return max(self.least, 1)
        left, right = self.operands[0].least_unless_empty, self.operands[-1]
        if self.operation == "arith.divui":
            return max(self.least, left // max(right.most, 1))
        return min(left, right.least_unless_empty) if self.operation == "arith.minui" else self.least

    @cached_property
    def order(self) -> tuple[int, int]:
        """Sorts what an outer loop knows before what an inner loop does."""
        return max((each.serial for each in self.variables), default=0), self.serial


# A product of atoms, in their order. The empty one is 1.
Monomial = tuple[Atom, ...]


class Index:
    """A sum of products of atoms, each with a coefficient."""

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = {monomial: factor for monomial, factor in terms.items() if factor}
        self._key = frozenset(self.terms.items())

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Index) and self._key == other._key

    def __add__(self, other: "Index | int") -> "Index":
        terms = self.terms.copy()
        for monomial, factor in as_index(other).terms.items():
            terms[monomial] = terms.get(monomial, 0) + factor
        return Index(terms)

    def __sub__(self, other: "Index | int") -> "Index":
        return self + other * -1

    def __mul__(self, other: "Index | int") -> "Index":
        terms: dict[Monomial, int] = {}
        for left, a in self.terms.items():
            for right, b in as_index(other).terms.items():
                both = left + right
                monomial = tuple(sorted(both, key=lambda atom: atom.order)) if left and right else both
                terms[monomial] = terms.get(monomial, 0) + a * b
        return Index(terms)

    def __floordiv__(self, other: "Index | int") -> "Index":
        return _divide(self, as_index(other))[0]

    def __mod__(self, other: "Index | int") -> "Index":
        return _divide(self, as_index(other))[1]

    @cached_property
    def least(self) -> int:
        return sum(
            factor * prod(atom.least if factor > 0 else atom.most for atom in monomial)
            for monomial, factor in self.terms.items()
        )

    @cached_property
    def least_unless_empty(self) -> int:
        """The least value of an index that is made of sizes, if none of those is 0."""
        return sum(
            factor * prod(atom.least_unless_empty if factor > 0 else atom.most for atom in monomial)
            for monomial, factor in self.terms.items()
        )

    @cached_property
    def most(self) -> int:
        return -(self * -1).least

    @cached_property
    def variables(self) -> frozenset[Atom]:
        return frozenset().union(*(atom.variables for monomial in self.terms for atom in monomial))

    @property
    def constant(self) -> int | None:
        """Its value, if it has no atoms."""
        return None if any(self.terms) else self.terms.get((), 0)

    @property
    def divisor(self) -> int:
        """The largest number that it is known to be a multiple of."""
        return gcd(*self.terms.values())

    def is_multiple_of(self, divisor: int) -> bool:
        return self.divisor % divisor == 0

    def split(self, divisor: int) -> tuple["Index", "Index"]:
        """Write it as `whole * divisor + rest`, with as much in `whole` as the coefficients allow."""
        whole = Index(
            {key: factor // divisor for key, factor in self.terms.items() if not key or factor % divisor == 0}
        )
        return whole, self - whole * divisor


class Loop(Index):
    """The variable of a loop that is planned but not built: it has no value."""

    def __init__(self, size: Index) -> None:
        self._atom = Atom(0, max(size.most - 1, 0))
        super().__init__({(self._atom,): 1})
        self.size = size

    def moves(self, index: Index) -> bool:
        return self._atom in index.variables

    def is_contiguous_in(self, address: Index) -> bool:
        return self.moves(address) and not self.moves(address - self)


Point = tuple[Index, ...]
# A value for each of some loops.
Position = dict[Index, Index]


@cache
def _constant(value: int) -> Index:
    return Index({(): value})


def as_index(value: Index | int) -> Index:
    return value if isinstance(value, Index) else _constant(value)


ZERO, ONE = as_index(0), as_index(1)


def variable(value: ir.Value, least: int, most: int) -> Index:
    return as_index(least) if least == most else Index({(Atom(least, most, value),): 1})


def multiple(value: ir.Value, values: Interval) -> Index:
    """A value that the hints speak of, as a multiple of its divisor."""
    whole, divisor = variable(value, values.min, values.max), values.multiple
    if whole.constant is not None or divisor <= 1:
        return whole
    return (
        _derived("arith.divui", whole, as_index(divisor), values.min // divisor, values.max // divisor)
        * divisor
    )


def unknown(operands: Iterable[Index]) -> Index:
    """Some function of the operands, for planning only."""
    return Index({(Atom(0, MOST_INDEX, operands=(ZERO, *operands)),): 1})


def product(factors: Iterable[Index]) -> Index:
    return prod(factors, start=ONE)


def ceildiv(dividend: Index, divisor: int) -> Index:
    return (dividend + (divisor - 1)) // divisor


def minimum(left: Index, right: Index | int) -> Index:
    """Neither may be negative when the kernel runs."""
    right = as_index(right)
    if (right - left).least >= 0:
        return left
    if (left - right).least >= 0:
        return right
    least, most = max(min(left.least, right.least), 0), min(left.most, right.most)
    return _derived("arith.minui", left, right, least, most)


def complement(bit: Index) -> Index:
    """Give 1 for 0 and 0 for 1, as one atom, so that no product with it has a negative term."""
    return _derived("arith.subi", ONE, bit, 1 - bit.most, 1 - bit.least)


def linearize(point: Sequence[Index], shape: Sequence[Index]) -> Index:
    """The place of a point in row-major order."""
    place = ZERO
    for index, size in zip(point, shape, strict=True):
        place = place * size + index
    return place


def delinearize(place: Index, shape: Sequence[Index]) -> Point:
    """The point at a place in row-major order. Past the end, only its first index is out of range."""
    inner: list[Index] = []
    for size in reversed(shape[1:]):
        inner.insert(0, place % size)
        place //= size
    return (place, *inner)[: len(shape)]


def located(point: Point, position: Position) -> Point:
    """Put values in the place of the loops of a point that has only loops and constants."""
    return tuple(position.get(each, each) for each in point)


@cache
def _derived(operation: str, left: Index, right: Index, least: int, most: int) -> Index:
    if least == most:
        return as_index(least)
    return Index({(Atom(least, most, operation=operation, operands=(left, right)),): 1})


@cache
def _divide(dividend: Index, divisor: Index) -> tuple[Index, Index]:
    """When the kernel runs, the dividend must not be negative and the divisor must be positive."""
    whole, rest = dividend.split(divisor.constant) if divisor.constant else (ZERO, dividend)
    if rest.least < 0:
        whole, rest = ZERO, dividend
    if rest.least >= 0 and rest.most < divisor.least:
        return whole, rest
    least, most = max(rest.least, 0) // max(divisor.most, 1), rest.most // max(divisor.least, 1)
    return (
        whole + _derived("arith.divui", rest, divisor, least, most),
        _derived("arith.remui", rest, divisor, 0, max(min(rest.most, divisor.most - 1), 0)),
    )
