"""Keeps IREE from taking the first result of a dispatch for any of its others.

Where it would copy a result of a dispatch that reads no tensor, IREE runs the dispatch again instead, and
then uses result 0 whichever was asked for. Storing a result in a global, as hoisting does, makes such a copy.

Invariant: a later result of such a dispatch is only read by other dispatches, or else lies behind a barrier.
"""

from iree.compiler import ir

from hintfarm_pipelines.iree import flow

_RENAMES = {f"flow.tensor.{name}" for name in ("reshape", "bitcast", "tie_shape")}


def protect_later_results(module: ir.Operation) -> None:
    for dispatch in [each for each in flow.host_operations(module) if each.name == flow.DISPATCH]:
        if any(map(flow.is_tensor, dispatch.operands)):
            continue
        for result in list(dispatch.results)[1:]:
            if copying := [use for use in flow.uses(result) if not _only_reads(use)]:
                with ir.InsertionPoint.after(dispatch), dispatch.location:
                    hidden = flow.barrier(result)
                for use in copying:
                    use.user.operands[use.place] = hidden


def _only_reads(use: flow.Use) -> bool:
    if use.user.name in _RENAMES:
        return all(map(_only_reads, flow.uses(use.user.result)))
    return use.user.name == flow.DISPATCH and use not in flow.written(use.user).values()
