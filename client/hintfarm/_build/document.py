"""Validates a TOML document key by key, and collects each error with its line number."""

import re
import tomllib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from hintfarm._build.line_index import KeyPath, LineIndex, format_key_path
from hintfarm_core.errors import RequestError

MANIFEST_BYTES = 16 * 2**20
_ERRORS_SHOWN = 20
_TYPE_NAMES = {
    str: "a string in quotes",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    list: "a list",
    dict: "a table",
}
T = TypeVar("T")


class Document:
    def __init__(self, path: Path) -> None:
        self._path = path
        text = ""
        try:
            with path.open(encoding="utf-8-sig") as file:
                text = file.read(MANIFEST_BYTES + 1)
            if len(text) > MANIFEST_BYTES:
                raise RequestError(f"a manifest may have {MANIFEST_BYTES // 2**20} MiB; use globs")
            self.root = tomllib.loads(text)
        except OSError as error:
            raise RequestError(f"{path}: {error.strerror}") from error
        except UnicodeDecodeError as error:
            raise RequestError(f"{path}: a manifest is TOML text; save it as UTF-8") from error
        except RecursionError as error:
            raise RequestError(f"{path}: its lists or tables are nested too deeply") from error
        except ValueError as error:
            raise RequestError(f"{path}: not a valid manifest: {error}{_quoted_line(text, error)}") from error
        self._lines = LineIndex(text)
        # In order and without repeats: an error in the defaults is met again by each table that uses them.
        self._errors: dict[tuple[KeyPath, str], object] = {}

    def add_error(self, key_path: KeyPath, cause: str, value: object = None) -> None:
        self._errors[key_path, cause] = value

    @contextmanager
    def at(self, key_path: KeyPath, value: object = None) -> Iterator[None]:
        """Record a RequestError from the block as an error at `key_path`, and go on after the block."""
        try:
            yield
        except RequestError as error:
            self.add_error(key_path, str(error), value)

    def each(self, key_path: KeyPath, value: object, parse: Callable[[str], T]) -> list[T]:
        """Parse a list of strings, or one string alone."""
        parsed = []
        for item in value if isinstance(value, list) else [value]:
            with self.at(key_path, item):
                parsed.append(parse(expect(item, str)))
        return parsed

    def table(self, key_path: KeyPath, value: object, keys: Collection[str] | None = None) -> dict[str, Any]:
        """Return a table without its unknown keys, and record an error for each of those."""
        with self.at(key_path):
            table = expect(value, dict)
            for key in table:
                with self.at((*key_path, key)):
                    choose(key, table if keys is None else keys, "key")
            return {key: value for key, value in table.items() if keys is None or key in keys}
        return {}

    def raise_errors(self) -> None:
        found = [
            (self._lines.line(key_path, value), key_path, cause)
            for (key_path, cause), value in list(self._errors.items())[:_ERRORS_SHOWN]
        ]
        lines = [
            f"{self._path}{f':{line}' if line else ''}: {f'{format_key_path(key_path)}: ' if key_path else ''}{cause}"
            for line, key_path, cause in sorted(found, key=lambda error: error[0] or 0)
        ]
        if len(self._errors) > len(found):
            lines.append(f"and {len(self._errors) - len(found)} more")
        if lines:
            raise RequestError("\n".join(lines))


def expect(value: object, kind: type[T]) -> T:
    # Not isinstance, to which true is a number.
    if type(value) is not kind:
        found = _TYPE_NAMES.get(type(value), "a date").removesuffix(" in quotes")
        raise RequestError(f"expected {_TYPE_NAMES[kind]}, found {found}")
    return value


def choose(name: str, known: Collection[str], noun: str) -> str:
    """Refuse a name that is not known, and suggest the nearest known one."""
    if name in known:
        return name
    import difflib

    if nearest := difflib.get_close_matches(name[:80].lower(), known, n=1):
        advice = f"did you mean {nearest[0]!r}?"
    else:
        advice = f"choose from {', '.join(known)}" if known else "none is defined"
    raise RequestError(f"unknown {noun} {name[:80]!r}; {advice}")


def _quoted_line(text: str, error: ValueError) -> str:
    """Return the line of a syntax error, escaped so that a no-break space or a curly quote shows."""
    found = re.search(r"at line (\d+), column \d+\)$", str(error))
    line = text.split("\n")[int(found[1]) - 1] if found else ""
    return f": {line[:120]!a}" if line else ""
