"""Sets of integers with a minimum, a maximum and a divisor.

The integers are mathematical ones: nothing here wraps. Each operation returns a set that holds every result.
"""

from dataclasses import dataclass
from math import gcd, lcm

from hintfarm_core.v1.kernel_report_pb2 import Range


def ceildiv(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


@dataclass(frozen=True, slots=True)
class Interval:
    """The multiples of `multiple` from `min` to `max`. Both ends are members, so it is never empty.

    A single value is its own multiple. That makes 0 a multiple of 0, and so divisible by anything.
    """

    min: int
    max: int
    multiple: int = 1

    @staticmethod
    def of(value: int) -> "Interval":
        return Interval(value, value, abs(value))

    @staticmethod
    def between(low: int, high: int, multiple: int = 1) -> "Interval | None":
        """The multiples from `low` to `high`, or None where there are none."""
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

    def __contains__(self, value: int) -> bool:
        return self.min <= value <= self.max and gcd(value, self.multiple) == self.multiple

    def within(self, other: "Interval") -> bool:
        """Whether the other's bounds enclose this one."""
        return other.min <= self.min and self.max <= other.max

    def __and__(self, other: "Interval") -> "Interval | None":
        return Interval.between(
            max(self.min, other.min), min(self.max, other.max), lcm(self.multiple, other.multiple)
        )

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
        """The divisor must be positive."""
        corners = [a // b for a in (self.min, self.max) for b in (divisor.min, divisor.max)]
        exact = divisor.min == divisor.max and self.multiple % divisor.min == 0
        return Interval(min(corners), max(corners), self.multiple // divisor.min if exact else 1)

    def __mod__(self, divisor: "Interval") -> "Interval":
        """The remainder of a floor division. The divisor must be positive."""
        multiple = gcd(self.multiple, divisor.multiple)
        largest = divisor.max - multiple
        return Interval(0, min(largest, self.max) if self.min >= 0 else largest, multiple)

    def wrapped(self, window: "Interval") -> "Interval":
        """What these values become in a machine integer whose values are `window`."""
        if self.within(window):
            return self
        # Of a divisor, only its power of two survives the wrap.
        return (
            Interval.between(window.min, window.max, gcd(self.multiple, window.max - window.min + 1))
            or window
        )

    def as_range(self) -> Range:
        """For a report. The values must be unsigned."""
        return Range(min=self.min, max=self.max, multiple=max(self.multiple, 1))
