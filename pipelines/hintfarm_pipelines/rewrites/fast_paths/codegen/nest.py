"""Finds the one loop nest that computes all of a dispatch's stores.

Invariant: in a nest that is accepted, an element that is stored is read by no iteration but its own. So
iterations may run in any order and in any thread, also where a result is accumulated in place.
"""

from collections.abc import Sequence
from typing import NamedTuple

from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder, Less
from hintfarm_pipelines.rewrites.fast_paths.codegen.elements import elements
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import (
    Index,
    Loop,
    Point,
    Position,
    linearize,
    located,
)
from hintfarm_pipelines.rewrites.fast_paths.codegen.tensors import Buffer, Store, UnsupportedError, resolve
from hintfarm_pipelines.rewrites.fast_paths.codegen.tracing import (
    Access,
    Reduction,
    Trace,
    loops_over,
    only_loops,
)

_STORED_BITS = (8, 16, 32, 64)
_LOADED_BITS = (2, 4, *_STORED_BITS)


class Write(NamedTuple):
    store: Store
    # The element that is stored: loops of the nest, and zeros.
    point: Point

    @property
    def loops(self) -> set[Loop]:
        return set(only_loops(self.point))

    def access(self, position: Position) -> Access:
        buffer, point = resolve(self.store.destination, located(self.point, position))
        if not isinstance(buffer, Buffer):
            raise UnsupportedError("a store to no binding")
        return Access(buffer, linearize(point, buffer.shape))


class Nest:
    """The parallel loops of a dispatch, with its reductions and the accesses that it makes."""

    def __init__(self, stores: Sequence[Store]) -> None:
        main = max(reversed(stores), key=lambda store: len(store.tensor.shape))
        first = Write(main, loops_over(main.tensor.shape))
        self.writes = [first, *(_aligned(store, first) for store in stores if store is not main)]
        # In the order of the largest result's dimensions.
        self.loops = only_loops(first.point)
        trace = Trace((each.store.tensor, each.point) for each in self.writes)
        self.reads = trace.reads
        # Arithmetic on a loop can give an index that equals it, but is no Loop.
        own: Position = {each: each for each in self.loops}
        self.reductions = [each._replace(iteration=located(each.iteration, own)) for each in trace.reductions]
        # The loops along which the reductions' results differ. Each result is used all along the others.
        self.outer = self._outer_loops()
        self.inner = tuple(each for each in self.loops if each not in self.outer)
        self._check_accesses()

    @property
    def accesses(self) -> list[Access]:
        return [*(each.access({}) for each in self.writes), *self.reads, *self.reduced_reads]

    @property
    def reduced_reads(self) -> list[Access]:
        return [read for each in self.reductions for read in each.reads]

    def _outer_loops(self) -> tuple[Loop, ...]:
        found = {frozenset(_parallel(each)) for each in self.reductions} or {frozenset(self.loops)}
        if len(found) > 1 or not (outer := found.pop()) <= set(self.loops):
            raise UnsupportedError("reductions over different rows")
        return tuple(each for each in self.loops if each in outer)

    def _check_accesses(self) -> None:
        written = dict(each.access({}) for each in self.writes)
        if len(written) < len(self.writes):
            raise UnsupportedError("two stores to one buffer")
        for buffer, address in self.reads:
            if written.get(buffer, address) != address or (buffer in written and not self._is_own(address)):
                raise UnsupportedError("a read of an element that another thread stores")
        if any(buffer in written for buffer, _ in self.reduced_reads):
            raise UnsupportedError("a reduction over elements that the kernel stores")
        for buffer, _ in self.accesses:
            if getattr(buffer.element, "width", 0) not in (
                _STORED_BITS if buffer in written else _LOADED_BITS
            ):
                raise UnsupportedError(f"a buffer of {buffer.element}")

    def _is_own(self, address: Index) -> bool:
        return all(each.moves(address) for each in self.loops)


def write(
    builder: Builder, writes: Sequence[Write], positions: Sequence[Position], guard: Sequence[Less]
) -> None:
    """Compute the results at some positions, which must be valid, and store them if the guard holds."""
    values = [
        elements(builder, each.store.tensor, [located(each.point, at) for at in positions]) for each in writes
    ]
    with builder.when(guard):
        for each, scalars in zip(writes, values, strict=True):
            addresses = [each.access(at).address for at in positions]
            builder.memory.store(builder, each.access({}).buffer, dict(zip(addresses, scalars, strict=True)))


def _parallel(reduction: Reduction) -> list[Index]:
    return [each for each in reduction.iteration if each not in reduction.loops and each.constant is None]


def _aligned(store: Store, first: Write) -> Write:
    """Express a further store in the loops of the first, through the operations that both need."""
    point, loops = loops_over(store.tensor.shape), only_loops(first.point)
    mine, theirs = Trace([(store.tensor, point)]), Trace([(first.store.tensor, first.point)])
    matches: Position = {}
    for operation, visits in () if mine.has_views or theirs.has_views else mine.visits.items():
        pairs = [
            pair
            for one in visits
            for other in theirs.visits[operation]
            for pair in zip(one, other, strict=True)
        ]
        for own, other in pairs:
            if own in only_loops(point) and other in loops and other not in matches.values():
                matches.setdefault(own, loops[loops.index(other)])
    if len(matches) == len(only_loops(point)):
        return Write(store, located(point, matches))
    if store.tensor.shape == first.store.tensor.shape:
        return Write(store, first.point)
    raise UnsupportedError("results of unrelated shapes")
