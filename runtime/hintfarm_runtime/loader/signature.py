"""Checks the inputs of a call against a function's types and hints, and names what is wrong."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from hintfarm_core.errors import RequestError
from hintfarm_core.hintable_inputs import Input, Promises, dynamic_dimensions
from hintfarm_core.v1.report_pb2 import Function, Report, ValueType
from hintfarm_runtime.element_types import Value, element_type
from hintfarm_runtime.loader.outputs import DeviceArray

Argument = Value | DeviceArray
# The size of each dynamic dimension, in the order of `Signature.dimensions`.
Sizes = tuple[int, ...]


class Signature:
    def __init__(self, function: Function, report: Report) -> None:
        self.function = function
        self.inputs = [each.name or f"arg{place}" for place, each in enumerate(function.arguments)]
        self.dimensions = dynamic_dimensions(function)
        self._dtypes = [element_type(each.element_type).dtype for each in function.arguments]
        self._promises = Promises([report])
        # A server sees the same few shapes again and again.
        self._sizes_of = lru_cache(1024)(self._check_shapes)

    def bind(self, positional: Sequence[Any], named: Mapping[str, Any]) -> tuple[list[Argument], Sizes]:
        """Put a call's inputs in order. Raise RequestError if they do not fit."""
        given = dict(zip(self.inputs, positional, strict=False))
        if len(positional) > len(self.inputs):
            raise self._refusal(f"the call gives {len(positional)} inputs")
        for name in named:
            if name in given or name not in self.inputs:
                raise self._refusal(
                    f"{name} is given twice" if name in given else f"there is no input {name!r}"
                )
        given |= named
        if missing := [name for name in self.inputs if name not in given]:
            raise self._refusal(f"the call lacks {', '.join(missing)}")
        arguments = [self._converted(place, given[name]) for place, name in enumerate(self.inputs)]
        return arguments, self._sizes_of(tuple(getattr(each, "shape", ()) for each in arguments))

    def _converted(self, place: int, value: Any) -> Argument:
        """Convert lists and numbers, which have no exact type. An array must have the right one."""
        kind, wanted = self.function.arguments[place], self._dtypes[place]
        try:
            array = value if isinstance(value, DeviceArray) else np.asarray(value)
            if not hasattr(value, "dtype") and np.can_cast(array.dtype, wanted, "same_kind"):
                array = np.array(value, wanted)
        except (ValueError, TypeError, OverflowError, RuntimeError) as error:
            raise RequestError(f"{self._describe(place)} cannot take this value: {error}") from error
        # IREE's integers have no sign.
        if array.dtype.name.removeprefix("u") != wanted.name.removeprefix("u"):
            raise RequestError(f"{self._describe(place)} is given as {array.dtype.name}")
        if isinstance(array, DeviceArray) or array.shape:
            return array if isinstance(array, DeviceArray) or array.dtype == wanted else array.astype(wanted)
        return array if kind.tensor else array[()]

    def _check_shapes(self, shapes: tuple[tuple[int, ...], ...]) -> Sizes:
        for place, (kind, shape) in enumerate(zip(self.function.arguments, shapes, strict=True)):
            if len(shape) != len(kind.shape) or any(
                a not in (-1, b) for a, b in zip(kind.shape, shape, strict=False)
            ):
                raise RequestError(f"{self._describe(place)} is given with the shape {list(shape)}")
        sizes = {each: shapes[each.argument][each.dimension or 0] for each in self.dimensions}
        first: dict[str, Input] = {}
        for each, size in sizes.items():
            name = _dimension_names(self.function.arguments[each.argument])[each.dimension or 0]
            own = name if name != "?" else f"{self.inputs[each.argument]}.dim{each.dimension}"
            if sizes[other := first.setdefault(own, each)] != size:
                raise RequestError(
                    f"{own} is {sizes[other]} in {self.inputs[other.argument]}, "
                    f"and {size} in {self.inputs[each.argument]}"
                )
            if size not in (allowed := self._promises.at([each])):
                raise RequestError(f"{own} is {size} in {self.inputs[each.argument]}, and must be {allowed}")
        return tuple(sizes.values())

    def _describe(self, place: int) -> str:
        kind = self.function.arguments[place]
        shape = f"[{', '.join(_dimension_names(kind))}]" if kind.tensor else ""
        return f"{self.inputs[place]}: {self._dtypes[place].name}{shape}"

    def _refusal(self, cause: str) -> RequestError:
        return RequestError(f"{cause}; the model takes {self}")

    def __str__(self) -> str:
        return f"({', '.join(map(self._describe, range(len(self.inputs))))})"


def _dimension_names(kind: ValueType) -> list[str]:
    names = [*kind.dimension_names, *[""] * len(kind.shape)]
    return [str(size) if size >= 0 else name or "?" for size, name in zip(kind.shape, names, strict=False)]
