"""A generated function: its arguments and hints, its text, and the calls to make at the hints' edges."""

import random
from typing import NamedTuple

import numpy as np

from hintfarm_core.ranges import Interval
from tests.differential.bounds import I1, INDEX, exact, widen
from tests.differential.graph import Axis, Frame, Node, Scope, constant, static

# Sizes at and beside those of vectors, tiles, subgroups and workgroups.
_SIZES = (
    1,
    2,
    3,
    4,
    5,
    7,
    8,
    9,
    12,
    15,
    16,
    17,
    24,
    31,
    32,
    33,
    40,
    63,
    64,
    65,
    96,
    127,
    128,
    129,
    255,
    256,
    260,
)
_FLOAT_EDGES = (
    0,
    1,
    0.5,
    1.5,
    2.5,
    2,
    3,
    0.1,
    1e-3,
    127.5,
    255,
    2049,
    65504,
    70000,
    2**31,
    1e30,
    np.inf,
    np.nan,
)


class Argument(NamedTuple):
    node: Node
    # Takes a NumPy generator, the shape and the call's frame. None for a scalar.
    draw: object


class Program:
    def __init__(self, seed):
        self.seed, self.name, self.random = seed, f"p{seed}", random.Random(seed)
        self.arguments, self.results, self.hints = [], [], []
        # The values that each dynamic size and each scalar argument takes in the calls.
        self._values, self._hinted = {}, {}

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def axis(self, most=70, least=0, dynamic=0.65):
        """Make a dimension: static, dynamic, or dynamic with a hint."""
        sizes = [each for each in _SIZES if least <= each <= most]
        if not self.chance(dynamic):
            return static(self.random.choice(sizes))
        axis = Axis(Node(INDEX, lambda scope: self._read_size(scope, axis), None, is_outer=True))
        values = [least, *self.random.choices(sizes, k=3)]
        if least or self.chance(0.6):
            multiple = self.random.choice([each for each in (1, 1, 2, 3, 4, 8, 16, 32, 64) if each <= most])
            ends = [each for each in range(0, most + 1, multiple) if each >= least] or [least * multiple]
            low, high = sorted([self.pick(ends[0], self.random.choice(ends)), self.random.choice(ends)])
            high = max(high, multiple)
            self._hinted[axis.size] = f"{low}..{self.pick(high, high, high, '')}%{multiple}"
            values = [low, high, *self.random.choices(range(low, high + 1, multiple), k=2)]
        self._values[axis.size] = values
        return axis

    def tensor(self, kind, axes, draw=None):
        node = Node(kind, None, None, tuple(axes), is_outer=True)
        for place, axis in enumerate(axes):
            is_first = not self._holders(axis)
            if axis.size in self._hinted and (is_first or self.chance(0.5)):
                self.hints.append(
                    f"{self.name}:arg{len(self.arguments)}.dim{place}={self._hinted[axis.size]}"
                )
        self.arguments.append(Argument(node, draw or (lambda rng, shape, _: edges(rng, shape, kind))))
        return node

    def scalar(self, kind, most):
        """Make an integer argument with a hint."""
        multiple = self.pick(1, 1, 2, 3, 4, 16)
        low, high = sorted(
            self.pick(0, most, self.random.randrange(most)) // multiple * multiple for _ in "ab"
        )
        high = max(high, multiple)
        node = Node(kind, None, None, is_outer=True)
        self.hints.append(f"{self.name}:arg{len(self.arguments)}={Interval(low, high, multiple)}")
        self._values[node] = [low, high, *(self.random.randrange(low, high + 1, multiple) for _ in "ab")]
        self.arguments.append(Argument(node, None))
        return node

    def text(self):
        scope = Scope()
        scope.names = {each.node: f"%arg{place}" for place, each in enumerate(self.arguments)}
        head = ", ".join(f"{scope(each.node)}: {each.node.type}" for each in self.arguments)
        body = scope.text(f"return {scope.typed(*self.results)}")
        results = ", ".join(each.type for each in self.results)
        return f"func.func @{self.name}({head}) -> ({results}) {{\n{body}}}\n"

    def calls(self):
        """Yield the arguments of each call, with the bounds of its results: least, greatest, and mixed."""
        rng, choice = np.random.default_rng(self.seed), random.Random(self.seed).choice
        columns = [{node: values[turn] for node, values in self._values.items()} for turn in (0, 1)]
        columns += [
            {node: choice(values[1:] * 2 + values) for node, values in self._values.items()} for _ in "ab"
        ]
        for values in {tuple(each.values()): each for each in columns}.values():
            frame, arguments = Frame({node: exact(np.int64(value)) for node, value in values.items()}), []
            for node, draw in self.arguments:
                value = draw(rng, frame.shape(node.axes), frame) if draw else np.int64(values[node])
                arguments.append(np.asarray(value).astype(node.kind.dtype)[... if draw else ()])
                frame.values[node] = exact(widen(np.asarray(arguments[-1]), node.kind))
            with np.errstate(all="ignore"):
                yield arguments, [frame(each) for each in self.results]

    def _holders(self, axis):
        return [each.node for each in self.arguments if axis in (each.node.axes or ())]

    def _read_size(self, scope, axis):
        holder = self._holders(axis)[0]
        return scope.assign(
            f"tensor.dim {scope(holder)}, {scope(constant(holder.axes.index(axis)))} : {holder.type}"
        )


def edges(rng, shape, kind):
    """Draw values of every size, many of them at the edges of their type."""
    if kind == I1:
        return rng.integers(0, 2, shape)
    if kind.is_float:
        special = rng.choice(_FLOAT_EDGES, shape) * rng.choice([-1, 1], shape)
        with np.errstate(over="ignore"):
            return (
                np.where(rng.random(shape) < 0.4, special, rng.normal(0, 2, shape))
                .astype(np.float32)
                .astype(kind.dtype)
            )
    near_power = (1 << rng.integers(0, kind.bits, shape)) * rng.choice([-1, 1], shape) + rng.integers(
        -1, 2, shape
    )
    anything = rng.integers(-(2**63), 2**63, shape) >> rng.integers(0, 64, shape)
    return np.where(rng.random(shape) < 0.5, near_power, anything)


def small(rng, shape, _):
    """Draw whole numbers whose sums are exact in any order."""
    return rng.integers(-2, 3, shape)


def normal(rng, shape, _):
    return rng.normal(0, 1, shape).astype(np.float32)
