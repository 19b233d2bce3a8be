"""Expresses each integer in a kernel as a term over its arguments and ids.

Invariant: a value's bits equal its term modulo 2^width. Sums and products keep that for free. Any other
operation first asks for the `signed` or `unsigned` reading, which is the term only if it provably fits.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add, mul, sub

from iree.compiler import ir

from hintfarm_core.ranges import Interval
from hintfarm_pipelines.analysis import terms
from hintfarm_pipelines.analysis.terms import Bound, Term, constant, unknown
from hintfarm_pipelines.analysis.trips import induction_variable
from hintfarm_pipelines.hints.arguments import Arguments, Constants, pair_of
from hintfarm_pipelines.hints.assumptions import ASSUME, Assumption
from hintfarm_pipelines.hints.workload import workload_values
from hintfarm_pipelines.iree.attributes import parameters
from hintfarm_pipelines.iree.executable import LOAD, WORKLOAD
from hintfarm_pipelines.iree.operations import bits, is_index, literal, producer, terminator

AXES = "xyz"
# No target launches more workgroups along one axis.
MOST_WORKGROUPS = 2**31 - 1
_COUNTS = Interval(1, MOST_WORKGROUPS)
# A longer chain of operations is cut, to spare Python's stack.
_DEEPEST = 60
_WIDEST = Interval.signed(256)
_DYNAMIC = -(2**63)

_IDS = {
    "gpu.thread_id": "thread_id",
    "gpu.block_id": "workgroup_id",
    "gpu.grid_dim": "workgroup_count",
    "gpu.block_dim": "workgroup_size",
    "hal.interface.workgroup.id": "workgroup_id",
    "hal.interface.workgroup.count": "workgroup_count",
    "hal.interface.workgroup.size": "workgroup_size",
}
ID_OPERATIONS = tuple(_IDS)

_Binary = Callable[[Term, Term], Term]
_MODULAR: dict[str, _Binary] = {"arith.addi": add, "arith.subi": sub, "arith.muli": mul}
_EXTREMES: dict[str, _Binary] = {
    **dict.fromkeys(("arith.minsi", "arith.minui", "affine.min"), terms.minimum),
    **dict.fromkeys(("arith.maxsi", "arith.maxui", "affine.max"), terms.maximum),
}
_DIVISIONS: dict[str | type, _Binary] = {
    **dict.fromkeys(
        ("arith.divsi", "arith.divui", "arith.floordivsi", ir.AffineFloorDivExpr), terms.floor_quotient
    ),
    **dict.fromkeys(("arith.ceildivsi", "arith.ceildivui", ir.AffineCeilDivExpr), terms.ceil_quotient),
    **dict.fromkeys(("arith.remsi", "arith.remui", ir.AffineModExpr), terms.remainder),
}
# These round towards zero, which is the floor only for a dividend that is not negative.
_TRUNCATING = ("arith.divsi", "arith.remsi")
_CASTS = ("arith.index_cast", "arith.index_castui", "arith.extsi", "arith.extui", "arith.trunci")


def id_name(operation: ir.Operation) -> str:
    """Name the id that an operation reads, such as `workgroup_id.x`."""
    dimension = operation.attributes["dimension"]
    axis = AXES[dimension.value] if isinstance(dimension, ir.IntegerAttr) else parameters(dimension)[0][-1]
    return f"{_IDS[operation.name]}.{axis}"


class Analysis:
    """Answers on demand, so its cost follows the questions and not the kernel's size.

    `index_bits` is the width of `index` in the emitted code. MLIR folds it as 64 bits whatever that is, so
    only what holds at both widths is concluded. The IR must not change between questions.
    """

    def __init__(
        self, arguments: Arguments, workgroup_size: Sequence[int], count: ir.Block | None, index_bits: int
    ) -> None:
        self._arguments = arguments
        self._known: dict[object, Term] = {}
        self._depth = 0
        # The host works the count out, in 64 bits.
        self._index_bits = 64
        self.ids: dict[str, Term] = {}
        for axis, size, launched in zip(AXES, workgroup_size, self._counts(count), strict=True):
            workgroups = Interval(0, launched.range.max - 1)
            self.ids[f"thread_id.{axis}"] = unknown(Interval(0, size - 1))
            self.ids[f"workgroup_id.{axis}"] = unknown(workgroups, at_most=[Bound(launched - 1)])
            self.ids[f"workgroup_count.{axis}"] = launched
            self.ids[f"workgroup_size.{axis}"] = constant(size)
        self._index_bits = index_bits

    def signed(self, value: ir.Value) -> Term:
        return self._read(self.term(value), Interval.signed, value)

    def unsigned(self, value: ir.Value) -> Term:
        return self._read(self.term(value), Interval.unsigned, value)

    def term(self, value: ir.Value) -> Term:
        if value not in self._known:
            self._depth += 1
            term = self._evaluate(value) if self._depth < _DEEPEST else None
            self._depth -= 1
            # Nothing follows from a range far beyond the value's width, and products would double its digits.
            useful = term is not None and term.range.within(_WIDEST)
            self._known[value] = term if term and useful else unknown(Interval.signed(bits(value)))
        return self._known[value]

    def loop_bounds(self, loop: ir.Operation) -> tuple[Term, Term, Term]:
        """Return the start, stop and step of an `scf.for`."""
        read = self.unsigned if "unsignedCmp" in loop.attributes else self.signed
        return read(loop.operands[0]), read(loop.operands[1]), read(loop.operands[2])

    def _read(self, term: Term, window: Callable[[int], Interval], like: ir.Value) -> Term:
        if term.range.within(window(self._index_bits if is_index(like) else bits(like))):
            return term
        everything = window(bits(like))
        narrowest = Interval.unsigned(min(bits(like), self._index_bits))
        multiple = (term.range | Interval.of(narrowest.max + 1)).multiple
        values = Interval.between(everything.min, everything.max, multiple)
        assert values is not None
        return self._known.setdefault((term, everything, self._index_bits), unknown(values))

    def _argument(self, constants: Constants) -> Term:
        if constants not in self._known:
            self._known[constants] = unknown(self._arguments.values(constants))
        return self._known[constants]

    def _counts(self, block: ir.Block | None) -> list[Term]:
        """Return the workgroup counts as a running kernel sees them, so none is 0."""
        if block is None:
            return [unknown(_COUNTS) for _ in AXES]
        for ordinal, value in enumerate(workload_values(block)):
            if argument := self._arguments.workload.get(ordinal):
                term = self._argument(argument.constants)
                if not argument.sign_extended or term.range.max <= _COUNTS.max:
                    self._known[value] = term
        counts = [self.signed(value) for value in terminator(block).operands]
        counts += [constant(1)] * (len(AXES) - len(counts))
        return [
            terms.narrowed(count, _COUNTS)
            if count.range.within(Interval(0, _COUNTS.max)) and count.range.max
            else unknown(_COUNTS)
            for count in counts
        ]

    def _evaluate(self, value: ir.Value) -> Term | None:
        operation = producer(value)
        if operation is None:
            loop = value.owner.owner.operation
            if loop.name == "scf.for" and value.arg_number == 0:
                return induction_variable(*self.loop_bounds(loop))
            return None
        name = operation.name
        if name.startswith("arith."):
            return self._arithmetic(operation)
        if name.startswith("affine."):
            return self._affine(operation, value.result_number)
        if name in _IDS:
            return self.ids[id_name(operation)]
        if name == LOAD:
            return self._argument((operation.attributes["ordinal"].value,))
        if name == WORKLOAD:
            return self.term(operation.operands[0])
        if name == ASSUME:
            return self._assumed(Assumption(operation, value.result_number))
        if name in ("gpu.lane_id", "gpu.subgroup_id") and "upper_bound" in operation.attributes:
            return unknown(Interval(0, operation.attributes["upper_bound"].value - 1))
        return None

    def _assumed(self, assumption: Assumption) -> Term:
        operand, hint = assumption.operand, assumption.values
        term = self.term(operand)
        if hint is None:
            return term
        # A hint speaks of all 64 bits of an index, which the emitted code may not have.
        everything = Interval.unsigned(bits(operand))
        return terms.narrowed(term if term.range.within(everything) else unknown(everything), hint)

    def _arithmetic(self, operation: ir.Operation) -> Term | None:
        name, operands = operation.name, list(operation.operands)
        read = self.unsigned if name.endswith("ui") else self.signed
        if name == "arith.constant":
            number = literal(operation.result)
            return None if number is None else constant(number)
        if name in _MODULAR:
            return _MODULAR[name](*map(self.term, operands))
        if name in _CASTS:
            return self._cast(operands[0], operation.result, read)
        if name in _EXTREMES:
            return _EXTREMES[name](*map(read, operands))
        if name in _DIVISIONS:
            dividend, divisor = map(read, operands)
            rounds_up = name in _TRUNCATING and dividend.range.min < 0
            return None if rounds_up else _divide(name, dividend, divisor)
        if name == "arith.select":
            return unknown(self.term(operands[1]).range | self.term(operands[2]).range)
        if name == "arith.ori":
            pair = pair_of(operation)
            return self._argument(pair) if pair and bits(operation.result) == 64 else None
        return self._with_literal(name, operands, read) if len(operands) == 2 else None

    def _cast(self, source: ir.Value, result: ir.Value, read: Callable[[ir.Value], Term]) -> Term:
        widths = [self._index_bits if is_index(source) else bits(source), bits(result)]
        return read(source) if widths[0] < widths[1] else self.term(source)

    def _with_literal(
        self, name: str, operands: list[ir.Value], read: Callable[[ir.Value], Term]
    ) -> Term | None:
        number = literal(operands[1])
        if number is None or number < 0:
            return None
        if name == "arith.andi":
            return unknown(Interval(0, number))
        if number >= min(bits(operands[0]), 32):
            return None
        if name == "arith.shli":
            return self.term(operands[0]) * (1 << number)
        if name in ("arith.shrsi", "arith.shrui"):
            return terms.floor_quotient(read(operands[0]), constant(2**number))
        return None

    def _affine(self, operation: ir.Operation, result: int) -> Term | None:
        name, operands = operation.name, list(operation.operands)
        if name == "affine.apply" or name in _EXTREMES:
            mapping = operation.attributes["map"].value
            parts = [self._expression(each, operands, mapping.n_dims) for each in mapping.results]
            if name == "affine.apply":
                return parts[0]
            return reduce(
                _EXTREMES[name], (self._read(part, Interval.signed, operation.result) for part in parts)
            )
        if name == "affine.linearize_index":
            indices = operands[: operation.attributes["operandSegmentSizes"][0]]
            sizes = self._basis(operation, operands[len(indices) :], len(indices) - 1)
            linear = self.term(indices[0])
            for size, index in zip(sizes, indices[1:], strict=True):
                linear = linear * size + self.term(index)
            return linear
        if name == "affine.delinearize_index":
            sizes = self._basis(operation, operands[1:], len(operation.results) - 1)
            stride = self._read(reduce(mul, sizes[result:], constant(1)), Interval.signed, operands[0])
            quotient = _divide(ir.AffineFloorDivExpr, self.signed(operands[0]), stride)
            return _divide(ir.AffineModExpr, quotient, sizes[result - 1]) if result and quotient else quotient
        return None

    def _basis(self, operation: ir.Operation, dynamic: list[ir.Value], inner: int) -> list[Term]:
        """Return the last `inner` sizes. An outermost one only advises, so it is not relied on."""
        values = iter(dynamic)
        sizes = [
            self.signed(next(values)) if size == _DYNAMIC else constant(size)
            for size in operation.attributes["static_basis"]
        ]
        return sizes[len(sizes) - inner :]

    def _expression(self, expression: ir.AffineExpr, operands: list[ir.Value], dimensions: int) -> Term:
        if isinstance(expression, ir.AffineConstantExpr):
            return constant(expression.value)
        if isinstance(expression, ir.AffineDimExpr):
            return self.term(operands[expression.position])
        if isinstance(expression, ir.AffineSymbolExpr):
            return self.term(operands[dimensions + expression.position])
        left, right = (
            self._expression(side, operands, dimensions) for side in (expression.lhs, expression.rhs)
        )
        if isinstance(expression, ir.AffineAddExpr):
            return left + right
        if isinstance(expression, ir.AffineMulExpr):
            return left * right
        left, right = (
            self._read(side, Interval.signed, operands[0]) if operands else side for side in (left, right)
        )
        return _divide(type(expression), left, right) or unknown(Interval.signed(64))


def _divide(kind: str | type, dividend: Term, divisor: Term) -> Term | None:
    if divisor.range.min < 0 or divisor.range.max == 0:
        return None
    # Dividing by zero is undefined, so a divisor that is used is not zero.
    return _DIVISIONS[kind](dividend, terms.narrowed(divisor, Interval(1, divisor.range.max)))
