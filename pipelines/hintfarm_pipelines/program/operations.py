"""Small ways to look at and add to IR."""

from collections.abc import Container, Sequence

from iree.compiler import ir

# The host's dialects, loaded before a job is forked, as `ranges.syntax` does for a kernel's.
from iree.compiler.dialects import cf, flow, shape, stream, tosa, transform  # noqa: F401

from hintfarm_pipelines.driver import position


def descendants(root: ir.Operation, names: Container[str] | None = None) -> list[ir.Operation]:
    """The root and the operations in it, or only those of some kinds, in the order of the text."""
    found = []

    def visit(operation: ir.Operation) -> ir.WalkResult:
        if names is None or operation.name in names:
            found.append(operation)
        return ir.WalkResult.ADVANCE

    root.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found


def users(value: ir.Value) -> list[ir.Operation]:
    return [use.owner.operation for use in value.uses]


def is_public(operation: ir.Operation) -> bool:
    attributes = operation.attributes
    return "sym_visibility" not in attributes or attributes["sym_visibility"].value == "public"


def emit(
    name: str, type_: ir.Type, operands: Sequence[ir.Value] = (), **attributes: ir.Attribute
) -> ir.Value:
    """Add an operation with one result at the current insertion point."""
    return ir.Operation.create(name, [type_], list(operands), attributes).result


def at_line(operation: ir.Operation) -> str:
    """The start of a message about an operation: `line 5: `, or nothing where its place is unknown."""
    place = position(operation.location)
    return f"line {place.line}: " if place else ""
