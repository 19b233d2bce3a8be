"""Turns MLIR locations into positions in the submitted source."""

from iree.compiler import ir

from hintfarm_core.v1.kernel_report_pb2 import Position

# The file name in every location. A fixed one keeps the caller's name out of artifacts and keys.
SOURCE_NAME = "source.mlir"
SPEC_NAME = "tuning spec"


def position(location: ir.Location) -> Position | None:
    """Return the place in the submitted source that a location leads back to, if it leads to one."""
    if isinstance(location, ir.FileLineColLoc):
        ours = location.filename == SOURCE_NAME and location.start_line
        return Position(line=location.start_line, column=location.start_col) if ours else None
    if isinstance(location, ir.CallSiteLoc):
        inner = [location.callee, location.caller]
    elif isinstance(location, ir.FusedLoc):
        inner = location.locations
    else:
        inner = [location.child_loc] if isinstance(location, ir.NameLoc) else []
    return next(filter(None, map(position, inner)), None)


def at_line(operation: ir.Operation) -> str:
    """Begin a message about an operation with `line 5: `, or with nothing where its place is unknown."""
    place = position(operation.location)
    return f"line {place.line}: " if place else ""


def spec_line(location: ir.Location) -> int:
    """Return the line of the submitted tuning spec that a location names, or 0."""
    return (
        location.start_line
        if isinstance(location, ir.FileLineColLoc) and location.filename == SPEC_NAME
        else 0
    )
