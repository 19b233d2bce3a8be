"""The line on which a key of a TOML document stands, which tomllib does not keep."""

import tomllib
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

# Keys and array indexes, from the top of the document.
Place = tuple[str | int, ...]
_CLOSERS = ("]", "}", '"""', "'''")


class Places:
    """Finds lines in a valid document. It costs nothing until the first question."""

    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")

    def line(self, place: Place, value: object = None) -> int | None:
        """The line of `place`, or of the nearest table around it. `value` picks the line in a long array."""
        while place and place not in self._spans:
            place = place[:-1]
        if not place:
            return None
        span = self._spans[place]
        if isinstance(value, str):
            for index in span:
                line = self._lines[index].lstrip()
                if not line.startswith("#") and (f'"{value}"' in line or f"'{value}'" in line):
                    return index + 1
        return span[0] + 1

    @cached_property
    def _spans(self) -> dict[Place, range]:
        spans: dict[Place, range] = {}
        table: Place = ()
        lengths = Counter[Place]()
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
                place = table
            else:
                place = table + keys
            for depth in range(len(place)):
                spans.setdefault(place[: depth + 1], span)
        return spans

    def _statements(self) -> Iterator[tuple[range, dict[str, Any]]]:
        """Each header and each assignment: the shortest run of lines that is a document by itself."""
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


def spell(place: Place) -> str:
    """Name a place as `build[2].targets`, counting from 1 as lines do."""
    return "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
