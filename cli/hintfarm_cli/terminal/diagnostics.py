"""Formats a failure as compiler diagnostics.

A farm never quotes a file, so the line under a diagnostic comes from the caller's own copy.
"""

import io
import textwrap
from contextlib import suppress
from pathlib import Path

from hintfarm._models.sources import is_model
from hintfarm_core.text import plain
from hintfarm_core.v1.compile_pb2 import Failure
from hintfarm_core.v1.report_pb2 import SEVERITY_NOTE, SEVERITY_WARNING

_SEVERITIES = {SEVERITY_WARNING: "warning", SEVERITY_NOTE: "note"}
_BYTECODE = b"ML\xefR"
# The note with which MLIR prints an operation in its generic form.
_DUMP = "see current operation"
_MAX_DIAGNOSTICS = 12
# A diagnostic may print a whole function. failure.json has all of it.
_MAX_LINES, _MAX_CHARACTERS = 6, 600
# A line with a constant may be megabytes long.
_QUOTED_BYTES = 100


def failure_lines(failure: Failure, source: Path | bytes, name: str) -> list[str]:
    """Return the message, each diagnostic as FILE:LINE:COL with its line, and the command to reproduce."""
    lines = plain(failure.message, lines=True).splitlines()
    relevant = [each for each in failure.diagnostics if not each.message.startswith(_DUMP)]
    if is_model(source):
        # The lines are those of the imported MLIR, which is not at hand.
        return lines
    shown = relevant[:_MAX_DIAGNOSTICS]
    quotable = _source_lines(source, {diagnostic.position.line for diagnostic in shown} - {0})
    quoted = None
    for diagnostic in shown:
        line, column = position = diagnostic.position.line, diagnostic.position.column
        where = f"{plain(name)}:{line}:{column}: " if line else ""
        first, *rest = _abridged(diagnostic.message)
        if line or first not in failure.message:
            lines += [f"{where}{_SEVERITIES.get(diagnostic.severity, 'error')}: {first}", *rest]
        if line in quotable and position != quoted:
            lines += _quote(quotable[line], column)
            quoted = position
    if left_out := len(relevant) - len(shown):
        lines.append(f"... and {left_out} more in failure.json")
    if failure.reproduce:
        lines.append(f"to reproduce: {plain(failure.reproduce)}")
    return lines


def _abridged(message: str) -> list[str]:
    lines = message.strip().splitlines() or [""]
    kept = [
        line if len(line) <= _MAX_CHARACTERS else f"{line[:_MAX_CHARACTERS]} ..."
        for line in lines[:_MAX_LINES]
    ]
    first, *rest = (plain(line, lines=True) for line in kept)
    return [first, *(textwrap.indent(line, "  ") for line in rest), *["  ..."] * (len(lines) > _MAX_LINES)]


def _source_lines(source: Path | bytes, numbers: set[int]) -> dict[int, bytes]:
    found: dict[int, bytes] = {}
    if not numbers or (isinstance(source, Path) and not source.is_file()):
        return found
    with suppress(OSError), source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        for number, line in zip(range(1, max(numbers) + 1), file, strict=False):
            if number == 1 and line.startswith(_BYTECODE):
                break
            if number in numbers:
                found[number] = line.rstrip(b"\r\n").removeprefix(b"\xef\xbb\xbf")
    return found


def _quote(line: bytes, column: int) -> list[str]:
    """Return the part of the line around a byte column, and a line with a caret under that column."""
    at = min(max(column - 1, 0), len(line))
    start = max(0, min(at - _QUOTED_BYTES // 2, len(line) - _QUOTED_BYTES))
    end = start + _QUOTED_BYTES
    before, after = (
        plain(part.decode(errors="replace").replace("\t", " ")) for part in (line[start:at], line[at:end])
    )
    before = f"    {'...' * (start > 0)}{before}"
    return [f"{before}{after}{'...' * (end < len(line))}", f"{' ' * len(before)}^"]
