"""Give a tile that is always full its constant size.

Invariant: `min(tile, size - offset)` becomes `tile` only where it has that value whenever it is computed.
With the size constant, IREE's own passes remove the masks and bounds checks that depend on it. They cannot
see this themselves: it follows from the divisor of `size` together with `offset < size`.
"""

from iree.compiler import ir
from iree.compiler.dialects import arith

from hintfarm_pipelines.analysis.integers import Analysis
from hintfarm_pipelines.iree.operations import Index


def fill_tiles(operations: Index, analysis: Analysis) -> None:
    sizes = [(extreme, analysis.signed(extreme.result).value) for extreme in operations["affine.min"]]
    for extreme, size in sizes:
        if size is not None:
            with ir.InsertionPoint(extreme), extreme.location:
                extreme.result.replace_all_uses_with(arith.constant(extreme.result.type, size))
