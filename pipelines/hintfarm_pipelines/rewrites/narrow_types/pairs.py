"""64-bit integer arithmetic on two 32-bit words."""

from collections.abc import Sequence
from typing import Self

from iree.compiler import ir

from hintfarm_pipelines.rewrites.scalars import Flag, Integer, Word, repeat, word


class Pair(Integer):
    """An integer of 64 bits. No word is ever shifted by 32 places or more, which SPIR-V leaves undefined."""

    bits = 64

    def __init__(self, low: Word, high: Word) -> None:
        self._low, self.high = low, high

    @classmethod
    def of(cls, number: int) -> Self:
        return cls(word(number % 2**32), word((number >> 32) % 2**32))

    @classmethod
    def from_parts(cls, parts: Sequence[ir.Value]) -> Self:
        return cls(*map(Word, parts))

    @property
    def parts(self) -> list[ir.Value]:
        return [self._low.value, self.high.value]

    def like(self, number: "int | Pair") -> "Pair":
        return number if isinstance(number, Pair) else Pair.of(number)

    def __add__(self, other: "int | Pair") -> "Pair":
        other = self.like(other)
        low = self.low + other.low
        return Pair(low, self.high + other.high + (low < self.low).word())

    def __sub__(self, other: "int | Pair") -> "Pair":
        other = self.like(other)
        return Pair(self.low - other.low, self.high - other.high - (self.low < other.low).word())

    def __mul__(self, other: "int | Pair") -> "Pair":
        other = self.like(other)
        crossed = self.low * other.high + self.high * other.low
        return Pair(self.low * other.low, self.low.high_product(other.low) + crossed)

    def __and__(self, other: "int | Pair") -> "Pair":
        return Pair(self.low & self.like(other).low, self.high & self.like(other).high)

    def __or__(self, other: "int | Pair") -> "Pair":
        return Pair(self.low | self.like(other).low, self.high | self.like(other).high)

    def __xor__(self, other: "int | Pair") -> "Pair":
        return Pair(self.low ^ self.like(other).low, self.high ^ self.like(other).high)

    def __lshift__(self, places: int | Word) -> "Pair":
        few, small = self._split(places)
        low, crossing = self.low << few, self.low >> 1 >> (few ^ 31)
        return small.select(Pair(low, self.high << few | crossing), Pair(word(0), low))

    def __rshift__(self, places: int | Word) -> "Pair":
        few, small = self._split(places)
        high, crossing = self.high >> few, self.high << 1 << (few ^ 31)
        return small.select(Pair(self.low >> few | crossing, high), Pair(high, word(0)))

    def _split(self, places: int | Word) -> tuple[Word, Flag]:
        """Give a shift's places modulo 32, and whether that is all of them."""
        return self.low.like(places) & 31, self.low.like(places) < 32

    def signed_shift_right(self, places: int | Word) -> "Pair":
        sign = self.high.signed_shift_right(31)
        return (self ^ Pair(sign, sign)) >> places ^ Pair(sign, sign)

    def __lt__(self, other: "int | Pair") -> Flag:
        other = self.like(other)
        return (self.high < other.high) | self.high.equals(other.high) & (self.low < other.low)

    def signed_less(self, other: "int | Pair") -> Flag:
        other = self.like(other)
        return self.high.signed_less(other.high) | self.high.equals(other.high) & (self.low < other.low)

    def equals(self, other: "int | Pair") -> Flag:
        return self.low.equals(self.like(other).low) & self.high.equals(self.like(other).high)

    def __divmod__(self, other: "Pair") -> tuple["Pair", "Pair"]:
        """Divide the low words where that is enough, and otherwise bit by bit."""
        short = [Pair(each, word(0)) for each in divmod(self.low, other.low.at_least(1))]
        quotient, remainder = ((self.high | other.high) > 0).branch(lambda: self._long_division(other), short)
        return quotient, remainder

    def _long_division(self, divisor: "Pair") -> list["Pair"]:
        # Line the divisor up with the dividend. Each step then finds one bit of the quotient.
        spare = self.leading_zeros()
        places = (divisor.leading_zeros().at_least(spare) - spare).at_most(63)

        def step(quotient: Pair, rest: Pair, part: Pair) -> list[Pair]:
            fits = ~(rest < part)
            return [quotient << 1 | Pair(fits.word(), word(0)), fits.select(rest - part, rest), part >> 1]

        return repeat(places + 1, step, Pair.of(0), self, divisor << places)[:2]

    def high_product(self, other: "Pair") -> "Pair":
        def product(a: Word, b: Word) -> Pair:
            return Pair(a * b, a.high_product(b))

        first = product(self.high, other.low) + (product(self.low, other.low) >> 32)
        second = product(self.low, other.high) + Pair(first.low, word(0))
        return product(self.high, other.high) + (first >> 32) + (second >> 32)

    def leading_zeros(self) -> Word:
        return self.high.equals(0).select(self.low.leading_zeros() + 32, self.high.leading_zeros())

    def set_bits(self) -> Word:
        return self.low.set_bits() + self.high.set_bits()
