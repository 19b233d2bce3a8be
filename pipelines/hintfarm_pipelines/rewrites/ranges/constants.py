"""Bring every promise about a push constant into the one form that IREE hands to a backend.

Invariant: afterwards a load's only use is an assumption with both bounds, which says what holds for the whole
launch and nothing else. IREE turns exactly that into `range` and `llvm.assume`, or `OpAssumeTrueKHR`. It
ignores a hint with one bound or beside another use, and takes a hint in a branch for the whole kernel's.
"""

from hintfarm_pipelines.hints.arguments import WORD, Arguments
from hintfarm_pipelines.hints.assumptions import ASSUME, assume_everywhere
from hintfarm_pipelines.iree.executable import LOAD
from hintfarm_pipelines.iree.operations import Index, bits, is_integer


def deliver_constants(operations: Index, arguments: Arguments) -> None:
    if not operations[ASSUME] and not arguments.promises:
        return
    for load in operations[LOAD]:
        if is_integer(load.result) and bits(load.result) >= 32:
            values = arguments.values((load.attributes["ordinal"].value,))
            # LLVM's range is half open, so IREE would write all of 32 bits as the empty `range(i32 0, 0)`.
            assume_everywhere(load.result, None if (values.min, values.max) == (0, WORD.max) else values)
