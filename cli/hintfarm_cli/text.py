"""Escapes text for a terminal, and formats and parses counts and sizes."""

import re

from hintfarm_core.errors import RequestError


def plain(text: str, *, lines: bool = False) -> str:
    """Escape control characters, so that a name or a diagnostic cannot send commands to the terminal."""
    if text.isprintable():
        return text
    kept = "\n\t" if lines else ""
    return "".join(c if c.isprintable() or c in kept else c.encode("unicode_escape").decode() for c in text)


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(count: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count >> shift:
            return f"{count / 2**shift:.1f} {unit}"
    return f"{count} B"


def parse_size(text: str) -> int:
    parts = re.fullmatch(r"\s*(\d{1,7}(?:\.\d+)?)\s*([MG])i?B?\s*", text, re.IGNORECASE)
    if not parts or not (count := int(float(parts[1]) * 2 ** (20 if parts[2] in "Mm" else 30))):
        raise RequestError(f"{text!r} is not a size such as 512MiB or 4GiB")
    return count
