"""A failure as a compiler would print it.

A farm never quotes a file, so the line under a diagnostic comes from the caller's own copy.
"""

import io
import textwrap
from contextlib import suppress
from pathlib import Path

from hintfarm_cli.text import plain
from hintfarm_core.v1.compile_pb2 import Failure
from hintfarm_core.v1.report_pb2 import SEVERITY_NOTE, SEVERITY_WARNING

_SEVERITIES = {SEVERITY_WARNING: "warning", SEVERITY_NOTE: "note"}
_BYTECODE = b"ML\xefR"
# The note with which MLIR prints an operation in its generic form.
_DUMP = "see current operation"
_MOST_DIAGNOSTICS = 12
# A diagnostic may print a whole function. failure.json has all of it.
_MOST_LINES, _MOST_CHARACTERS = 6, 600
# A line with a constant may be megabytes long.
_QUOTED_BYTES = 100


def failure_lines(failure: Failure, source: Path | bytes, name: str) -> list[str]:
    """The message, each diagnostic as FILE:LINE:COL with its line, and the way to reproduce."""
    lines = plain(failure.message, lines=True).splitlines()
    telling = [each for each in failure.diagnostics if not each.message.startswith(_DUMP)]
    shown = telling[:_MOST_DIAGNOSTICS]
    quotable = _source_lines(source, {diagnostic.position.line for diagnostic in shown} - {0})
    quoted = None
    for diagnostic in shown:
        line, column = place = diagnostic.position.line, diagnostic.position.column
        where = f"{plain(name)}:{line}:{column}: " if line else ""
        first, *rest = _abridged(diagnostic.message)
        if line or first not in failure.message:
            lines += [f"{where}{_SEVERITIES.get(diagnostic.severity, 'error')}: {first}", *rest]
        if line in quotable and place != quoted:
            lines += _quote(quotable[line], column)
            quoted = place
    if left_out := len(telling) - len(shown):
        lines.append(f"... and {left_out} more in failure.json")
    if failure.reproduce:
        lines.append(f"to reproduce: {plain(failure.reproduce)}")
    return lines


def _abridged(message: str) -> list[str]:
    lines = message.strip().splitlines() or [""]
    kept = [
        line if len(line) <= _MOST_CHARACTERS else f"{line[:_MOST_CHARACTERS]} ..."
        for line in lines[:_MOST_LINES]
    ]
    first, *rest = (plain(line, lines=True) for line in kept)
    return [first, *(textwrap.indent(line, "  ") for line in rest), *["  ..."] * (len(lines) > _MOST_LINES)]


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
    """The line around the column, which counts bytes, and a mark under it."""
    at = min(max(column - 1, 0), len(line))
    start = max(0, min(at - _QUOTED_BYTES // 2, len(line) - _QUOTED_BYTES))
    end = start + _QUOTED_BYTES
    before, after = (
        plain(part.decode(errors="replace").replace("\t", " ")) for part in (line[start:at], line[at:end])
    )
    before = f"    {'...' * (start > 0)}{before}"
    return [f"{before}{after}{'...' * (end < len(line))}", f"{' ' * len(before)}^"]
