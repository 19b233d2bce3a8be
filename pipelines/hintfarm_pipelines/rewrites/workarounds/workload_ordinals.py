"""Makes the workgroup count come from the right dimensions, where IREE has misnumbered the workload.

Invariant: only the number of workgroups changes, and the kernel's grid-stride loop is right for any number.
`hints/workload.py` explains the fault.
"""

from iree.compiler import ir

from hintfarm_pipelines.hints.arguments import Argument, argument_of
from hintfarm_pipelines.hints.workload import COUNT_FROM_MARKS, Workload, workload_values
from hintfarm_pipelines.iree.operations import index_by_name


def renumber_workload(workload: Workload, marks: list[ir.Operation], counts: list[ir.Operation]) -> None:
    """Number the marks by position, and make each holder of the count read them so."""
    places: dict[Argument | None, int] = {argument: place for place, argument in workload.arguments.items()}
    for mark in marks:
        mark.attributes["ordinal"] = ir.IntegerAttr.get(
            ir.IndexType.get(), places[argument_of(mark.operands[0])]
        )
    for holder in counts:
        for old in index_by_name(holder)[COUNT_FROM_MARKS]:
            with ir.InsertionPoint(old), old.location:
                new = ir.Operation.create(
                    old.name, [each.type for each in old.results], workload_values(old.block)
                )
            for before, after in zip(old.results, new.results, strict=True):
                before.replace_all_uses_with(after)
            old.erase()
