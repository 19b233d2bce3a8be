"""Read and write `util.assume.int`."""

from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_pipelines.ranges.interval import Interval
from hintfarm_pipelines.ranges.syntax import parameters

ASSUME = "util.assume.int"
_LARGEST = 2**64 - 1


class Stated(NamedTuple):
    """What one operand of the operation is said to be, as an unsigned integer."""

    values: Interval
    # It gives a maximum.
    bounded: bool


def stated(assume: ir.Operation, index: int) -> Stated | None:
    """The union over an operand's call sites, or None if no value keeps any of them."""
    sites = [_fields(site) for site in assume.attributes["assumptions"][index]] or [{}]
    ranges = [
        Interval.between(site.get("umin", 0), site.get("umax", _LARGEST), site.get("udiv") or 1)
        for site in sites
    ]
    if not any(ranges):
        return None
    return Stated(reduce(or_, filter(None, ranges)), all("umax" in site for site in sites))


def restate(assume: ir.Operation, index: int, values: Interval | None) -> None:
    """Replace what is said of one operand. None says nothing."""
    rows = list(assume.attributes["assumptions"])
    rows[index] = _row(values)
    assume.attributes["assumptions"] = ir.ArrayAttr.get(rows)


def assume_everywhere(value: ir.Value, values: Interval | None) -> None:
    """Send every use of an operation's result through an assumption."""
    with ir.InsertionPoint.after(value.owner), value.location:
        rows = ir.ArrayAttr.get([_row(values)])
        assume = ir.Operation.create(ASSUME, [value.type], [value], {"assumptions": rows})
    value.replace_all_uses_except(assume.result, assume)


def operands(assumes: Iterable[ir.Operation]) -> list[tuple[ir.Operation, int]]:
    return [(assume, index) for assume in assumes for index in range(len(assume.operands))]


def _row(values: Interval | None) -> ir.Attribute:
    fields = [] if values is None else [f"umin = {values.min}", f"umax = {values.max}"]
    if values is not None and values.multiple > 1:
        fields.append(f"udiv = {values.multiple}")
    return ir.Attribute.parse(f"[#util.int.assumption<{', '.join(fields)}>]")


def _fields(assumption: ir.Attribute) -> dict[str, int]:
    pairs = (field.split("=") for field in parameters(assumption) if field)
    return {name.strip(): int(number) & _LARGEST for name, number in pairs}
