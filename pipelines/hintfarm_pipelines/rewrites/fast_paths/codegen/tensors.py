"""A dispatch as a graph of tensors, each of which can say what any one of its elements is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_pipelines.iree import dispatches
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import ONE, ZERO, Index, Point

EXTRACT = "tensor.extract"
LOOP_INDICES = ("linalg.index", dispatches.LOOP_INDEX)


class UnsupportedError(Exception):
    """The dispatch has something that the generator does not understand. The message names it."""


@dataclass(eq=False)
class Tensor:
    """By itself, a tensor whose elements are undefined."""

    shape: Point
    element: ir.Type


@dataclass(eq=False)
class Buffer(Tensor):
    """A part of a binding."""

    subspan: ir.Operation
    byte_offset: Index


@dataclass(eq=False)
class Constant(Tensor):
    value: ir.Value


@dataclass(eq=False)
class View(Tensor):
    """A slice or another shape of a tensor."""

    source: Tensor
    locate: Callable[[Point], Point]


class Subscript(NamedTuple):
    """A linear function of an operation's loops."""

    # By the number of the loop.
    strides: dict[int, int]
    offset: int = 0

    @property
    def loop(self) -> int | None:
        """The loop that it is, if it is just one."""
        return next(iter(self.strides)) if [*self.strides.values()] == [1] and not self.offset else None


class Operand(NamedTuple):
    tensor: Tensor
    subscripts: tuple[Subscript, ...]

    @property
    def loops(self) -> set[int]:
        return {loop for each in self.subscripts for loop in each.strides}

    @property
    def is_whole(self) -> bool:
        """Whether its loops reach each of its elements, and no loop has two dimensions."""
        sizes = [
            size for each, size in zip(self.subscripts, self.tensor.shape, strict=True) if each.loop is None
        ]
        is_plain = all(each.loop is not None or each == Subscript({}) for each in self.subscripts)
        return is_plain and set(sizes) <= {ONE} and len(self.loops) + len(sizes) == len(self.subscripts)

    def at(self, loops: Sequence[Index]) -> Point:
        """The element that it stands for when the operation's loops have these values."""
        return tuple(
            sum((loops[loop] * stride for loop, stride in each.strides.items()), ZERO + each.offset)
            for each in self.subscripts
        )


class Body(NamedTuple):
    """Scalar operations without side effects. Any other value that they use is one of the kernel's."""

    arguments: list[ir.Value]
    operations: list[ir.Operation]
    results: list[ir.Value]
    # The tensors that it reads with `tensor.extract`.
    gathered: dict[ir.Value, Tensor]

    def uses(self, value: ir.Value) -> int:
        return sum(list(each.operands).count(value) for each in self.operations) + self.results.count(value)


@dataclass(eq=False)
class Structured:
    """An operation over a nest of loops, as `linalg.generic` is. Its outputs hold its initial values."""

    # Its place in the dispatch.
    order: int
    sizes: Point
    inputs: list[Operand]
    outputs: list[Operand]
    # Its arguments are the inputs and then the outputs.
    body: Body

    @property
    def reduced(self) -> list[int]:
        return [loop for loop in range(len(self.sizes)) if loop not in self.outputs[0].loops]

    def operands(self) -> list[Operand]:
        """List those that its body reads. A reduction's body reads carried values in place of its outputs."""
        operands = self.inputs if self.reduced else [*self.inputs, *self.outputs]
        pairs = zip(operands, self.body.arguments, strict=False)
        return [operand for operand, argument in pairs if self.body.uses(argument)]

    def results(self) -> list["Result"]:
        shapes = [
            tuple(ONE if each.loop is None else self.sizes[each.loop] for each in output.subscripts)
            for output in self.outputs
        ]
        return [
            Result(shape, self.outputs[number].tensor.element, self, number)
            for number, shape in enumerate(shapes)
        ]


@dataclass(eq=False)
class Attention(Structured):
    """Its inputs are query, key, value, scale and perhaps a mask, and its body changes a score.

    The online form has three outputs, which it continues: the weighted sum of the values, each row's highest
    score, and each row's sum of weights.
    """

    # Whether the online form keeps its highest score times log2(e).
    base_two: bool

    @property
    def is_online(self) -> bool:
        return len(self.outputs) > 1

    def operands(self) -> list[Operand]:
        return self.inputs


@dataclass(eq=False)
class Result(Tensor):
    operation: Structured
    number: int

    def loops_at(self, point: Point) -> dict[int, Index]:
        """The values of the operation's parallel loops that give an element."""
        loops = (each.loop for each in self.operation.outputs[self.number].subscripts)
        return {loop: index for loop, index in zip(loops, point, strict=True) if loop is not None}


class Store(NamedTuple):
    tensor: Tensor
    # A buffer or a view of one.
    destination: Tensor


def resolve(tensor: Tensor, point: Point) -> tuple[Tensor, Point]:
    """Look through views."""
    while isinstance(tensor, View):
        point, tensor = tensor.locate(point), tensor.source
    return tensor, point
