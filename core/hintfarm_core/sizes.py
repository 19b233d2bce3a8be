"""Parses sizes as operators write them."""

import re

from hintfarm_core.errors import RequestError


def parse_size(text: str) -> int:
    parts = re.fullmatch(r"\s*(\d{1,7}(?:\.\d+)?)\s*([MGT])i?B?\s*", text, re.IGNORECASE)
    if not parts or not (count := int(float(parts[1]) * 2 ** (20 + 10 * "MGT".index(parts[2].upper())))):
        raise RequestError(f"{text!r} is not a size such as 512MiB or 4GiB")
    return count
