"""Emit scalar arithmetic at the current insertion point, written with Python's operators."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self, TypeVar

from iree.compiler import ir
from iree.compiler.dialects import arith, scf

from hintfarm_pipelines.iree.operations import producer

# Bits of an f32.
SIGN, MAGNITUDE, INFINITY, NAN = 0x80000000, 0x7FFFFFFF, 0x7F800000, 0x7FC00000
FRACTION_BITS, FRACTION, BIAS = 23, 0x7FFFFF, 127

_Pool = tuple[ir.Block, dict[tuple[ir.Type, str], ir.Value]]
_CONSTANTS: ContextVar[_Pool] = ContextVar("constants")


@contextmanager
def constants_in(block: ir.Block) -> Iterator[None]:
    """Emit each constant once, at the start of a block that dominates all that is emitted."""
    token = _CONSTANTS.set((block, {}))
    try:
        yield
    finally:
        _CONSTANTS.reset(token)


def constant(type_: ir.Type, number: float) -> ir.Value:
    block, known = _CONSTANTS.get()
    # The text tells 0.0 from -0.0.
    key = type_, repr(number)
    if key not in known:
        known[key] = arith.constant(type_, number, ip=ir.InsertionPoint.at_block_begin(block))
    return known[key]


def emit(name: str, type_: ir.Type, *operands: ir.Value) -> ir.Value:
    """Emit an operation that has one result and no attribute."""
    return ir.Operation.create(name, [type_], list(operands)).result


def integer_type(width: int) -> ir.Type:
    return ir.IntegerType.get_signless(width)


class Scalar(ABC):
    """A number that is held in one or more SSA values."""

    @property
    @abstractmethod
    def parts(self) -> list[ir.Value]:
        """The values that hold the number."""

    @classmethod
    def from_parts(cls, parts: Sequence[ir.Value]) -> Self:
        return cls(*parts)


S = TypeVar("S", bound=Scalar)


class Flag:
    """An i1."""

    def __init__(self, value: ir.Value) -> None:
        self.value = value

    def __and__(self, other: "Flag") -> "Flag":
        return Flag(emit("arith.andi", self.value.type, self.value, other.value))

    def __or__(self, other: "Flag") -> "Flag":
        return Flag(emit("arith.ori", self.value.type, self.value, other.value))

    def __xor__(self, other: "Flag") -> "Flag":
        return Flag(emit("arith.xori", self.value.type, self.value, other.value))

    def __invert__(self) -> "Flag":
        return self ^ Flag(constant(self.value.type, 1))

    def select(self, yes: S, no: S) -> S:
        pairs = zip(yes.parts, no.parts, strict=True)
        return yes.from_parts([emit("arith.select", a.type, self.value, a, b) for a, b in pairs])

    def branch(self, yes: Callable[[], Sequence[S]], no: Sequence[S]) -> list[S]:
        """Emit an `scf.if` that computes `yes` only where the flag is set, and gives `no` elsewhere."""
        branch = scf.IfOp(self.value, [part.type for part in flatten(no)], has_else=True)
        with ir.InsertionPoint(branch.then_block):
            scf.yield_(flatten(yes()))
        with ir.InsertionPoint(branch.else_block):
            scf.yield_(flatten(no))
        return _regroup(branch.results, no)

    def word(self) -> "Word":
        return Word(emit("arith.extui", integer_type(32), self.value))


class Integer(Scalar):
    """An integer of `bits` bits. Comparisons and `>>` read it as unsigned."""

    bits: int

    @abstractmethod
    def like(self, number: "int | Self") -> Self:
        """Give a number this integer's type."""

    @abstractmethod
    def __add__(self, other: "int | Self") -> Self: ...
    @abstractmethod
    def __sub__(self, other: "int | Self") -> Self: ...
    @abstractmethod
    def __mul__(self, other: "int | Self") -> Self: ...
    @abstractmethod
    def __and__(self, other: "int | Self") -> Self: ...
    @abstractmethod
    def __or__(self, other: "int | Self") -> Self: ...
    @abstractmethod
    def __xor__(self, other: "int | Self") -> Self: ...
    @abstractmethod
    def __lshift__(self, places: "int | Word") -> Self: ...
    @abstractmethod
    def __rshift__(self, places: "int | Word") -> Self: ...
    @abstractmethod
    def __lt__(self, other: "int | Self") -> Flag: ...
    @abstractmethod
    def __divmod__(self, other: Self) -> tuple[Self, Self]: ...
    @abstractmethod
    def equals(self, other: "int | Self") -> Flag: ...
    @abstractmethod
    def signed_less(self, other: "int | Self") -> Flag: ...
    @abstractmethod
    def signed_shift_right(self, places: "int | Word") -> Self: ...

    @abstractmethod
    def high_product(self, other: Self) -> Self:
        """Give the upper half of the unsigned product."""

    @abstractmethod
    def leading_zeros(self) -> "Word": ...
    @abstractmethod
    def set_bits(self) -> "Word": ...

    @property
    def low(self) -> "Word":
        return Word(self.parts[0])

    def __gt__(self, other: "int | Self") -> Flag:
        return self.like(other) < self

    def __neg__(self) -> Self:
        return self.like(0) - self

    def __abs__(self) -> Self:
        return self.signed_less(0).select(-self, self)


