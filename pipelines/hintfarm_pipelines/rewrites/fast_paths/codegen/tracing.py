"""Follows elements of a dispatch's tensors back to the buffers that they are computed from."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import (
    ONE,
    ZERO,
    Index,
    Loop,
    Point,
    linearize,
    unknown,
)
from hintfarm_pipelines.rewrites.fast_paths.codegen.tensors import (
    EXTRACT,
    LOOP_INDICES,
    Attention,
    Buffer,
    Result,
    Structured,
    Tensor,
    UnsupportedError,
    resolve,
)

# A graph can be read at exponentially many places.
_MOST_VISITS = 2000


class Access(NamedTuple):
    buffer: Buffer
    address: Index


class Reduction(NamedTuple):
    """An operation with reduced loops, at the one place where the kernel needs it."""

    operation: Structured
    # For each of the operation's loops, a loop of the nest, one of `loops`, or a constant.
    iteration: Point
    loops: tuple[Loop, ...]
    # What it reads as it runs, beside its initial value.
    reads: list[Access]


def loops_over(shape: Iterable[Index]) -> Point:
    return tuple(ZERO if size == ONE else Loop(size) for size in shape)


def only_loops(point: Iterable[Index]) -> tuple[Loop, ...]:
    return tuple(each for each in point if isinstance(each, Loop))


class Trace:
    """What some elements need."""

    def __init__(self, needed: Iterable[tuple[Tensor, Point]]) -> None:
        # Outside of every reduction's loops.
        self.reads: list[Access] = []
        # Those that others need come first.
        self.reductions: list[Reduction] = []
        # The values of each operation's loops, wherever it is needed.
        self.visits: defaultdict[Structured, list[Point]] = defaultdict(list)
        # Whether a computed tensor is sliced or reshaped.
        self.has_views = False
        self._pending: dict[Structured, dict[int, Index]] = {}
        self._budget = _MOST_VISITS
        for tensor, point in needed:
            self.reads += self._element(tensor, point)
        while self._pending:
            # The latest first, when all of its users have said where they need it.
            self._reduce(max(self._pending, key=lambda operation: operation.order))

    def _element(self, viewed: Tensor, at: Point) -> list[Access]:
        tensor, point = resolve(viewed, at)
        if isinstance(tensor, Buffer):
            return [Access(tensor, linearize(point, tensor.shape))]
        if not isinstance(tensor, Result):
            return []
        self.has_views |= tensor is not viewed
        operation, loops = tensor.operation, tensor.loops_at(point)
        if not operation.reduced:
            return self._operands(operation, tuple(loops[each] for each in sorted(loops)))
        known = self._pending.setdefault(operation, {})
        if any(known.setdefault(loop, index) != index for loop, index in loops.items()):
            raise UnsupportedError("a reduction whose result is read at two places")
        return []

    def _reduce(self, operation: Structured) -> None:
        known = self._pending.pop(operation)
        if len(known) + len(operation.reduced) != len(operation.sizes):
            raise UnsupportedError("an attention whose first result is not used")
        own = loops_over(operation.sizes[each] for each in operation.reduced)
        known.update(zip(operation.reduced, own, strict=True))
        iteration = tuple(known[each] for each in sorted(known))
        for output in operation.outputs:
            self.reads += self._element(output.tensor, output.at(iteration))
        reads = self._operands(operation, iteration)
        self.reductions.insert(0, Reduction(operation, iteration, only_loops(own), reads))

    def _operands(self, operation: Structured, iteration: Point) -> list[Access]:
        self._budget -= 1
        if self._budget < 0:
            raise UnsupportedError("too many fused operations")
        self.visits[operation].append(iteration)
        reads = [
            each
            for operand in operation.operands()
            for each in self._element(operand.tensor, operand.at(iteration))
        ]
        return list(dict.fromkeys(reads + self._gathers(operation, iteration)))

    def _gathers(self, operation: Structured, iteration: Point) -> list[Access]:
        """Follow each `tensor.extract`, knowing of a computed index only which loops it depends on."""
        body, reads = operation.body, []
        sources = (
            [iteration]
            if isinstance(operation, Attention)
            else [each.at(iteration) for each in (*operation.inputs, *operation.outputs)]
        )
        values: dict[ir.Value, Index] = {
            argument: unknown(point) for argument, point in zip(body.arguments, sources, strict=False)
        }
        for each in body.operations if body.gathered else ():
            operands = tuple(values.get(value) or unknown(()) for value in each.operands)
            if each.name == EXTRACT:
                reads += self._element(body.gathered[each.operands[0]], operands[1:])
            is_loop = each.name in LOOP_INDICES
            found = iteration[each.attributes["dim"].value] if is_loop else unknown(operands)
            values.update(dict.fromkeys(each.results, found))
        return reads
