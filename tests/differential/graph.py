"""A program is a graph of nodes, each of which can write itself as MLIR and compute itself in NumPy."""

import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.differential.bounds import F32, INDEX, Bounds, Type, exact, nearest, wrap
from tests.differential.operations import OPERATIONS

_BY_NAME = defaultdict(list)
for _operation in OPERATIONS:
    _BY_NAME[_operation.name.partition(".")[2], _operation.operands].append(_operation)


@dataclass(eq=False)
class Node:
    kind: Type
    # Writes the node's operations to a scope, and returns the name of its value.
    write: Callable[["Scope"], str]
    compute: Callable[["Frame"], Bounds]
    # A scalar has None.
    axes: "tuple[Axis, ...] | None" = None
    # It belongs to the function's own block, wherever it is used.
    is_outer: bool = False

    @property
    def type(self):
        if self.axes is None:
            return self.kind.name
        sizes = ["?" if each.static is None else str(each.static) for each in self.axes]
        return f"tensor<{'x'.join([*sizes, self.kind.name])}>"


@dataclass(eq=False)
class Axis:
    """A dimension. Tensors that share an axis are lined up along it."""

    size: Node
    static: int | None = None

    def twin(self):
        return Axis(self.size, self.static)


class Scope:
    """A block under construction. Calling it with a node gives the name of the node's value."""

    def __init__(self, parent=None, axes=None):
        self.parent, self.root = parent, parent.root if parent else self
        self.lines, self.names = [], {}
        self._numbers = parent._numbers if parent else itertools.count()
        # The innermost `linalg.generic`: its loops, and the block argument for each tensor that it reads.
        self.axes, self.inputs = (
            (axes, {}) if axes is not None or not parent else (parent.axes, parent.inputs)
        )

    def __call__(self, node):
        scope = self
        while scope and node not in scope.names:
            scope = scope.parent
        if not scope:
            scope = self.root if node.is_outer else self
            scope.names[node] = node.write(scope)
        return scope.names[node]

    def fresh(self):
        return f"%v{next(self._numbers)}"

    def assign(self, text, results=1):
        name = self.fresh()
        self.lines.append(f"{name}{f':{results}' if results > 1 else ''} = {text}")
        return name

    def typed(self, *nodes):
        return f"{', '.join(map(self, nodes))} : {', '.join(each.type for each in nodes)}"

    def text(self, *last):
        return "".join(f"  {line}\n" for each in (*self.lines, *last) for line in each.splitlines())


class Frame:
    """The values of one call. In a loop nest, a scalar's array has a dimension for each loop."""

    def __init__(self, values, parent=None, axes=()):
        self.values, self.axes, self.root = values, axes, parent.root if parent else self

    def __call__(self, node):
        frame = self.root if node.is_outer else self
        if node not in frame.values:
            frame.values[node] = node.compute(frame)
        return frame.values[node]

    def number(self, node):
        return int(self(node).low)

    def shape(self, axes):
        return tuple(self.number(each.size) for each in axes)


def constant(value, kind=INDEX):
    if kind.is_float:
        value = nearest(np.float64(value), kind)
        bits = int(value.astype(kind.dtype).view(f"u{kind.bits // 8}"))
        text = f"{float(value):.9e}" if np.isfinite(value) else f"{bits:#X}".replace("X", "x")
    else:
        value = wrap(np.uint64(value % 2**64), kind)
        text = str(abs(value) if kind.bits == 1 else value)
    return Node(kind, lambda scope: scope.assign(f"arith.constant {text} : {kind}"), lambda _: exact(value))


def static(size):
    return Axis(constant(size), size)


def outer(node):
    """Compute a scalar on the host."""
    return Node(node.kind, node.write, node.compute, is_outer=True)


def applied(operation, *operands):
    def write(scope):
        text = operation.text.format(*map(scope, operands))
        return scope.assign(text, 2 if operation.suffix else 1) + operation.suffix

    return Node(operation.result, write, lambda frame: operation.meaning(*map(frame, operands)))