class Word(Integer):
    """An i32 or an index."""

    bits = 32

    def __init__(self, value: ir.Value) -> None:
        self.value = value

    @property
    def parts(self) -> list[ir.Value]:
        return [self.value]

    def like(self, number: "int | Word") -> Self:
        if isinstance(number, Word):
            return type(self)(number.value)
        return type(self)(constant(self.value.type, _signed(number)))

    def _with(self, name: str, other: "int | Word") -> Self:
        return type(self)(emit(name, self.value.type, self.value, self.like(other).value))

    def _compare(self, predicate: int, other: "int | Word") -> Flag:
        return Flag(arith.cmpi(predicate, self.value, self.like(other).value))

    def __add__(self, other: "int | Word") -> Self:
        return self._with("arith.addi", other)

    def __sub__(self, other: "int | Word") -> Self:
        return self._with("arith.subi", other)

    def __mul__(self, other: "int | Word") -> Self:
        return self._with("arith.muli", other)

    def __and__(self, other: "int | Word") -> Self:
        return self._with("arith.andi", other)

    def __or__(self, other: "int | Word") -> Self:
        return self._with("arith.ori", other)

    def __xor__(self, other: "int | Word") -> Self:
        return self._with("arith.xori", other)

    def __lshift__(self, places: "int | Word") -> Self:
        return self._with("arith.shli", places) if places else self

    def __rshift__(self, places: "int | Word") -> Self:
        return self._with("arith.shrui", places) if places else self

    def __lt__(self, other: "int | Word") -> Flag:
        return self._compare(arith.CmpIPredicate.ult, other)

    def __divmod__(self, other: "Word") -> tuple[Self, Self]:
        # IREE may wrongly fold a remainder; see workarounds/remainders.py.
        quotient = self._with("arith.divui", other)
        return quotient, self - quotient * other

    def equals(self, other: "int | Word") -> Flag:
        return self._compare(arith.CmpIPredicate.eq, other)

    def signed_less(self, other: "int | Word") -> Flag:
        return self._compare(arith.CmpIPredicate.slt, other)

    def signed_shift_right(self, places: "int | Word") -> Self:
        return self._with("arith.shrsi", places)

    def high_product(self, other: "Word") -> Self:
        return type(self)(arith.mului_extended(self.value, other.value)[1])

    def leading_zeros(self) -> "Word":
        return Word(emit("math.ctlz", self.value.type, self.value))

    def set_bits(self) -> "Word":
        return Word(emit("math.ctpop", self.value.type, self.value))

    def at_most(self, other: "int | Word") -> Self:
        return self._with("arith.minui", other)

    def at_least(self, other: "int | Word") -> Self:
        return self._with("arith.maxui", other)

    def as_float(self) -> "Float":
        """Read the bits as an f32."""
        return Float(emit("arith.bitcast", ir.F32Type.get(), self.value))

    def to_float(self) -> "Float":
        """Convert a signed number to an f32."""
        return Float(emit("arith.sitofp", ir.F32Type.get(), self.value))


def word(number: int) -> Word:
    return Word(constant(integer_type(32), _signed(number)))


def index(number: int) -> Word:
    return Word(constant(ir.IndexType.get(), number))


