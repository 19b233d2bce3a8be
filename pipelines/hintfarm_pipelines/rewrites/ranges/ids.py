"""Tell the optimisers how many workgroups the hints allow.

Invariant: each bound holds for every launch that keeps the launch contract, so it stays true wherever a later
pass moves it. A loop's bounds imply as much about its variable; this keeps that knowledge when the loop goes.
IREE bounds thread ids itself, and overwrites any `upper_bound` on a workgroup id with the target's limit.
"""

from hintfarm_pipelines.analysis.integers import ID_OPERATIONS, MOST_WORKGROUPS, Analysis, id_name
from hintfarm_pipelines.hints.assumptions import assume_everywhere
from hintfarm_pipelines.iree.operations import Index


def bound_ids(operations: Index, analysis: Analysis) -> None:
    for kind in ID_OPERATIONS:
        for operation in operations[kind]:
            name = id_name(operation)
            values = analysis.ids[name].range
            if name.startswith(("workgroup_id", "workgroup_count")) and values.max < MOST_WORKGROUPS - 1:
                assume_everywhere(operation.result, values)
