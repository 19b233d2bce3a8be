"""Finds the kernels whose threads race when IREE's SPIR-V backend gives each thread one element."""

from iree.compiler import ir
from iree.compiler.dialects import linalg

from hintfarm_pipelines.iree import dispatches
from hintfarm_pipelines.iree.operations import descendants


def threads_may_race(function: ir.Operation) -> bool:
    """Say whether two threads may then write one element. IREE puts no barrier between operations.

    Every thread makes the whole step of an FFT, in place. And each operation is dealt out by its own order of
    loops, so a fill and a sum into its result can give an element to different threads.
    """
    if dispatches.has_fft(function):
        return True
    operations = [each for each in descendants(function) if each.name.startswith("linalg.") and each.regions]
    return len(operations) > 1 and any(map(_sums_out_of_order, operations))


def _sums_out_of_order(operation: ir.Operation) -> bool:
    maps = linalg.get_indexing_maps(operation)
    if not maps:
        return False
    result = maps[len(maps) - 1].value
    loops = [each.position for each in result.results if isinstance(each, ir.AffineDimExpr)]
    return len(loops) < result.n_dims and loops != sorted(loops)
