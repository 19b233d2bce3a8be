"""Builds a thread's code: operations, loops and branches, with nothing computed twice.

Arithmetic on indices goes to the outermost loop in which its operands are known, but never out of a branch.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Protocol, TypeVar, cast

from iree.compiler import ir
from iree.compiler.dialects import arith, gpu, memref, scf

from hintfarm_pipelines.iree import dispatches
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import MOST_INDEX, Atom, Index, as_index, variable
from hintfarm_pipelines.rewrites.fast_paths.codegen.tensors import Buffer

_Known = TypeVar("_Known")
# That holds when the first index is less than the second.
Less = tuple[Index, Index]
LoopBody = Callable[[Index, list[ir.Value]], Sequence[ir.Value]]


@dataclass
class _Scope:
    point: ir.InsertionPoint
    # The depth of the innermost branch.
    floor: int
    known: dict[Hashable, Any] = field(default_factory=dict)


class Memory(Protocol):
    """A backend's way to load and store the scalars of a binding."""

    def load(self, builder: "Builder", buffer: Buffer, addresses: Sequence[Index]) -> list[Any]: ...

    def store(self, builder: "Builder", buffer: Buffer, values: Mapping[Index, Any]) -> None: ...


class Builder:
    """Inserts code before an operation of a function's body."""

    def __init__(self, before: ir.Operation, memory: Memory) -> None:
        self.memory = memory
        dispatches.load_dialects(before.context)
        self._scopes = [_Scope(ir.InsertionPoint(before), 0)]
        self._depths: dict[ir.Value, int] = {}
        self._indices: dict[ir.Value, Index] = {}
        self.index_type = ir.IndexType.get()
        # The sizes of the workgroup memories that have been asked for since it was last cleared.
        self.workgroup_bytes: dict[ir.Value, int] = {}

    @property
    def here(self) -> ir.InsertionPoint:
        return self._scopes[-1].point

    def recall(self, key: Hashable) -> Any:
        """What was remembered in this block or one around it, or None."""
        for scope in reversed(self._scopes):
            if (found := scope.known.get(key)) is not None:
                return found
        return None

    def remember(self, key: Hashable, value: object) -> None:
        self._scopes[-1].known[key] = value

    def once(self, key: Hashable, make: Callable[[], _Known], depth: int = -1) -> _Known:
        """Run `make`, at the end of the open block of this depth, unless its result is known already."""
        if (found := self.recall(key)) is None:
            scopes = self._scopes
            self._scopes = scopes[: depth + 1] if depth >= 0 else scopes
            with self.here:
                found = make()
            self.remember(key, found)
            self._scopes = scopes
        return cast(_Known, found)

    def create(self, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
        return ir.Operation.create(name, [result], operands, ip=self.here).result

    def constant(self, type_: ir.Type, number: float) -> ir.Value:
        value = self.once((type_, repr(number)), lambda: arith.constant(type_, number), depth=0)
        self._depths[value] = 0
        return value

    def thread(self, threads: int) -> Index:
        """The thread's number in a workgroup that lies along x."""
        return self.once(
            "thread", lambda: self.variable(gpu.thread_id(gpu.Dimension.x), 0, threads - 1, depth=0), depth=0
        )

    def variable(self, value: ir.Value, least: int, most: int, depth: int = -1) -> Index:
        """An index for a value that is known in the open block of this depth."""
        self._depths[value] = depth % len(self._scopes)
        return variable(value, least, most)

    def index(self, value: ir.Value) -> Index:
        """The index that a value was made from, or else a new variable."""
        if value in self._indices:
            return self._indices[value]
        return self.once(("index", value), lambda: self.variable(value, 0, MOST_INDEX))

    def value(self, index: Index | int) -> ir.Value:
        index = as_index(index)
        if index.constant is not None:
            value = self.constant(self.index_type, index.constant)
        else:
            # Outer loops first, so that their part of the sum leaves the inner loops. The constant is last,
            # where neighbouring addresses share all the rest.
            monomials = sorted(index.terms, key=lambda each: (not each, [atom.order for atom in each[::-1]]))
            value = self._chain("arith.addi", [self._term(index.terms[each], each) for each in monomials])
        self._indices[value] = index
        return value

    def holds(self, conditions: Sequence[Less]) -> ir.Value | None:
        """Whether all of the conditions hold. None where they always do."""
        tests = [
            self._less(self.value(left), self.value(right))
            for left, right in conditions
            if (right - left).least <= 0
        ]
        return self._chain("arith.andi", tests) if tests else None

    @contextmanager
    def when(self, conditions: Sequence[Less]) -> Iterator[None]:
        if (test := self.holds(conditions)) is None:
            yield
            return
        branch = scf.IfOp(test, ip=self.here)
        with self._inside(branch.operation, branch.then_block, len(self._scopes)):
            yield
            scf.YieldOp([], ip=self.here)

    def choose(
        self,
        conditions: Sequence[Less],
        then: Callable[[], Sequence[ir.Value]],
        otherwise: Sequence[ir.Value],
    ) -> list[ir.Value]:
        """Build a branch that gives the values of `then` if the conditions hold, and else `otherwise`."""
        if (test := self.holds(conditions)) is None:
            return list(then())
        branch = scf.IfOp(test, [each.type for each in otherwise], has_else=True, ip=self.here)
        with self._inside(branch.operation, branch.then_block, len(self._scopes)):
            scf.YieldOp(list(then()), ip=self.here)
        scf.YieldOp(list(otherwise), ip=ir.InsertionPoint(branch.else_block))
        return list(branch.results)

    def loop(
        self,
        stop: Index,
        body: LoopBody,
        initial: Sequence[ir.Value] = (),
        start: Index | int = 0,
        step: Index | int = 1,
    ) -> list[ir.Value]:
        """Build a loop whose body gets the variable and the carried values, and returns the next ones."""
        start, step = as_index(start), as_index(step)
        if (stop - start).least > 0 and (start + step - stop).least >= 0:
            return list(body(start, list(initial)))
        loop = scf.ForOp(self.value(start), self.value(stop), self.value(step), initial, ip=self.here)
        with self._inside(loop.operation, loop.body, self._scopes[-1].floor):
            index = self.variable(loop.induction_variable, 0, max(stop.most - 1, 0))
            scf.YieldOp(list(body(index, list(loop.inner_iter_args))), ip=self.here)
        return list(loop.results)

    def each(
        self, stop: Index, body: Callable[[Index], None], start: Index | int = 0, step: Index | int = 1
    ) -> None:
        """Build a loop that carries nothing."""

        def carrying_nothing(index: Index, _: list[ir.Value]) -> list[ir.Value]:
            body(index)
            return []

        self.loop(stop, carrying_nothing, (), start, step)

    def workgroup_memory(self, name: str, unit: ir.Type, count: int) -> ir.Value:
        """Return a flat memref of scalars or vectors. Those with the same name and type are one."""
        type_ = dispatches.workgroup_memref(unit, count)
        memory = self.once((name, type_), lambda: memref.alloc(type_, [], []), depth=0)
        bits = unit.shape[0] * unit.element_type.width if isinstance(unit, ir.VectorType) else unit.width
        self.workgroup_bytes[memory] = count * bits // 8
        return memory

    def barrier(self) -> None:
        ir.Operation.create("gpu.barrier", ip=self.here)

    @contextmanager
    def _inside(self, owner: ir.Operation, block: ir.Block, floor: int) -> Iterator[None]:
        outer = self._scopes[-1]
        after, outer.point = outer.point, ir.InsertionPoint(owner)
        self._scopes.append(_Scope(ir.InsertionPoint(block), floor))
        yield
        self._scopes.pop()
        outer.point = after

    def _term(self, factor: int, atoms: Sequence[Atom]) -> ir.Value:
        factors = [] if atoms and factor == 1 else [self.value(factor)]
        return self._chain("arith.muli", [*factors, *map(self._atom, atoms)])

    def _atom(self, atom: Atom) -> ir.Value:
        if atom.value is not None:
            return atom.value
        return self._chain(atom.operation, [self.value(each) for each in atom.operands])

    def _less(self, left: ir.Value, right: ir.Value) -> ir.Value:
        return self._hoisted("less", left, right, lambda: arith.cmpi(arith.CmpIPredicate.ult, left, right))

    def _chain(self, name: str, values: Sequence[ir.Value]) -> ir.Value:
        def combine(left: ir.Value, right: ir.Value) -> ir.Value:
            return self._hoisted(name, left, right, lambda: self.create(name, left.type, left, right))

        return reduce(combine, values)

    def _hoisted(self, name: str, left: ir.Value, right: ir.Value, make: Callable[[], ir.Value]) -> ir.Value:
        depth = max(self._scopes[-1].floor, self._depths.get(left, 0), self._depths.get(right, 0))
        value = self.once((name, left, right), make, depth)
        self._depths.setdefault(value, depth)
        return value
