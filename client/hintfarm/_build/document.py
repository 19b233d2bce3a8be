"""A TOML document that is read key by key, and collects each mistake with its place."""

import re
import tomllib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from hintfarm._build.places import Place, Places, spell
from hintfarm_core.errors import RequestError

MANIFEST_BYTES = 16 * 2**20
_MISTAKES_SHOWN = 20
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
        self._places = Places(text)
        # In order and without repeats: a mistake in the defaults is met again by each table that uses them.
        self._mistakes: dict[tuple[Place, str], object] = {}

    def refuse(self, place: Place, cause: str, value: object = None) -> None:
        self._mistakes[place, cause] = value

    @contextmanager
    def at(self, place: Place, value: object = None) -> Iterator[None]:
        """Note a RequestError from the block as a mistake at `place`, and go on after the block."""
        try:
            yield
        except RequestError as error:
            self.refuse(place, str(error), value)

    def each(self, place: Place, value: object, parse: Callable[[str], T]) -> list[T]:
        """Parse a list of strings, or one string alone."""
        parsed = []
        for item in value if isinstance(value, list) else [value]:
            with self.at(place, item):
                parsed.append(parse(expect(item, str)))
        return parsed

    def table(self, place: Place, value: object, keys: Collection[str] | None = None) -> dict[str, Any]:
        """A table without its unknown keys."""
        with self.at(place):
            table = expect(value, dict)
            for key in table:
                with self.at((*place, key)):
                    choose(key, table if keys is None else keys, "key")
            return {key: value for key, value in table.items() if keys is None or key in keys}
        return {}

    def raise_mistakes(self) -> None:
        found = [
            (self._places.line(place, value), place, cause)
            for (place, cause), value in list(self._mistakes.items())[:_MISTAKES_SHOWN]
        ]
        lines = [
            f"{self._path}{f':{line}' if line else ''}: {f'{spell(place)}: ' if place else ''}{cause}"
            for line, place, cause in sorted(found, key=lambda mistake: mistake[0] or 0)
        ]
        if len(self._mistakes) > len(found):
            lines.append(f"and {len(self._mistakes) - len(found)} more")
        if lines:
            raise RequestError("\n".join(lines))


def expect(value: object, kind: type[T]) -> T:
    # Not isinstance, to which true is a number.
    if type(value) is not kind:
        found = _TYPE_NAMES.get(type(value), "a date").removesuffix(" in quotes")
        raise RequestError(f"expected {_TYPE_NAMES[kind]}, found {found}")
    return value


def choose(name: str, known: Collection[str], noun: str) -> str:
    """Refuse a name that is not known, and offer the nearest that is."""
    if name in known:
        return name
    import difflib

    if nearest := difflib.get_close_matches(name[:80].lower(), known, n=1):
        advice = f"did you mean {nearest[0]!r}?"
    else:
        advice = f"choose from {', '.join(known)}" if known else "none is defined"
    raise RequestError(f"unknown {noun} {name[:80]!r}; {advice}")


def _quoted_line(text: str, error: ValueError) -> str:
    """Escaped, so that a no-break space or a curly quote shows."""
    place = re.search(r"at line (\d+), column \d+\)$", str(error))
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    return f": {line[:120]!a}" if line else ""