def apply(name, *operands, to=None):
    """Apply an operation, named without its dialect. A Python number takes the type of the operand before."""
    nodes = []
    for each in operands:
        nodes.append(each if isinstance(each, Node) else constant(each, nodes[-1].kind))
    found = _BY_NAME[name, tuple(each.kind for each in nodes)]
    return applied(next(each for each in found if to in (None, each.result)), *nodes)


def convert(node, kind, signed=True):
    """Cast a scalar by value."""
    source, letter = node.kind, "s" if signed else "u"
    if source == kind:
        return node
    if INDEX in (source, kind):
        if source.is_float or kind.is_float:
            return convert(convert(node, Type("i32", 32), signed), kind, signed)
        name = "index_cast" if signed else "index_castui"
    elif source.is_float and kind.is_float:
        if F32 not in (source, kind):
            return convert(convert(node, F32), kind)
        name = "extf" if kind == F32 else "truncf"
    elif source.is_float or kind.is_float:
        name = f"fpto{letter}i" if source.is_float else f"{letter}itofp"
    else:
        name = f"ext{letter}i" if source.bits < kind.bits else "trunci"
    return apply(name, node, to=kind)


def aligned(array, axes, loops):
    """Give a tensor's array one dimension for each loop."""
    array = np.transpose(array, [axes.index(each) for each in loops if each in axes])
    return np.expand_dims(array, [place for place, each in enumerate(loops) if each not in axes])


def element(tensor):
    """Read the element of a tensor that the loops have reached."""

    def write(scope):
        scope.root(tensor)
        return scope.inputs.setdefault(tensor, scope.fresh())

    def compute(frame):
        low, high = frame(tensor)
        array = aligned(low, tensor.axes, frame.axes)
        return Bounds(array, array if low is high else aligned(high, tensor.axes, frame.axes))

    return Node(tensor.kind, write, compute)


def position(axis):
    return Node(
        INDEX,
        lambda scope: scope.assign(f"linalg.index {scope.axes.index(axis)} : index"),
        lambda frame: exact(aligned(np.arange(frame.number(axis.size)), (axis,), frame.axes)),
    )


def extract(tensor, *indices):
    return Node(
        tensor.kind,
        lambda scope: scope.assign(
            f"tensor.extract {scope(tensor)}[{', '.join(map(scope, indices))}] : {tensor.type}"
        ),
        lambda frame: frame(tensor).map(lambda array: array[tuple(frame(each).low for each in indices)]),
    )


def tile_size(tile, size, offset):
    """Give `min(tile, size - offset)`, as tiling writes it."""
    text = f"affine.min affine_map<()[size, offset] -> ({tile}, size - offset)>()"
    return Node(
        INDEX,
        lambda scope: scope.assign(f"{text}[{scope(size)}, {scope(offset)}]"),
        lambda frame: exact(np.minimum(tile, frame(size).low - frame(offset).low)),
    )


def loop(start, end, step, initial, body):
    """Fold `body(variable, carried)` over an `scf.for`, whose bounds may differ from element to element."""
    variable, carried = Node(start.kind, None, None), Node(initial.kind, None, None)
    following = body(variable, carried)

    def write(scope):
        first, last, stride, given = map(scope, (start, end, step, initial))
        inner = Scope(scope)
        inner.names = {variable: scope.fresh(), carried: scope.fresh()}
        text = inner.text(f"scf.yield {inner.typed(following)}")
        head = f"{inner(variable)} = {first} to {last} step {stride} iter_args({inner(carried)} = {given})"
        kind = "" if start.kind == INDEX else f" : {start.kind}"
        return scope.assign(f"scf.for {head} -> ({initial.kind}){kind} {{\n{text}}}")

    def compute(frame):
        at, value = frame(start).low, frame(initial)
        while np.any(runs := at < frame(end).low):
            new = Frame({**frame.values, variable: exact(at), carried: value}, frame, frame.axes)(following)
            value = Bounds(*(np.where(runs, *pair) for pair in zip(new, value, strict=True)))
            at = at + frame(step).low
        return value

    return Node(initial.kind, write, compute)
