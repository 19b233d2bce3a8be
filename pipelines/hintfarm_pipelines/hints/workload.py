"""Finds which of a kernel's arguments the host computes the workgroup count from.

The kernel marks them with ordinals. When IREE merges equal workload values it gives each dropped duplicate
the ordinal 0 and renumbers the others, but goes on reading the old numbers. The count then comes from the
wrong dimensions. Stock kernels survive that, as their grid-stride loop does the work of the missing
workgroups; without the loop they would not. So a mark is believed only when all the marks agree.
"""

from collections import defaultdict
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_pipelines.hints.arguments import Argument, argument_of
from hintfarm_pipelines.iree.executable import has_count
from hintfarm_pipelines.iree.operations import index_by_name, is_index

COUNT_FROM_MARKS = "iree_tensor_ext.dispatch.workgroup_count_from_slice"


class Workload(NamedTuple):
    # By position among the count region's `index` arguments. A value that is in doubt is left out.
    arguments: dict[int, Argument]
    # IREE would take a mark for the wrong value.
    misnumbered: bool = False


def read_workload(export: ir.Operation, marks: list[ir.Operation]) -> Workload:
    """Read a kernel before it is lowered, which removes the marks."""
    places = _places(export)
    marked: defaultdict[int, set[Argument | None]] = defaultdict(set)
    for mark in marks:
        marked[mark.attributes["ordinal"].value].add(argument_of(mark.operands[0]))
    by_place: defaultdict[int, set[Argument | None]] = defaultdict(set)
    for ordinal, place in enumerate(places):
        by_place[place] |= marked.get(ordinal, set())
    as_numbered = _undisputed(by_place)
    size = len(set(places))
    if set(places) != set(range(size)):
        return Workload({})
    if len(places) == size or any(ordinal >= size for ordinal in marked):
        return Workload(as_numbered)
    # Values were merged and no mark has an old, high number: an ordinal is a position, unless it is 0.
    others = set().union(*(arguments for ordinal, arguments in marked.items() if ordinal))
    renumbered = _undisputed({**marked, 0: marked[0] - others})
    if set(renumbered) != set(range(size)) or len(set(renumbered.values())) != size:
        return Workload({})
    return Workload(renumbered, misnumbered=renumbered != as_numbered)


def workload_values(count: ir.Block) -> list[ir.Value]:
    return [each for each in count.arguments if is_index(each)]


def _places(export: ir.Operation) -> list[int]:
    """Return, for each ordinal, the position of the value that IREE takes it for. -1 is a computed one."""
    if not has_count(export):
        return []
    values = workload_values(export.regions[0].blocks[0])
    for count in index_by_name(export)[COUNT_FROM_MARKS]:
        return [values.index(each) if each in values else -1 for each in count.operands]
    return list(range(len(values)))


def _undisputed(claims: dict[int, set[Argument | None]]) -> dict[int, Argument]:
    return {
        place: argument
        for place, arguments in claims.items()
        for argument in arguments
        if argument is not None and len(arguments) == 1
    }
