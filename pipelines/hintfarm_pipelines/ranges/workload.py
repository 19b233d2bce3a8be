"""Which of a kernel's arguments the host computes the workgroup count from.

The kernel marks them with ordinals. When IREE merges equal workload values it gives each dropped duplicate
the ordinal 0 and renumbers the others, but goes on reading the old numbers. The count then comes from the
wrong dimensions. Stock kernels survive that, as their grid-stride loop does the work of the missing
workgroups; without the loop they would not. So a mark is believed only when all the marks agree.

Invariant of `mend_workload`: it changes only the number of workgroups, which that loop is right for anyway.
"""

from collections import defaultdict
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_pipelines.ranges.arguments import Argument, argument_of
from hintfarm_pipelines.ranges.syntax import index_by_name, is_index, terminator

_COUNT_FROM_MARKS = "iree_tensor_ext.dispatch.workgroup_count_from_slice"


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


def mend_workload(workload: Workload, marks: list[ir.Operation], counts: list[ir.Operation]) -> None:
    """Number the marks by position, and make each holder of the count read them so."""
    places: dict[Argument | None, int] = {argument: place for place, argument in workload.arguments.items()}
    for mark in marks:
        mark.attributes["ordinal"] = ir.IntegerAttr.get(
            ir.IndexType.get(), places[argument_of(mark.operands[0])]
        )
    for holder in counts:
        for old in index_by_name(holder)[_COUNT_FROM_MARKS]:
            with ir.InsertionPoint(old), old.location:
                new = ir.Operation.create(
                    old.name, [each.type for each in old.results], workload_values(old.block)
                )
            for before, after in zip(old.results, new.results, strict=True):
                before.replace_all_uses_with(after)
            old.erase()


def leave_count_open(config: ir.Operation) -> None:
    """Replace the count of 1x1x1 that IREE makes up, and then relies on, for an export that has none."""
    body = config.regions[0].blocks[0]
    end = terminator(body)
    for axis in range(len(end.operands)):
        end.operands[axis] = body.add_argument(ir.IndexType.get(), config.location)


def workload_values(count: ir.Block) -> list[ir.Value]:
    return [each for each in count.arguments if is_index(each)]


def _places(export: ir.Operation) -> list[int]:
    """For each ordinal, the position of the value that IREE takes it for. -1 is a computed one."""
    if not len(export.regions[0].blocks):
        return []
    values = workload_values(export.regions[0].blocks[0])
    for count in index_by_name(export)[_COUNT_FROM_MARKS]:
        return [values.index(each) if each in values else -1 for each in count.operands]
    return list(range(len(values)))


def _undisputed(claims: dict[int, set[Argument | None]]) -> dict[int, Argument]:
    return {
        place: argument
        for place, arguments in claims.items()
        for argument in arguments
        if argument is not None and len(arguments) == 1
    }
