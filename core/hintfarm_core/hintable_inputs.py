"""Lists the values of a program's inputs that a hint can name, and what the hints promise of them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from hintfarm_core.hints import Hint
from hintfarm_core.ranges import Interval
from hintfarm_core.v1.report_pb2 import Function, Report


class Input(NamedTuple):
    """A scalar argument of a function, or one dimension of a tensor argument."""

    function: str
    argument: int
    dimension: int | None = None

    def __str__(self) -> str:
        return Hint(*self).subject

    def is_named_by(self, hint: Hint) -> bool:
        return (
            hint.constant is None
            and hint.function in (None, self.function)
            and hint.argument in (None, self.argument)
            and hint.dimension == self.dimension
        )


def hintable_inputs(function: Function) -> Iterator[Input]:
    """Yield a function's dynamic dimensions and integer scalars."""
    for argument, kind in enumerate(function.arguments):
        yield from (Input(function.name, argument, axis) for axis, size in enumerate(kind.shape) if size < 0)
        if not kind.tensor and kind.element_type.startswith("i"):
            yield Input(function.name, argument)


def dynamic_dimensions(function: Function) -> list[Input]:
    return [each for each in hintable_inputs(function) if each.dimension is not None]


class Promises:
    """Holds the hints in some reports, the source's own too, and some more."""

    def __init__(self, reports: Iterable[Report], more: Iterable[Hint] = ()) -> None:
        self._hints = [*more] + [
            Hint(
                function=hint.function,
                argument=hint.argument,
                dimension=hint.dimension if hint.HasField("dimension") else None,
                values=Interval.from_proto(hint.range),
            )
            for report in reports
            for hint in report.input_hints
        ]

    def at(self, inputs: Sequence[Input]) -> Interval:
        """Return the values that are allowed for all these inputs. There may be none."""
        named = (hint.values for hint in self._hints if any(each.is_named_by(hint) for each in inputs))
        return reduce(Interval.intersect, named, Interval())
