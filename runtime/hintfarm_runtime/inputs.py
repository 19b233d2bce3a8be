"""Makes up seeded arguments for a function."""

import math
from collections.abc import Sequence

import numpy as np

from hintfarm_core.hintable_inputs import Input
from hintfarm_core.v1.report_pb2 import Function
from hintfarm_runtime.element_types import Array, ElementType, Value, element_type
from hintfarm_runtime.errors import NotRunError
from hintfarm_runtime.sizes import Sizes, shape_of
from hintfarm_runtime.values import MOST_ELEMENTS, format_type, format_value


def make_arguments(function: Function, sizes: Sizes) -> list[Value]:
    random = np.random.default_rng(0)
    arguments: list[Value] = []
    for place, kind in enumerate(function.arguments):
        element = element_type(kind.element_type)
        if kind.tensor:
            arguments.append(_tensor(random, element, shape_of(function, place, sizes)))
        elif element.is_integer:
            arguments.append(np.uint64(sizes[Input(function.name, place, None)]).astype(element.dtype))
        else:
            arguments.append(element.dtype.type(0.5))
    return arguments


def describe(arguments: Sequence[Value]) -> list[str]:
    """Spell the type of each tensor, and the value of each scalar."""
    return [format_type(each) if isinstance(each, np.ndarray) else format_value(each) for each in arguments]


def _tensor(random: np.random.Generator, element: ElementType, shape: list[int]) -> Array:
    if math.prod(shape) > MOST_ELEMENTS:
        raise NotRunError(f"an input of shape {shape} is too large; choose smaller sizes with --run-at")
    if not element.is_integer:
        return np.asarray(random.random(shape, dtype=np.float32) * 2 - 1).astype(element.dtype)
    if element.bits <= 8 and element.name != "i1":
        return element.unpack(random.integers(0, 256, element.byte_count(shape), dtype=np.uint8), shape)
    # A wider integer may index a table, and BERT's table of token types has only two rows.
    return np.asarray(random.integers(0, 2, shape, dtype=np.uint8)).astype(element.dtype)
