"""Copies a tensor before an in-place operation, unless the operation is proved to be free to overwrite it.

IREE counts a value's uses, and so overwrites arguments, globals and values from outside a loop.

Invariant: an operation overwrites only storage that the program owns and that nothing reads afterwards.
An argument is owned if the source says that it is consumed, or is the storage of a result.
"""

from iree.compiler import ir

from hintfarm_pipelines.analysis.ownership import Ownership, is_needed_after, precedes, repeats
from hintfarm_pipelines.iree import flow
from hintfarm_pipelines.iree.flow import Use
from hintfarm_pipelines.iree.operations import groups, producer, users


def protect_live_values(module: ir.Operation) -> None:
    operations = list(flow.host_operations(module))
    ownership = Ownership(operations)
    for operation in operations:
        for target in flow.written(operation).values():
            for use in dict.fromkeys(ownership.copies_for(target)):
                _copy(use)
        if operation.name == flow.UPDATE and _is_written_too_early(operation):
            insert_copy(Use(operation, sum(map(len, groups(operation)[:3]))))


def insert_copy(use: Use) -> None:
    """Replace an operand by a copy of it."""
    with ir.InsertionPoint(use.user), use.user.location:
        use.user.operands[use.place] = flow.copy(use.value, flow.sizes(use))


def _copy(use: Use) -> None:
    if empty := producer(use.value, flow.EMPTY):
        # IREE gives each user of an empty tensor storage of its own, but not each trip of a loop.
        if not repeats(use.value, use.user) and users(use.value).count(use.user) == 1:
            return
        # It would fold a copy of an empty tensor back into the original.
        with ir.InsertionPoint(use.user), use.user.location:
            use.user.operands[use.place] = flow.zeros_like(empty)
    insert_copy(use)


def _is_written_too_early(update: ir.Operation) -> bool:
    """IREE lets the dispatch that computes an inserted part write it straight into the target.

    That moves the write, and any write before it to the same storage, up to the dispatch.
    """
    part = groups(update)[3][0]
    dispatch = flow.sole_dispatch(part)
    target: Use | None = Use(update, 0)
    while dispatch and target:
        if not producer(target.value, flow.EMPTY) and is_needed_after(target.value, dispatch, but=target):
            return True
        source = producer(target.value)
        is_moved = source is not None and not precedes(source, dispatch)
        target = flow.written(source).get(ir.OpResult(target.value).result_number) if is_moved else None
    return False
