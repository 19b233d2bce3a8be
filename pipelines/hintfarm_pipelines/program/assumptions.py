"""`util.assume.int`, IREE's form of a hint: read it, check it, write it and remove it."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_core.hints import Hint, why_empty
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_HINT
from hintfarm_core.v1.kernel_report_pb2 import Range
from hintfarm_core.v1.report_pb2 import SEVERITY_ERROR, Diagnostic
from hintfarm_pipelines.driver import position
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.program.operations import at_line, descendants, emit
from hintfarm_pipelines.ranges.assumptions import ASSUME
from hintfarm_pipelines.ranges.syntax import bits, parameters, producer

SYMBOLIC_SIZE = "torch.symbolic_int"
# Names the location of an assumption that holds a caller's hint. The compiler keeps locations.
_CALLER = "hintfarm.caller"


class Bounds(NamedTuple):
    """The multiples of `multiple` from `minimum` to `maximum`. `str` spells them as a hint does."""

    minimum: int = 0
    maximum: int | None = None
    multiple: int = 1

    @classmethod
    def of(cls, hint: Hint) -> "Bounds":
        return cls(hint.minimum, hint.maximum, hint.multiple)

    @classmethod
    def of_range(cls, message: Range) -> "Bounds":
        return cls(message.min, message.max if message.HasField("max") else None, message.multiple)

    def __str__(self) -> str:
        return str(Hint(None, None, None, None, *self)).removeprefix("=")

    def intersect(self, other: "Bounds") -> "Bounds":
        maxima = [each.maximum for each in (self, other) if each.maximum is not None]
        return Bounds(
            max(self.minimum, other.minimum),
            min(maxima, default=None),
            math.lcm(self.multiple, other.multiple),
        )

    def why_wrong(self, width: int) -> str | None:
        """Say why no integer of some width can keep this promise, or why it cannot be stated for one."""
        largest = max(self.minimum, self.maximum or 0, self.multiple)
        if largest >> width:
            return f"{largest} does not fit in {width} bits"
        return why_empty(*self)

    def message(self) -> Range:
        return Range(min=self.minimum, max=self.maximum, multiple=self.multiple)


def union(rows: Sequence[Bounds]) -> Bounds:
    maxima = [row.maximum for row in rows if row.maximum is not None]
    # Zero is a multiple of everything, and IREE states no divisor for it.
    multiple = math.gcd(*(0 if row.maximum == 0 else row.multiple for row in rows)) or 1
    return Bounds(
        min(row.minimum for row in rows), max(maxima) if len(maxima) == len(rows) else None, multiple
    )


class Assumption(NamedTuple):
    """One operand of a `util.assume.int`. Its value lies in at least one of `rows`."""

    operation: ir.Operation
    place: int

    @property
    def operand(self) -> ir.Value:
        return self.operation.operands[self.place]

    @property
    def result(self) -> ir.Value:
        return self.operation.results[self.place]

    @property
    def rows(self) -> list[Bounds]:
        return [_read(row) for row in self.operation.attributes["assumptions"][self.place]] or [Bounds()]

    def restate(self, bounds: Bounds) -> None:
        """Replace the rows by one, which IREE allows beside operands that have more."""
        columns = list(self.operation.attributes["assumptions"])
        columns[self.place] = _column(bounds)
        self.operation.attributes["assumptions"] = ir.ArrayAttr.get(columns)

    def narrow(self, bounds: Bounds, hint: str) -> Bounds:
        """Intersect with a caller's hint. IREE reads only the last assumption of a chain."""
        rows = [
            both for row in self.rows if not (both := row.intersect(bounds)).why_wrong(bits(self.operand))
        ]
        if not rows:
            cause = f"no value keeps both the hint {hint} and the source's {spell(self.rows)}"
            raise _refusal(self.operation, cause)
        self.restate(union(rows))
        return union(rows)


def spell(rows: Iterable[Bounds]) -> str:
    return " or ".join(map(str, dict.fromkeys(rows)))


def assumptions_in(root: ir.Operation) -> list[Assumption]:
    return [
        Assumption(each, place) for each in descendants(root, {ASSUME}) for place in range(len(each.operands))
    ]


def assumption_of(value: ir.Value) -> Assumption | None:
    """The assumption whose result a value is."""
    operation = producer(value, ASSUME)
    return None if operation is None else Assumption(operation, ir.OpResult(value).result_number)


def assume(value: ir.Value, bounds: Bounds) -> ir.Value:
    """State a caller's hint at the current insertion point."""
    with ir.Location.name(_CALLER):
        return emit(ASSUME, value.type, [value], assumptions=ir.ArrayAttr.get([_column(bounds)]))


def credit_caller(operation: ir.Operation) -> None:
    operation.location = ir.Location.name(_CALLER, operation.location)


def is_callers(operation: ir.Operation) -> bool:
    return isinstance(operation.location, ir.NameLoc) and operation.location.name_str == _CALLER


def check_assumptions(assumptions: Iterable[Assumption]) -> None:
    """Refuse a hint that no value can keep. IREE would take the code behind it for unreachable."""
    for assumption in assumptions:
        for row in assumption.rows:
            if cause := row.why_wrong(bits(assumption.operand)):
                raise _refusal(assumption.operation, f"the hint <{_fields(row)}> is wrong: {cause}")


def check_symbolic_sizes(module: ir.Operation) -> None:
    """The same for torch's bounds, which IREE ignores when they contradict each other."""
    for size in descendants(module, {SYMBOLIC_SIZE}):
        least, most = (size.attributes[name].value for name in ("min_val", "max_val"))
        if cause := why_empty(least, most, 1):
            raise _refusal(
                size, f"the hint {SYMBOLIC_SIZE} {size.attributes['symbol_name']} is wrong: {cause}"
            )


def strip_assumptions(root: ir.Operation) -> None:
    for operation in descendants(root, {ASSUME}):
        for result, operand in zip(operation.results, operation.operands, strict=True):
            result.replace_all_uses_with(operand)
        operation.erase()


def _read(row: ir.Attribute) -> Bounds:
    fields = {
        name: int(number) for name, _, number in (each.partition(" = ") for each in parameters(row)) if name
    }
    return Bounds(fields.get("umin", 0), fields.get("umax"), fields.get("udiv", 1))


def _fields(bounds: Bounds) -> str:
    # IREE's backends use a range only when it states both ends, so a maximum brings the minimum along.
    stated = {
        "umin": bounds.minimum if bounds.minimum or bounds.maximum is not None else None,
        "umax": bounds.maximum,
        "udiv": None if bounds.multiple == 1 else bounds.multiple,
    }
    return ", ".join(f"{name} = {number}" for name, number in stated.items() if number is not None)


def _column(bounds: Bounds) -> ir.Attribute:
    return ir.Attribute.parse(f"[#util.int.assumption<{_fields(bounds) or 'umin = 0'}>]")


def _refusal(operation: ir.Operation, cause: str) -> StepError:
    diagnostic = Diagnostic(severity=SEVERITY_ERROR, message=cause, position=position(operation.location))
    return StepError(FAILURE_KIND_HINT, at_line(operation) + cause, [diagnostic])
