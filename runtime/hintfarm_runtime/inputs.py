"""Makes up arguments that satisfy every arm's hints, and weights."""

import math
import re
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from hintfarm_core.hintable_inputs import Input, Promises, dynamic_dimensions
from hintfarm_core.v1.report_pb2 import Function, ValueType
from hintfarm_runtime.devices import NotRunError

Array = np.ndarray[Any, Any]

# Large enough to fill workgroups, and small enough to run a model on a software device.
PREFERRED_SIZE = 64
_MOST_ELEMENTS = 2**30
_DTYPES: dict[str, Any] = {
    **{"f16": np.float16, "f32": np.float32, "f64": np.float64, "bf16": ml_dtypes.bfloat16},
    **{"f8E4M3FN": ml_dtypes.float8_e4m3fn, "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz},
    **{"f8E5M2": ml_dtypes.float8_e5m2, "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz},
    **{f"{sign}{bits}": f"int{bits}" for sign in ("i", "si") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{"i1": np.bool_, "index": np.int64},
}


def make_arguments(function: Function, promises: Promises) -> list[Array | int | float]:
    random = np.random.default_rng(0)
    sizes = _sizes(dynamic_dimensions(function), promises)
    arguments: list[Array | int | float] = []
    for place, kind in enumerate(function.arguments):
        if kind.tensor:
            shape = [
                sizes.get(Input(function.name, place, axis), size) for axis, size in enumerate(kind.shape)
            ]
            arguments.append(_tensor(random, kind.element_type, shape, -1, 1))
        elif _is_float(kind.element_type):
            arguments.append(0.5)
        else:
            arguments.append(_value([Input(function.name, place, None)], promises, 1))
    return arguments


def make_parameter(random: np.random.Generator, kind: ValueType) -> Array:
    """Make up weights that keep a deep model's activations finite, as raw bytes."""
    shape = list(kind.shape)
    if packed := re.fullmatch(r"[su]?i([24])", kind.element_type):
        return random.integers(0, 256, math.ceil(math.prod(shape) * int(packed[1]) / 8), dtype=np.uint8)
    # A vector may be a variance, and must not be negative.
    bound = (3 * shape[0] / max(1, math.prod(shape))) ** 0.5 if len(shape) > 1 else 1
    values = _tensor(random, kind.element_type, shape, -bound if len(shape) > 1 else 0.5, bound)
    return values.reshape(-1).view(np.uint8)


def describe(function: Function, arguments: Sequence[Array | int | float]) -> list[str]:
    return [
        "x".join([*map(str, np.shape(value)), kind.element_type])
        if kind.tensor
        else f"{kind.element_type}={value}"
        for kind, value in zip(function.arguments, arguments, strict=True)
    ]


def _sizes(places: Sequence[Input], promises: Promises) -> dict[Input, int]:
    """Give one size to as many dimensions as possible, since a signature does not say which are equal."""
    together = promises.at(places).nearest(PREFERRED_SIZE)
    sizes = {}
    for place in places:
        peers = [other for other in places if other.dimension == place.dimension]
        size = together or promises.at(peers).nearest(PREFERRED_SIZE)
        sizes[place] = size or _value([place], promises, PREFERRED_SIZE)
    return sizes


def _value(places: Sequence[Input], promises: Promises, preferred: int) -> int:
    value = promises.at(places).nearest(preferred)
    if value is None:
        raise NotRunError(f"no value of {places[0]} keeps the hints of every arm and --run-at")
    return value


def _is_float(element_type: str) -> bool:
    if element_type not in _DTYPES:
        raise NotRunError(f"values of the type {element_type or 'of an argument'} cannot be made up")
    return element_type.startswith(("f", "bf"))


def _tensor(
    random: np.random.Generator, element_type: str, shape: list[int], low: float, high: float
) -> Array:
    if math.prod(shape) > _MOST_ELEMENTS:
        raise NotRunError(f"an input of shape {shape} is too large; choose smaller sizes with --run-at")
    if _is_float(element_type):
        values: Array = np.asarray(random.random(shape, dtype=np.float32) * (high - low) + low)
    else:
        # An integer may index a table, and BERT's table of token types has only two rows.
        values = np.asarray(random.integers(0, 2, shape, dtype=np.uint8))
    return values.astype(_DTYPES[element_type])
