"""Round an f32 to a narrow float type, and convert between such a value and the type's bits.

Rounding is to the nearest, and on a tie to the even. It uses integer operations only, since a driver may
reassociate float ones, flush their subnormals, or take them to see no infinity and no NaN.
"""

from dataclasses import dataclass
from enum import Enum, auto

from iree.compiler import ir

from hintfarm_pipelines.rewrites.scalars import (
    BIAS,
    FRACTION,
    FRACTION_BITS,
    INFINITY,
    MAGNITUDE,
    NAN,
    SIGN,
    Float,
    Word,
    emit,
    float_bits,
    word,
)


class Specials(Enum):
    """Which codes of a type are not numbers."""

    # The largest exponent holds the infinities and the NaNs.
    IEEE = auto()
    # The largest magnitude is NaN, and there is no infinity.
    LARGEST_IS_NAN = auto()
    # Negative zero's code is NaN, and there is no infinity.
    NEGATIVE_ZERO_IS_NAN = auto()
    NONE = auto()


@dataclass(frozen=True)
class Format:
    """A type with a sign, an exponent and a fraction, whose range is less than an f32's."""

    exponent_bits: int
    fraction_bits: int
    bias: int
    specials: Specials = Specials.IEEE

    @property
    def _sign(self) -> int:
        return 1 << self.exponent_bits + self.fraction_bits

    @property
    def _dropped(self) -> int:
        """The bits of an f32's fraction that a normal number lacks."""
        return FRACTION_BITS - self.fraction_bits

    @property
    def _rebias(self) -> int:
        return BIAS - self.bias << FRACTION_BITS

    @property
    def _step(self) -> float:
        """The least positive number."""
        return 2.0 ** (1 - self.bias - self.fraction_bits)

    @property
    def _largest_code(self) -> int:
        reserved = {Specials.IEEE: 1 << self.fraction_bits, Specials.LARGEST_IS_NAN: 1}
        return self._sign - 1 - reserved.get(self.specials, 0)

    def rounded(self, number: Float) -> Float:
        bits = number.as_word()
        size = bits & MAGNITUDE
        # A subnormal keeps one bit less for each power of two below the least normal number.
        normal = BIAS + 1 - self.bias
        dropped = (word(normal + self._dropped) - (size >> FRACTION_BITS).at_most(normal)).at_most(
            FRACTION_BITS
        )
        result = _round_off(size, dropped)
        step = float_bits(self._step)
        result = (size < step).select((size > float_bits(self._step / 2)).select(word(step), word(0)), result)
        largest = (self._largest_code << self._dropped) + self._rebias
        if self.specials is Specials.NONE:
            return (result.at_most(largest) | bits & SIGN).as_float()
        beyond = (size > INFINITY).select(
            word(NAN), word(INFINITY if self.specials is Specials.IEEE else NAN)
        )
        result = (result > largest).select(beyond, result)
        signed = result | bits & SIGN
        if self.specials is Specials.NEGATIVE_ZERO_IS_NAN:
            signed = result.equals(0).select(result, signed)
        return signed.as_float()

    def decode(self, code: Word) -> Float:
        size = code & self._sign - 1
        moved = size << self._dropped
        subnormal = (Float(emit("arith.uitofp", ir.F32Type.get(), size.value)) * self._step).as_word()
        result = (size < 1 << self.fraction_bits).select(subnormal, moved + self._rebias)
        if self.specials is Specials.NEGATIVE_ZERO_IS_NAN:
            result = code.equals(self._sign).select(word(NAN), result)
        elif self.specials is not Specials.NONE:
            result = (size > self._largest_code).select(moved | INFINITY, result)
        sign = (code & self._sign) << 31 - self.exponent_bits - self.fraction_bits
        return Float((result | sign).as_float().value, encoded=code)

    def encode(self, number: Float) -> Word:
        """Give the code of a number that is already rounded."""
        bits = number.as_word()
        size = bits & MAGNITUDE
        least_normal = self._rebias + (1 << FRACTION_BITS)
        steps = size.at_most(least_normal).as_float() * (1 / self._step)
        subnormal = Word(emit("arith.fptoui", size.value.type, steps.value))
        code = (size < least_normal).select(subnormal, size - self._rebias >> self._dropped)
        sign = bits >> 31 - self.exponent_bits - self.fraction_bits & self._sign
        if self.specials is Specials.NONE:
            return code | sign
        special = {
            Specials.IEEE: size >> self._dropped & self._sign - 1,
            Specials.LARGEST_IS_NAN: word(self._sign - 1),
            Specials.NEGATIVE_ZERO_IS_NAN: word(self._sign),
        }[self.specials]
        return (size < INFINITY).select(code, special) | sign


class BFloat16:
    """The upper half of an f32."""

    def rounded(self, number: Float) -> Float:
        bits = number.as_word()
        nearest = bits + 0x7FFF + (bits >> 16 & 1)
        return (number.is_nan().select(bits | NAN, nearest) & 0xFFFF0000).as_float()

    def decode(self, code: Word) -> Float:
        return Float((code << 16).as_float().value, encoded=code)

    def encode(self, number: Float) -> Word:
        return number.as_word() >> 16


class PowerOfTwo:
    """f8E8M0FNU, an f32's exponent alone. A conversion to it drops the sign and the fraction, as in MLIR."""

    def rounded(self, number: Float) -> Float:
        return self.decode(self.encode(number))

    def decode(self, code: Word) -> Float:
        bits = (code << FRACTION_BITS).at_least(float_bits(2.0**-BIAS))
        return Float(code.equals(0xFF).select(word(NAN), bits).as_float().value, encoded=code)

    def encode(self, number: Float) -> Word:
        return number.as_word() >> FRACTION_BITS & 0xFF


FORMATS: dict[str, Format | BFloat16 | PowerOfTwo] = {
    "f16": Format(5, 10, 15),
    "bf16": BFloat16(),
    "f8E5M2": Format(5, 2, 15),
    "f8E4M3FN": Format(4, 3, 7, Specials.LARGEST_IS_NAN),
    "f8E5M2FNUZ": Format(5, 2, 16, Specials.NEGATIVE_ZERO_IS_NAN),
    "f8E4M3FNUZ": Format(4, 3, 8, Specials.NEGATIVE_ZERO_IS_NAN),
    "f8E8M0FNU": PowerOfTwo(),
    "f4E2M1FN": Format(2, 1, 1, Specials.NONE),
}


def _round_off(size: Word, places: Word) -> Word:
    """Clear the low bits of a positive f32. A carry out of the fraction raises the exponent, as it should."""
    unit = word(1) << places
    # Where the whole fraction goes, the last bit that stays is the implicit one.
    odd = (size | FRACTION + 1) >> places & 1
    return size + (unit >> 1) - 1 + odd & -unit
