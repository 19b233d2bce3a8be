"""The one type for a range of integers, from a request's hint through the analysis to the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd, lcm

from hintfarm_core.v1.kernel_report_pb2 import Range

LARGEST = 2**64 - 1
# The `max` of a hint that states no maximum. It lies above every maximum that a hint can state.
UNBOUNDED = LARGEST + 1


def ceildiv(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


@dataclass(frozen=True, slots=True)
class Interval:
    """The multiples of `multiple` from `min` to `max`. `str` spells them as a hint does.

    The constructor, `intersect` and `union` keep the ends as a user stated them, so the result can be empty.
    `of`, `between` and `&` give a tight interval: both ends are members, and a single value is its own
    multiple, which makes 0 divisible by anything. The arithmetic needs tight operands. It works on
    mathematical integers, which do not wrap, and returns an interval that holds every result.
    """

    min: int = 0
    max: int = UNBOUNDED
    multiple: int = 1

    @staticmethod
    def from_proto(message: Range) -> "Interval":
        return Interval(
            message.min, message.max if message.HasField("max") else UNBOUNDED, message.multiple or 1
        )

    @staticmethod
    def of(value: int) -> "Interval":
        return Interval(value, value, abs(value))

    @staticmethod
    def between(low: int, high: int, multiple: int = 1) -> "Interval | None":
        """Return the multiples from `low` to `high`, or None where there are none."""
        if multiple == 0:
            return Interval.of(0) if low <= 0 <= high else None
        low, high = ceildiv(low, multiple) * multiple, high // multiple * multiple
        if low >= high:
            return Interval.of(low) if low == high else None
        return Interval(low, high, multiple)

    @staticmethod
    def signed(bits: int) -> "Interval":
        return Interval(-(1 << bits - 1), (1 << bits - 1) - 1)

    @staticmethod
    def unsigned(bits: int) -> "Interval":
        return Interval(0, (1 << bits) - 1)

    @property
    def bounded(self) -> bool:
        return self.max != UNBOUNDED

    def why_empty(self) -> str | None:
        """Say why no unsigned 64-bit value lies in the interval, if none does."""
        if self.multiple == 0:
            return "a multiple of 0 means nothing; leave it out, or write 1 for any value"
        if self.min > self.max:
            return f"it is empty: the minimum {self.min} is above the maximum {self.max}"
        if min(self.max, LARGEST) // self.multiple * self.multiple < self.min:
            end = self.max if self.bounded else ""
            return f"it is empty: no multiple of {self.multiple} lies in {self.min}..{end}"
        return None

    def why_invalid(self, bits: int) -> str | None:
        """Say why the interval cannot be a hint on an integer of some width, if it cannot."""
        largest = max(self.min, self.max if self.bounded else 0, self.multiple)
        return f"{largest} does not fit in {bits} bits" if largest >> bits else self.why_empty()

    def __str__(self) -> str:
        if self.min == self.max:
            return str(self.min)
        ends = f"{self.min or ''}..{self.max if self.bounded else ''}"
        return ends if self.multiple <= 1 else f"{'' if ends == '..' else ends}%{self.multiple}"

    def __contains__(self, value: int) -> bool:
        return self.min <= value <= self.max and gcd(value, self.multiple) == self.multiple

    def within(self, other: "Interval") -> bool:
        """Say whether the other's bounds enclose this one."""
        return other.min <= self.min and self.max <= other.max

    def nearest(self, wanted: int) -> int | None:
        """Return the first member from `wanted` up, or else the largest. Return None if there is none."""
        value = min(ceildiv(max(wanted, self.min), self.multiple), self.max // self.multiple) * self.multiple
        return value if value >= self.min else None

    def intersect(self, other: "Interval") -> "Interval":
        return Interval(
            max(self.min, other.min), min(self.max, other.max), lcm(self.multiple, other.multiple)
        )

    def __and__(self, other: "Interval") -> "Interval | None":
        both = self.intersect(other)
        return Interval.between(both.min, both.max, both.multiple)

    def __or__(self, other: "Interval") -> "Interval":
        return Interval(
            min(self.min, other.min), max(self.max, other.max), gcd(self.multiple, other.multiple)
        )

    def __add__(self, other: "Interval") -> "Interval":
        return Interval(self.min + other.min, self.max + other.max, gcd(self.multiple, other.multiple))

    def __mul__(self, other: "Interval") -> "Interval":
        corners = [a * b for a in (self.min, self.max) for b in (other.min, other.max)]
        return Interval(min(corners), max(corners), self.multiple * other.multiple)

    def __floordiv__(self, divisor: "Interval") -> "Interval":
        """Divide by a positive interval, rounding down."""
        corners = [a // b for a in (self.min, self.max) for b in (divisor.min, divisor.max)]
        exact = divisor.min == divisor.max and self.multiple % divisor.min == 0
        return Interval(min(corners), max(corners), self.multiple // divisor.min if exact else 1)

    def __mod__(self, divisor: "Interval") -> "Interval":
        """Return the remainders of a floor division by a positive interval."""
        multiple = gcd(self.multiple, divisor.multiple)
        largest = divisor.max - multiple
        return Interval(0, min(largest, self.max) if self.min >= 0 else largest, multiple)

    def wrapped(self, window: "Interval") -> "Interval":
        """Return what these values become in a machine integer whose values are `window`."""
        if self.within(window):
            return self
        # Of a divisor, only its power of two survives the wrap.
        return (
            Interval.between(window.min, window.max, gcd(self.multiple, window.max - window.min + 1))
            or window
        )

    def to_proto(self) -> Range:
        """Convert an interval of unsigned values for a report."""
        return Range(min=self.min, max=self.max if self.bounded else None, multiple=max(self.multiple, 1))


def union(intervals: Sequence[Interval]) -> Interval:
    """Return the least interval that holds several hints' values."""
    # Zero is a multiple of everything, and a hint states no divisor for it.
    multiple = gcd(*(0 if each.max == 0 else each.multiple for each in intervals)) or 1
    return Interval(min(each.min for each in intervals), max(each.max for each in intervals), multiple)
