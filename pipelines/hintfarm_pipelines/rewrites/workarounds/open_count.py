"""Keeps IREE from compiling a workgroup count of 1x1x1 into an export that has no count region.

Invariant: the kernel reads its workgroup id and count at run time, so it is right for any launch.
"""

from iree.compiler import ir

from hintfarm_pipelines.iree.operations import terminator


def leave_count_open(config: ir.Operation) -> None:
    """Replace each count that IREE made up by an unknown value."""
    body = config.regions[0].blocks[0]
    end = terminator(body)
    for axis in range(len(end.operands)):
        end.operands[axis] = body.add_argument(ir.IndexType.get(), config.location)
