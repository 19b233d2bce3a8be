"""Tell the optimisers how many workgroups the hints allow.

Invariant: each bound holds for every launch that keeps the launch contract, so it stays true wherever a later
pass moves it. A loop's bounds imply as much about its variable; this keeps that knowledge when the loop goes.
IREE bounds thread ids itself, and overwrites any `upper_bound` on a workgroup id with the target's limit.
"""

from hintfarm_core.v1.kernel_report_pb2 import IdBound
from hintfarm_pipelines.ranges.analysis import ID_OPERATIONS, MOST_WORKGROUPS, Analysis, id_name
from hintfarm_pipelines.ranges.assumptions import assume_everywhere
from hintfarm_pipelines.ranges.syntax import Index


def list_ids(operations: Index, analysis: Analysis) -> list[IdBound]:
    """The bounds of the ids and counts that a kernel reads."""
    read = {id_name(operation) for kind in ID_OPERATIONS for operation in operations[kind]}
    return [
        IdBound(name=name, range=analysis.ids[name].range.as_range())
        for name in sorted(read)
        if not name.startswith("workgroup_size")
    ]


def bound_ids(operations: Index, analysis: Analysis) -> None:
    for kind in ID_OPERATIONS:
        for operation in operations[kind]:
            name = id_name(operation)
            values = analysis.ids[name].range
            if name.startswith(("workgroup_id", "workgroup_count")) and values.max < MOST_WORKGROUPS - 1:
                assume_everywhere(operation.result, values)
