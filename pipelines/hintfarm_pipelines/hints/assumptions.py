"""Reads, checks, writes and removes `util.assume.int`, which is IREE's form of a hint."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_core.ranges import LARGEST, UNBOUNDED, Interval, union
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_HINT
from hintfarm_core.v1.report_pb2 import SEVERITY_ERROR, Diagnostic
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.iree import attributes
from hintfarm_pipelines.iree.locations import at_line, position
from hintfarm_pipelines.iree.operations import Index, bits, descendants, emit, is_integer, producer

ASSUME = "util.assume.int"
SYMBOLIC_SIZE = "torch.symbolic_int"
# Names the location of an assumption that holds a caller's hint. The compiler keeps locations.
_CALLER = "hintfarm.caller"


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
    def rows(self) -> list[Interval]:
        """The ranges as they are stated, one for each call site."""
        return list(
            map(attributes.read_assumption, self.operation.attributes["assumptions"][self.place])
        ) or [Interval()]

    @property
    def values(self) -> Interval | None:
        """The tight union of the rows, unbounded if one of them is. None if no value keeps any."""
        rows = self.rows
        tight = [Interval.between(row.min, min(row.max, LARGEST), row.multiple or 1) for row in rows]
        if not any(tight):
            return None
        values = reduce(or_, filter(None, tight))
        return values if all(row.bounded for row in rows) else replace(values, max=UNBOUNDED)

    def restate(self, bounds: Interval | None) -> None:
        """Replace the rows by one, which IREE allows beside operands that have more. None says nothing."""
        columns = list(self.operation.attributes["assumptions"])
        columns[self.place] = attributes.assumption(bounds)
        self.operation.attributes["assumptions"] = ir.ArrayAttr.get(columns)

    def narrow(self, bounds: Interval, hint: str) -> Interval:
        """Intersect with a caller's hint. IREE reads only the last assumption of a chain."""
        rows = [
            both for row in self.rows if not (both := row.intersect(bounds)).why_invalid(bits(self.operand))
        ]
        if not rows:
            cause = f"no value keeps both the hint {hint} and the source's {spell(self.rows)}"
            raise _refusal(self.operation, cause)
        self.restate(union(rows))
        return union(rows)


def spell(rows: Iterable[Interval]) -> str:
    return " or ".join(map(str, dict.fromkeys(rows)))


def assumptions_in(root: ir.Operation) -> list[Assumption]:
    return _split(descendants(root, {ASSUME}))


def integer_hints(operations: Index) -> list[tuple[Assumption, Interval]]:
    """List a kernel's assumptions on scalar integers, each with its values."""
    found = _split(operations[ASSUME])
    return [(each, values) for each in found if is_integer(each.operand) and (values := each.values)]


def _split(operations: Iterable[ir.Operation]) -> list[Assumption]:
    return [Assumption(each, place) for each in operations for place in range(len(each.operands))]


def assumption_of(value: ir.Value) -> Assumption | None:
    """Return the assumption that defines a value, if one does."""
    operation = producer(value, ASSUME)
    return None if operation is None else Assumption(operation, ir.OpResult(value).result_number)


def assume(value: ir.Value, bounds: Interval) -> ir.Value:
    """State a caller's hint at the current insertion point."""
    with ir.Location.name(_CALLER):
        return _assumed(value, bounds)


def assume_everywhere(value: ir.Value, values: Interval | None, *, from_caller: bool = False) -> None:
    """Send every use of an operation's result through an assumption."""
    with ir.InsertionPoint.after(value.owner), ir.Location.name(_CALLER) if from_caller else value.location:
        assumed = _assumed(value, values)
    value.replace_all_uses_except(assumed, assumed.owner.operation)


def _assumed(value: ir.Value, values: Interval | None) -> ir.Value:
    return emit(ASSUME, value.type, [value], assumptions=ir.ArrayAttr.get([attributes.assumption(values)]))


def credit_caller(operation: ir.Operation) -> None:
    operation.location = ir.Location.name(_CALLER, operation.location)


def is_callers(operation: ir.Operation) -> bool:
    return isinstance(operation.location, ir.NameLoc) and operation.location.name_str == _CALLER


def check_assumptions(assumptions: Iterable[Assumption]) -> None:
    """Refuse a hint that no value can keep. IREE would take the code behind it for unreachable."""
    for assumption in assumptions:
        for row in assumption.rows:
            if cause := row.why_invalid(bits(assumption.operand)):
                raise _refusal(
                    assumption.operation, f"the hint <{attributes.assumption_fields(row)}> is wrong: {cause}"
                )


def check_symbolic_sizes(module: ir.Operation) -> None:
    """Refuse torch's bounds where they contradict each other. IREE would ignore them."""
    for size in descendants(module, {SYMBOLIC_SIZE}):
        least, most = (size.attributes[name].value for name in ("min_val", "max_val"))
        if cause := Interval(least, most).why_empty():
            raise _refusal(
                size, f"the hint {SYMBOLIC_SIZE} {size.attributes['symbol_name']} is wrong: {cause}"
            )


def strip_assumptions(root: ir.Operation) -> None:
    for operation in descendants(root, {ASSUME}):
        for result, operand in zip(operation.results, operation.operands, strict=True):
            result.replace_all_uses_with(operand)
        operation.erase()


def _refusal(operation: ir.Operation, cause: str) -> StepError:
    diagnostic = Diagnostic(severity=SEVERITY_ERROR, message=cause, position=position(operation.location))
    return StepError(FAILURE_KIND_HINT, at_line(operation) + cause, [diagnostic])
