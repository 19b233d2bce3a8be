"""Finds the kernels whose threads may race when IREE's SPIR-V backend gives each thread one element."""

from iree.compiler import ir
from iree.compiler.dialects import linalg

from hintfarm_pipelines.iree import dispatches
from hintfarm_pipelines.iree.operations import descendants


def threads_may_race(function: ir.Operation) -> bool:
    """Say whether it cannot be proved that each element stays with one thread.

    IREE deals out each operation by its own loops, and puts no barrier between operations. Every thread makes
    the whole step of an FFT, in place.
    """
    if dispatches.has_fft(function):
        return True
    operations = [each for each in descendants(function) if dispatches.computes_tensor(each)]
    return len(operations) > 1 and not all(map(_keeps_elements, operations))


def _keeps_elements(operation: ir.Operation) -> bool:
    """Say whether the loops run in the order of the result, and its users read it in the same order."""
    result = _result_map(operation)
    if result is None or not all(isinstance(each, ir.AffineDimExpr) for each in result.results):
        return False
    loops = [each.position for each in result.results]
    uses = (use for value in operation.results for use in value.uses)
    return loops == sorted(loops) and all(map(_reads_own_element, uses))


def _reads_own_element(use: ir.OpOperand) -> bool:
    user = use.owner.operation
    if user.name in (*dispatches.STORES, "tensor.dim"):
        return True
    result = _result_map(user)
    return result is not None and linalg.get_indexing_maps(user)[use.operand_number].value == result


def _result_map(operation: ir.Operation) -> ir.AffineMap | None:
    """Return the one map by which a linalg operation writes all its results."""
    maps = linalg.get_indexing_maps(operation) if operation.name.startswith("linalg.") else None
    results = {each.value for each in list(maps or ())[-len(operation.results) :]}
    return results.pop() if len(results) == 1 else None
