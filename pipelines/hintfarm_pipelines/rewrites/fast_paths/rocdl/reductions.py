"""Builds softmax, layer norm and other reductions: a team of threads for each row, sized to the row's length.

Invariant: each step of a reduction is made by one thread of the team, and the shares are combined with the
initial value. A team with no row repeats the last one, as its lanes must take part in shuffles, and
stores nothing.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_pipelines.rewrites.fast_paths.codegen import vectors
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder
from hintfarm_pipelines.rewrites.fast_paths.codegen.combiners import Combiner, combiners
from hintfarm_pipelines.rewrites.fast_paths.codegen.elements import operand_elements, provide, step
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import ONE, ZERO, Index, Position, located
from hintfarm_pipelines.rewrites.fast_paths.codegen.nest import Nest, write
from hintfarm_pipelines.rewrites.fast_paths.codegen.tracing import Reduction
from hintfarm_pipelines.rewrites.fast_paths.codegen.vectors import Scalars, alone, element_type
from hintfarm_pipelines.rewrites.fast_paths.rocdl.windows import Span
from hintfarm_pipelines.rewrites.fast_paths.rocdl.workgroup import Tile, Workgroup, barrier

# A static row of up to this many runs for each thread is read once, and kept in registers.
_MOST_KEPT_RUNS = 8


class Teams(NamedTuple):
    """A team is one thread, a part of a subgroup, or the whole workgroup."""

    group: Workgroup
    threads: int
    # The most neighbouring elements that a thread takes at once.
    run: int

    @property
    def rows(self) -> int:
        return self.group.threads // self.threads

    @property
    def shared_bytes(self) -> int:
        return Tile(ir.F32Type.get(), 1, self.group.subgroups).end if self.threads > self.group.lanes else 0


def build_reductions(nest: Nest, teams: Teams, builder: Builder, piece: Index) -> None:
    thread = teams.group.thread(builder)
    rows, team = Span(nest.outer).window(piece, teams.rows), thread // teams.threads
    (row,) = rows.clamped(team, 1)
    member = _Member(builder, teams, thread % teams.threads, row)
    for reduction in nest.reductions:
        member.reduce(reduction)
    outer = [each for each in nest.writes if each.loops == set(nest.outer)]
    inner = [each for each in nest.writes if each not in outer]

    def store(positions: list[Position], _: list[Scalars]) -> list[Scalars]:
        write(builder, inner, positions, [])
        return []

    with builder.when(rows.holds(team)):
        if inner:
            member.sweep(Span(nest.inner), store, [])
        if outer:
            with builder.when([(member.number, ONE)]):
                write(builder, outer, [row], [])


class _Member(NamedTuple):
    builder: Builder
    teams: Teams
    number: Index
    row: Position

    def sweep(
        self,
        span: Span,
        body: Callable[[list[Position], list[Scalars]], Sequence[Scalars]],
        carried: list[Scalars],
    ) -> list[Scalars]:
        """Visit this thread's positions: whole runs, and then single ones of what is left."""
        run = self.teams.run

        def visit(count: int, first: Index, number: Index, values: list[Scalars]) -> Sequence[Scalars]:
            return body([self.row | each for each in span.positions(first + number * count, count)], values)

        runs = span.size // run
        for count, first, stop in [(run, ZERO, runs), (1, runs * run, span.size % run)]:
            turns, left = divmod(stop.constant or 0, self.teams.threads)
            if 0 < turns <= _MOST_KEPT_RUNS and not left:
                for turn in range(turns):
                    carried = list(visit(count, first, self.number + turn * self.teams.threads, carried))
            elif stop.most > 0:
                visitor = partial(visit, count, first)
                carried = vectors.repeat(
                    self.builder, stop, visitor, carried, self.number, self.teams.threads
                )
        return carried

    def reduce(self, reduction: Reduction) -> None:
        builder, operation = self.builder, reduction.operation

        def add(positions: list[Position], carried: list[Scalars]) -> list[Scalars]:
            iterations = [located(reduction.iteration, each) for each in positions]
            for operand in operation.inputs:
                # This loads the run at once. The steps find its elements known.
                operand_elements(builder, operand, iterations)
            return reduce(lambda values, each: step(builder, operation, [each], values), iterations, carried)

        at = [located(reduction.iteration, self.row)]
        results = [operand_elements(builder, each, at) for each in operation.outputs]
        if self.teams.threads == 1:
            results = self.sweep(Span(reduction.loops), add, results)
        else:
            pairs = list(zip(combiners(operation) or (), results, strict=True))
            starts = [
                initial if how.neutral is None else [builder.constant(element_type(initial[0]), how.neutral)]
                for how, initial in pairs
            ]
            shares = self.sweep(Span(reduction.loops), add, starts)
            results = [self._combined(*pair, share) for pair, share in zip(pairs, shares, strict=True)]
        provide(builder, operation, at, results)

    def _combined(self, combiner: Combiner, initial: Scalars, share: Scalars) -> Scalars:
        builder, group, element = self.builder, self.teams.group, element_type(share[0])
        combine = partial(builder.create, combiner.name, element)
        total = group.reduce(builder, alone(builder, share[0]), combine, min(self.teams.threads, group.lanes))
        if self.teams.threads > group.lanes:
            tile = Tile(element, 1, group.subgroups)
            barrier(builder)
            tile.write(builder, group, ZERO, group.subgroup(builder), total)
            barrier(builder)
            total = reduce(
                combine, (tile.read(builder, group, ZERO, ZERO + each, 1) for each in range(tile.columns))
            )
        return [combine(alone(builder, initial[0]), total)]
