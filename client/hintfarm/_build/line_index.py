"""Finds the line number of a key in a TOML document, which tomllib does not keep."""

import tomllib
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

# Keys and array indexes, from the top of the document.
KeyPath = tuple[str | int, ...]
_CLOSERS = ("]", "}", '"""', "'''")


class LineIndex:
    """Finds lines in a valid document. It builds its index on the first look-up."""

    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")

    def line(self, key_path: KeyPath, value: object = None) -> int | None:
        """Return the line of a key, or of its nearest enclosing table. `value` picks a line in an array."""
        while key_path and key_path not in self._spans:
            key_path = key_path[:-1]
        if not key_path:
            return None
        span = self._spans[key_path]
        if isinstance(value, str):
            for index in span:
                line = self._lines[index].lstrip()
                if not line.startswith("#") and (f'"{value}"' in line or f"'{value}'" in line):
                    return index + 1
        return span[0] + 1

    @cached_property
    def _spans(self) -> dict[KeyPath, range]:
        spans: dict[KeyPath, range] = {}
        table: KeyPath = ()
        lengths = Counter[KeyPath]()
        for span, statement in self._statements():
            keys, value = _descend(statement)
            if self._lines[span[0]].lstrip().startswith("["):
                table = ()
                for depth, key in enumerate(keys, 1):
                    table += (key,)
                    if depth == len(keys) and isinstance(value, list):
                        lengths[table] += 1
                    if lengths[table]:
                        table += (lengths[table] - 1,)
                key_path = table
            else:
                key_path = table + keys
            for depth in range(len(key_path)):
                spans.setdefault(key_path[: depth + 1], span)
        return spans

    def _statements(self) -> Iterator[tuple[range, dict[str, Any]]]:
        """Yield each header and assignment, found as the shortest run of lines that parses alone."""
        start = 0
        for index, line in enumerate(self._lines):
            # Trying only the lines that can close a value keeps a long array from taking quadratic time.
            if index > start and not any(mark in line for mark in _CLOSERS):
                continue
            try:
                statement = tomllib.loads("\n".join(self._lines[start : index + 1]))
            except tomllib.TOMLDecodeError:
                continue
            if statement:
                yield range(start, index + 1), statement
            start = index + 1


def _descend(value: object) -> tuple[tuple[str, ...], object]:
    """Follow a dotted key to its end."""
    keys: tuple[str, ...] = ()
    while isinstance(value, dict) and len(value) == 1:
        [(key, value)] = value.items()
        keys += (key,)
    return keys, value


def format_key_path(key_path: KeyPath) -> str:
    """Format a key path as `build[2].targets`, counting from 1 as lines do."""
    return "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in key_path).lstrip(".")
