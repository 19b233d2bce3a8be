"""Sorts a nest's parallel loops by the operands that they share, into rows, columns and batch."""

from collections import defaultdict
from typing import NamedTuple

from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import Loop
from hintfarm_pipelines.rewrites.fast_paths.codegen.nest import Nest


class Roles(NamedTuple):
    """No load changes along both the rows and the columns, unless there are no rows."""

    columns: tuple[Loop, ...]
    rows: tuple[Loop, ...]
    batch: tuple[Loop, ...]


def roles(nest: Nest) -> Roles:
    """Find the loops along which some of the reductions' loads stay the same. Columns are innermost."""
    steps = [each for reduction in nest.reductions for each in reduction.loops]
    addresses = [address for _, address in nest.reduced_reads if any(each.moves(address) for each in steps)]
    groups: defaultdict[frozenset[int], list[Loop]] = defaultdict(list)
    for loop in reversed(nest.outer):
        moved = frozenset(number for number, address in enumerate(addresses) if loop.moves(address))
        if len(moved) < len(addresses):
            groups[moved].insert(0, loop)
    first = next(iter(groups), frozenset())
    columns = tuple(groups.pop(first, ()))
    rows = next((tuple(loops) for moved, loops in groups.items() if not moved & first), ())
    return Roles(columns, rows, tuple(each for each in nest.outer if each not in columns + rows))
