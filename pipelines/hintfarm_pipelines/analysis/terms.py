"""Represents integers as polynomials over unknowns, so that facts such as `id < count` are not lost.

Intervals alone cannot show that a grid-stride loop runs once: its start, end and step all vary with the same
dimension. As polynomials they cancel.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import count
from math import gcd
from operator import mul
from typing import NamedTuple

from hintfarm_core.ranges import Interval, ceildiv

# Past these, precision is given up, so that no input makes the analysis slow.
_MOST_MONOMIALS = 16
_MOST_FACTORS = 6
_MOST_SUBSTITUTIONS = 7

_ONE = Interval.of(1)
_serials = count()


class Bound(NamedTuple):
    """The fraction `numerator / denominator`."""

    numerator: "Term"
    denominator: int = 1


@dataclass(frozen=True, eq=False, slots=True)
class _Unknown:
    # Bounds mention only unknowns with lower serials, so substituting them comes to an end.
    serial: int
    range: Interval
    at_least: Sequence[Bound]
    at_most: Sequence[Bound]


# A product of unknowns, in the order of their serials. The empty one is 1.
_Monomial = tuple[_Unknown, ...]


class Term:
    """A sum of products of unknowns, each with a coefficient. `range` holds every value that it can take."""

    __slots__ = ("_key", "parts", "range")

    def __init__(self, parts: Mapping[_Monomial, int]) -> None:
        self.parts = {monomial: factor for monomial, factor in parts.items() if factor}
        self._key = frozenset(self.parts.items())
        # The sum of the parts' intervals, written out because this is the analysis's inner loop.
        low = high = multiple = 0
        for monomial, factor in self.parts.items():
            product = reduce(mul, [each.range for each in monomial]) if monomial else _ONE
            low += factor * (product.min if factor > 0 else product.max)
            high += factor * (product.max if factor > 0 else product.min)
            multiple = gcd(multiple, factor * product.multiple)
        self.range = Interval(low, high, multiple)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self._key == other._key

    def __add__(self, other: "Term | int") -> "Term":
        parts = self.parts.copy()
        for monomial, factor in _parts(other).items():
            parts[monomial] = parts.get(monomial, 0) + factor
        return Term(parts) if len(parts) <= _MOST_MONOMIALS else unknown(Term(parts).range)

    def __neg__(self) -> "Term":
        return Term({monomial: -factor for monomial, factor in self.parts.items()})

    def __sub__(self, other: "Term | int") -> "Term":
        return self + -other

    def __mul__(self, other: "Term | int") -> "Term":
        if other == 1:
            return self
        parts: dict[_Monomial, int] = {}
        for left, a in self.parts.items():
            for right, b in _parts(other).items():
                monomial = tuple(sorted(left + right, key=_serial)) if left and right else left + right
                parts[monomial] = parts.get(monomial, 0) + a * b
        if len(parts) > _MOST_MONOMIALS or max(map(len, parts), default=0) > _MOST_FACTORS:
            return unknown(Term(parts).range)
        return Term(parts)

    @property
    def value(self) -> int | None:
        """Its value, if it has only one."""
        return self.range.min if self.range.min == self.range.max else None


@cache
def constant(value: int) -> Term:
    return Term({(): value})


def unknown(values: Interval, at_least: Iterable[Bound] = (), at_most: Iterable[Bound] = ()) -> Term:
    """Make an integer that is related to others only through its bounds."""
    if values.min == values.max:
        return constant(values.min)
    return Term({(_Unknown(next(_serials), values, tuple(at_least), tuple(at_most)),): 1})


@cache
def narrowed(term: Term, values: Interval) -> Term:
    """Return the same integer, at a place where it is known to lie in `values`."""
    both = term.range & values
    if both is None or term.value is not None or both == term.range:
        return term
    return unknown(both, [Bound(term)], [Bound(term)])


@cache
def floor_quotient(dividend: Term, divisor: Term) -> Term:
    """Divide by a positive term, rounding down. Equal operands give the same unknown, here and below."""
    by = divisor.value
    if by is None:
        return unknown(dividend.range // divisor.range)
    whole = Term({monomial: factor // by for monomial, factor in dividend.parts.items() if factor % by == 0})
    if whole.parts:
        return whole + floor_quotient(dividend - whole * by, divisor)
    # Where the varying part is a multiple of something, the remainder is not free.
    offset = dividend.parts.get((), 0)
    stride = ((dividend - offset).range % divisor.range).multiple
    least = offset % stride
    return unknown(
        dividend.range // divisor.range,
        at_least=[Bound(dividend - (by - stride + least), by)],
        at_most=[Bound(dividend - least, by)],
    )


def ceil_quotient(dividend: Term, divisor: Term) -> Term:
    """Divide by a positive term, rounding up."""
    return floor_quotient(dividend + divisor - 1, divisor)


@cache
def remainder(dividend: Term, divisor: Term) -> Term:
    """Return the remainder of a floor division by a positive term."""
    if dividend.range.min >= 0 and dividend.range.max < divisor.range.min:
        return dividend
    return unknown(dividend.range % divisor.range, at_most=[Bound(divisor - 1)])


@cache
def minimum(a: Term, b: Term) -> Term:
    if lowest(b - a) >= 0:
        return a
    if lowest(a - b) >= 0:
        return b
    either = a.range | b.range
    values = Interval.between(min(lowest(a), lowest(b)), min(a.range.max, b.range.max), either.multiple)
    return unknown(values or either, at_most=[Bound(a), Bound(b)])


def maximum(a: Term, b: Term) -> Term:
    return -minimum(-a, -b)


@cache
def lowest(term: Term, substitutions: int = _MOST_SUBSTITUTIONS) -> int:
    """Return a value that the term is never below.

    Replaces the newest unknown by each of its bounds in turn, and keeps the best result.
    """
    best = term.range.min
    newest = max((monomial[-1] for monomial in term.parts if monomial), key=_serial, default=None)
    if newest is None or not substitutions or not _related(term):
        return best
    # term = factor * newest + rest
    factor = Term({monomial[:-1]: by for monomial, by in term.parts.items() if monomial[-1:] == (newest,)})
    rest = Term({monomial: by for monomial, by in term.parts.items() if monomial[-1:] != (newest,)})
    if factor.range.min >= 0:
        bounds = [Bound(constant(newest.range.min)), *newest.at_least]
    elif factor.range.max <= 0:
        bounds = [Bound(constant(newest.range.max)), *newest.at_most]
    else:
        return best
    for numerator, denominator in bounds:
        scaled = lowest(factor * numerator + rest * denominator, substitutions - 1)
        best = max(best, ceildiv(scaled, denominator))
    multiple = term.range.multiple or 1
    return ceildiv(best, multiple) * multiple


def highest(term: Term) -> int:
    """Return a value that the term is never above."""
    return -lowest(-term)


def _related(term: Term) -> bool:
    """Say whether substitution could do better than the term's own interval."""
    unknowns = [each for monomial in term.parts for each in monomial]
    return len(set(unknowns)) < len(unknowns) or any(each.at_least or each.at_most for each in unknowns)


def _serial(each: _Unknown) -> int:
    return each.serial


def _parts(value: Term | int) -> Mapping[_Monomial, int]:
    return value.parts if isinstance(value, Term) else {(): value}