def _signed(number: int) -> int:
    return number - 2**32 if number >= 2**31 else number


def flatten(scalars: Sequence[Scalar]) -> list[ir.Value]:
    return [part for scalar in scalars for part in scalar.parts]


def _regroup(values: Sequence[ir.Value], like: Sequence[S]) -> list[S]:
    rest = iter(values)
    return [each.from_parts([next(rest) for _ in each.parts]) for each in like]


def repeat(times: Word, step: Callable[..., Sequence[S]], *start: S) -> list[S]:
    """Emit an `scf.for` that applies `step` to its own results."""
    loop = scf.ForOp(times.like(0).value, times.value, times.like(1).value, flatten(start))
    with ir.InsertionPoint(loop.body):
        scf.yield_(flatten(step(*_regroup(loop.inner_iter_args, start))))
    return _regroup(loop.results, start)


class Float(Scalar):
    """An f32, or an f64 on a target that has it."""

    def __init__(self, value: ir.Value, encoded: Word | None = None) -> None:
        self.value = value
        # The bits of the narrow float that this was decoded from, so that a copy need not encode it again.
        self.encoded = encoded

    @property
    def parts(self) -> list[ir.Value]:
        return [self.value]

    def like(self, number: "float | Float") -> "Float":
        return number if isinstance(number, Float) else Float(constant(self.value.type, float(number)))

    def apply(self, name: str, *others: "float | Float") -> "Float":
        return Float(emit(name, self.value.type, self.value, *(self.like(each).value for each in others)))

    def compare(self, predicate: int, other: "float | Float") -> Flag:
        return Flag(arith.cmpf(predicate, self.value, self.like(other).value))

    def __add__(self, other: "float | Float") -> "Float":
        return self.apply("arith.addf", other)

    def __sub__(self, other: "float | Float") -> "Float":
        return self.apply("arith.subf", other)

    def __mul__(self, other: "float | Float") -> "Float":
        return self.apply("arith.mulf", other)

    def __truediv__(self, other: "float | Float") -> "Float":
        return self.apply("arith.divf", other)

    def __abs__(self) -> "Float":
        return self.apply("math.absf")

    def __lt__(self, other: "float | Float") -> Flag:
        return self.compare(arith.CmpFPredicate.OLT, other)

    def __gt__(self, other: "float | Float") -> Flag:
        return self.compare(arith.CmpFPredicate.OGT, other)

    def __ge__(self, other: "float | Float") -> Flag:
        return self.compare(arith.CmpFPredicate.OGE, other)

    def equals(self, other: "float | Float") -> Flag:
        return self.compare(arith.CmpFPredicate.OEQ, other)

    def as_word(self) -> Word:
        """Read the bits of an f32."""
        return Word(emit("arith.bitcast", integer_type(32), self.value))

    def to_integer(self) -> Word:
        """Convert to a signed i32, towards zero."""
        return Word(emit("arith.fptosi", integer_type(32), self.value))

    def magnitude(self) -> Word:
        """Read the bits of an f32 without its sign."""
        return self.as_word() & MAGNITUDE

    def exponent(self) -> Word:
        """Read the biased exponent of an f32."""
        return self.magnitude() >> FRACTION_BITS

    def significand(self) -> Word:
        """Read the fraction of a normal f32, with its implicit bit."""
        return self.as_word() & FRACTION | FRACTION + 1

    def literal(self) -> float | None:
        constant = producer(self.value, "arith.constant")
        return float(constant.attributes["value"].value) if constant else None

    def nan(self) -> "Float":
        return self.like(float("nan"))

    def polynomial(self, coefficients: Sequence[float]) -> "Float":
        """Evaluate by Horner's rule. The constant term comes first."""
        result = self.like(coefficients[-1])
        for each in reversed(coefficients[:-1]):
            result = result * self + each
        return result

    def is_finite(self) -> Flag:
        return self.magnitude() < INFINITY

    def is_nan(self) -> Flag:
        """Test an f32 by its bits, since a driver may take a float comparison to see no NaN."""
        return self.magnitude() > INFINITY

    def with_sign_of(self, other: "Float") -> "Float":
        return (self.magnitude() | other.as_word() & SIGN).as_float()


def float_bits(number: float) -> int:
    return int.from_bytes(struct.pack("<f", number), "little")
