"""The values of a program's inputs that a hint can name, and what has been promised of them."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hintfarm_core.hints import Hint
from hintfarm_core.v1.report_pb2 import Function, Report


class Place(NamedTuple):
    function: str
    argument: int
    # None for a scalar.
    dimension: int | None

    def __str__(self) -> str:
        return f"arg{self.argument}" + ("" if self.dimension is None else f".dim{self.dimension}")

    def is_named_by(self, hint: Hint) -> bool:
        return (
            hint.constant is None
            and hint.function in (None, self.function)
            and hint.argument in (None, self.argument)
            and hint.dimension == self.dimension
        )


def dynamic_dimensions(function: Function) -> list[Place]:
    return [
        Place(function.name, argument, dimension)
        for argument, kind in enumerate(function.arguments)
        for dimension, size in enumerate(kind.shape)
        if size < 0
    ]


class Promises:
    """The hints in some reports, the source's own too, and some more."""

    def __init__(self, reports: Iterable[Report], more: Iterable[Hint] = ()) -> None:
        self._hints = [*more] + [
            Hint(
                function=hint.function,
                argument=hint.argument,
                dimension=hint.dimension if hint.HasField("dimension") else None,
                minimum=hint.range.min,
                maximum=hint.range.max if hint.range.HasField("max") else None,
                multiple=hint.range.multiple or 1,
            )
            for report in reports
            for hint in report.input_hints
        ]

    def at(self, places: Sequence[Place]) -> Hint:
        """What one value must keep to, to stand in all these places."""
        return intersection(
            [hint for hint in self._hints if any(place.is_named_by(hint) for place in places)]
        )


def intersection(hints: Sequence[Hint]) -> Hint:
    return Hint(
        minimum=max((hint.minimum for hint in hints), default=0),
        maximum=min((hint.maximum for hint in hints if hint.maximum is not None), default=None),
        multiple=math.lcm(*(hint.multiple for hint in hints)),
    )


def nearest(hint: Hint, preferred: int) -> int | None:
    """The first value from `preferred` up that keeps a hint, or else the largest. None if it is empty."""
    value = -(-max(preferred, hint.minimum) // hint.multiple) * hint.multiple
    if hint.maximum is not None:
        value = min(value, hint.maximum // hint.multiple * hint.multiple)
    return value if value >= hint.minimum else None
