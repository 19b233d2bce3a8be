"""Chooses values for a function's dynamic dimensions and integer scalars that satisfy the hints."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from hintfarm_core.hintable_inputs import Input, Promises, dynamic_dimensions, hintable_inputs
from hintfarm_core.ranges import Interval
from hintfarm_core.v1.report_pb2 import Function
from hintfarm_runtime.errors import NotRunError

Sizes = dict[Input, int]

# Large enough to fill workgroups, and small enough to run a model on a software device.
_TYPICAL = 64
# Stands for the maximum that a hint leaves open. No tile size divides it.
_OPEN_END = 67
# Inputs grow no further than this, all together.
_MOST_ELEMENTS = 2**24


def typical_sizes(function: Function, promises: Promises) -> Sizes:
    """Give each dimension the size nearest to 64, and each scalar the value nearest to 1."""
    groups = [*_tied(dynamic_dimensions(function), promises), *_scalars(function)]
    return {
        each: _nearest(promises.at(group), 1 if each.dimension is None else _TYPICAL, each)
        for group in groups
        for each in group
    }


def padded(sizes: Sizes, promises: Promises) -> Sizes:
    """Raise each size to the next that keeps the hints."""
    return {
        each: _nearest(promises.at([each]).intersect(Interval(size)), size, each)
        for each, size in sizes.items()
    }


class Edges:
    """Holds the least and the greatest values that the hints allow, and the steps between them."""

    def __init__(self, function: Function, promises: Promises) -> None:
        self._function = function
        groups = [*_edge_groups(dynamic_dimensions(function), promises), *_scalars(function)]
        self._allowed = {each: promises.at(group) for group in groups for each in group}
        self.least = self._up_to(1)
        self.greatest = self._up_to(2**64)

    def empty(self) -> Sizes | None:
        """Give 0 wherever a hint allows it. None says that no hint does."""
        zeros = {each: 0 for each, values in self._allowed.items() if 0 in values and values != Interval()}
        return self.least | zeros if self.least | zeros != self.least else None

    def larger(self, sizes: Sizes) -> Iterator[tuple[float, Sizes]]:
        """List ever larger sizes, each with the factor by which it grows the inputs."""
        last = sizes
        for limit in (2**power for power in range(65)):
            grown = self._up_to(limit)
            if grown != last and all(grown[each] >= last[each] for each in last):
                if self._elements(grown) > _MOST_ELEMENTS:
                    return
                yield _cost(grown) / _cost(sizes), grown
                last = grown

    def _up_to(self, limit: int) -> Sizes:
        sizes = {}
        for each, values in self._allowed.items():
            # A scalar with no hint may be an index into the smallest tensor.
            open_end = 1 if each.dimension is None and values == Interval() else _OPEN_END
            top = values.max if values.bounded else _nearest(values, max(open_end, 2 * values.min), each)
            sizes[each] = max(_nearest(values, 1, each), min(limit, top) // values.multiple * values.multiple)
        return sizes

    def _elements(self, sizes: Sizes) -> int:
        arguments = {each.argument for each in sizes}
        return sum(math.prod(shape_of(self._function, argument, sizes)) for argument in arguments)


def shape_of(function: Function, argument: int, sizes: Sizes) -> list[int]:
    declared = function.arguments[argument].shape
    return [sizes.get(Input(function.name, argument, axis), size) for axis, size in enumerate(declared)]


def _cost(sizes: Sizes) -> int:
    """Multiply the dynamic sizes of the largest tensor by the scalars, which may be sizes too."""
    products: dict[int | None, int] = defaultdict(lambda: 1)
    for each, size in sizes.items():
        products[None if each.dimension is None else each.argument] *= max(size, 1)
    return products.pop(None, 1) * max(products.values(), default=1)


def _scalars(function: Function) -> list[list[Input]]:
    return [[each] for each in hintable_inputs(function) if each.dimension is None]


def _tied(inputs: Sequence[Input], promises: Promises) -> list[list[Input]]:
    """Group as many dimensions as can have one size, since a signature does not say which must be equal."""
    if promises.at(inputs).nearest(1):
        return [list(inputs)]
    groups = []
    for axis in {each.dimension for each in inputs}:
        peers = [each for each in inputs if each.dimension == axis]
        groups += [peers] if promises.at(peers).nearest(1) else [[each] for each in peers]
    return groups


def _edge_groups(inputs: Sequence[Input], promises: Promises) -> list[list[Input]]:
    """Let dimensions differ where one tensor has them all, or where each has a stated maximum."""
    allowed = {each: promises.at([each]) for each in inputs}
    if len({each.argument for each in inputs}) > 1 and not all(each.bounded for each in allowed.values()):
        return _tied(inputs, promises)
    by_bounds: dict[tuple[int, int], list[Input]] = defaultdict(list)
    for each, values in allowed.items():
        by_bounds[values.min, values.max].append(each)
    return [group for same in by_bounds.values() for group in _tied(same, promises)]


def _nearest(allowed: Interval, preferred: int, subject: Input) -> int:
    if (value := allowed.nearest(preferred)) is None:
        raise NotRunError(f"no value of {subject} keeps all the hints and --run-at")
    return value
