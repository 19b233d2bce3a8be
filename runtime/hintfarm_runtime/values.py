"""Reads and writes values in the notation of `iree-run-module`, such as `2x3xf32=[1 2 3][4 5 6]`."""

import math
import re
from collections.abc import Sequence

import numpy as np

from hintfarm_core.errors import RequestError
from hintfarm_core.v1.report_pb2 import ValueType
from hintfarm_runtime.element_types import Array, ElementType, Value, element_type
from hintfarm_runtime.errors import NotRunError

MOST_ELEMENTS = 2**30
_TYPE = re.compile(r"(?P<shape>(\d{1,18}x)*)(?P<element>[a-z][\w<>]*)", re.A)
_BOOLEANS = {"0": 0, "1": 1, "00": 0, "01": 1, "false": 0, "true": 1}


def parse_type(text: str) -> tuple[list[int], ElementType]:
    """Read a shape and an element type, such as `2x3xf32`."""
    if not (found := _TYPE.fullmatch(text.strip())):
        raise RequestError(f"{text[:40]!r} is not a shape and a type, such as 2x3xf32")
    shape = [int(size) for size in found["shape"].split("x")[:-1]]
    if math.prod(filter(None, shape)) > MOST_ELEMENTS or len(shape) > 32:
        raise RequestError(f"an input may have 32 dimensions and {MOST_ELEMENTS:,} elements")
    try:
        return shape, element_type(found["element"])
    except NotRunError as error:
        raise RequestError(str(error)) from error


def parse_elements(text: str, shape: Sequence[int], element: ElementType) -> Array:
    """Read every element, or one that fills the shape. No text stands for zeros."""
    words, count = re.findall(r"[^\s,\[\]]+", text), math.prod(shape)
    if not words:
        return np.zeros(shape, element.dtype)
    if element.bits < 8 and (packed := _packed_bytes(words, shape, element)) is not None:
        return element.unpack(packed, shape)
    if len(words) not in (1, count):
        raise RequestError(f"it lists {len(words):,} values, and its shape has {count:,}")
    numbers = [_number(word, element) for word in words]
    with np.errstate(over="ignore"):
        values = np.array(numbers, np.uint64 if element.is_integer else None).astype(element.dtype)
    return values.reshape(shape) if len(words) == count else np.full(shape, values[0], element.dtype)


def _packed_bytes(words: list[str], shape: Sequence[int], element: ElementType) -> Array | None:
    """Read elements narrower than a byte as `iree-run-module` does, if they come as hexadecimal bytes."""
    size = element.byte_count(shape)
    if len(words) not in (1, size) or not all(re.fullmatch("[0-9a-fA-F]{2}", word) for word in words):
        return None
    if len(words) == 1 and words[0].isdigit() and 0 < int(words[0]) < 2**element.bits:
        raise RequestError(f"{words[0]} may be an element or a packed byte; write an element as 0x..")
    return np.resize(np.frombuffer(bytes.fromhex("".join(words)), np.uint8), size)


def _number(word: str, element: ElementType) -> int | float | complex:
    """Read one element. An integer comes back as its 64 bits, without a sign."""
    try:
        if element.name == "i1":
            return _BOOLEANS[word.lower()]
        if element.dtype.kind == "c":
            return complex(word)
        if not element.is_integer:
            return float.fromhex(word) if "0x" in word.lower() else float(word)
        value = int(word, 0)
    except (KeyError, ValueError, OverflowError):
        raise RequestError(f"{word[:40]!r} is not a value of the type {element.name}") from None
    # A type with no sign takes the values of both readings.
    low = 0 if element.name.startswith("ui") else -(1 << element.bits - 1)
    high = (1 << element.bits - element.name.startswith("si")) - 1
    if not low <= value <= high:
        raise RequestError(f"{word[:40]} is outside {low}..{high}, the range of {element.name}")
    return value % 2**64


def format_declared(kind: ValueType) -> str:
    """Spell the type of a function's argument, with `?` for a dynamic dimension."""
    return "x".join([*("?" if size < 0 else str(size) for size in kind.shape), kind.element_type])


def format_type(value: Value) -> str:
    array = np.asarray(value)
    return "x".join([*map(str, array.shape), element_type(array.dtype).name])


def format_element(value: np.generic) -> str:
    """Spell an element with the fewest digits that read back as it."""
    element = element_type(value.dtype)
    if element.is_integer:
        return str(value.astype(np.uint64 if element.name == "ui64" else np.int64))
    # NumPy would round an f16 such as 65504 to the digits that tell it from its neighbours.
    return (f"{float(value.item()):.6g}" if element.bits < 32 else str(value)).removesuffix(".0")


def format_value(value: Value, most_elements: int = 1024) -> str:
    """Spell a value with its type, and end with `...` where it has more elements than may be shown."""
    array = np.asarray(value)
    words = [format_element(each) for each in array.flat[:most_elements]]
    rows = [math.prod(array.shape[axis:]) for axis in range(1, array.ndim)]
    text = "".join(
        "[" * sum(place % row == 0 for row in rows)
        + word
        + ("]" * sum((place + 1) % row == 0 for row in rows) or " ")
        for place, word in enumerate(words)
    )
    return f"{format_type(array)}={text.rstrip()}{'...' if array.size > most_elements else ''}"
