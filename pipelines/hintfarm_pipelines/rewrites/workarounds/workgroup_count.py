"""Makes a lowered kernel do its work with no more workgroups than a limit.

Invariant: every tile is computed once, by one whole workgroup. A workgroup that takes several tiles finishes
with its shared memory before it starts the next.
"""

from iree.compiler import ir
from iree.compiler.dialects import arith, scf

from hintfarm_pipelines.analysis.integers import AXES, ID_OPERATIONS, id_name
from hintfarm_pipelines.hints.assumptions import ASSUME
from hintfarm_pipelines.iree import dispatches
from hintfarm_pipelines.iree.executable import LOAD, SUBSPAN
from hintfarm_pipelines.iree.operations import descendants, terminator, unsigned_constant

_SHARED = "memref.alloc"
_SCALING = ("affine.apply", "arith.muli", ASSUME)
# These stay at the top of the function, where the later passes look for them.
_PROLOGUE = ("arith.", LOAD, SUBSPAN, ASSUME, _SHARED, "memref.assume_alignment")


def stride_loops(function: ir.Operation, axis: int) -> set[ir.Operation]:
    """Return an axis's grid-stride loops, if only they read its id and count. Any count is then right."""
    starts, steps = (_reads(function, kind, axis) for kind in ("workgroup_id", "workgroup_count"))
    started = {use for each in starts for use in _final_uses(each.result)}
    stepped = {use for each in steps for use in _final_uses(each.result)}
    loops = {user for user, _ in started | stepped if user.name == "scf.for"}
    is_strided = started == {(each, 0) for each in loops} and stepped == {(each, 2) for each in loops}
    return loops if is_strided else set()


def can_add_stride_loop(function: ir.Operation) -> bool:
    return len(function.regions[0].blocks) == 1 and not descendants(function, {"func.call"})


def add_stride_loop(function: ir.Operation, axis: int, tiles: int) -> ir.Operation:
    """Put a kernel's body in a loop over the ids of the launch that it was written for."""
    ids, counts = (_reads(function, kind, axis) for kind in ("workgroup_id", "workgroup_count"))
    block = function.regions[0].blocks[0]
    prologue: set[ir.Value] = set()
    body = []
    for operation in [view.operation for view in block.operations][:-1]:
        if operation.name.startswith(_PROLOGUE) and prologue.issuperset(operation.operands):
            prologue.update(operation.results)
        elif operation.name == "memref.dealloc" and operation.operands[0] in prologue:
            operation.erase()
        else:
            body.append(operation)
    with ir.InsertionPoint.at_block_terminator(block), function.location:
        total = arith.constant(ir.IndexType.get(), tiles)
        loop = scf.ForOp(dispatches.workgroup_id(axis), total, dispatches.workgroup_count(axis))
        with ir.InsertionPoint(loop.body):
            end = scf.YieldOp([])
    for operation in body:
        operation.move_before(end)
    for reads, value in ((ids, loop.induction_variable), (counts, total)):
        for read in reads:
            read.result.replace_all_uses_with(value)
            read.erase()
    return loop.operation


def end_tiles_with_barrier(function: ir.Operation, loops: set[ir.Operation]) -> None:
    """IREE places its barriers before it makes the grid-stride loop, so none separates two trips."""
    for loop in loops if descendants(function, {_SHARED}) else ():
        with ir.InsertionPoint.at_block_terminator(loop.regions[0].blocks[0]), loop.location:
            dispatches.workgroup_barrier()


def clamp_count(count: ir.Block, axis: int, limit: int) -> None:
    end = terminator(count)
    with ir.InsertionPoint(end), end.location:
        wanted = end.operands[axis]
        end.operands[axis] = arith.minsi(wanted, unsigned_constant(wanted, limit))


def _reads(function: ir.Operation, kind: str, axis: int) -> list[ir.Operation]:
    return [each for each in descendants(function, ID_OPERATIONS) if id_name(each) == f"{kind}.{AXES[axis]}"]


def _final_uses(value: ir.Value) -> set[tuple[ir.Operation, int]]:
    found: set[tuple[ir.Operation, int]] = set()
    for use in value.uses:
        user = use.owner.operation
        found |= _final_uses(user.results[0]) if user.name in _SCALING else {(user, use.operand_number)}
    return found
