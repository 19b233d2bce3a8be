"""Count the no-overflow flags of a function in the LLVM dialect."""

from collections import Counter

from hintfarm_core.v1.kernel_report_pb2 import FlagCounts
from hintfarm_pipelines.iree.attributes import overflow_flags
from hintfarm_pipelines.iree.operations import Index

_MAY_WRAP = ("llvm.add", "llvm.sub", "llvm.mul", "llvm.shl", "llvm.trunc")
_NSW = 1
_NUW = 2


def count_flags(function: Index) -> FlagCounts:
    # The bindings show these flags only in an operation's printed form, and printing a whole function costs
    # several times its walk. The structural hash covers them, so one operation of each kind is printed.
    alike: Counter[int] = Counter()
    examples = {}
    for name in _MAY_WRAP:
        for operation in function[name]:
            alike[kind := operation.structural_hash()] += 1
            examples[kind] = operation
    counts = FlagCounts(disjoint=sum("isDisjoint" in each.attributes for each in function["llvm.or"]))
    for kind, operation in examples.items():
        flags = overflow_flags(operation)
        counts.nsw += alike[kind] if flags & _NSW else 0
        counts.nuw += alike[kind] if flags & _NUW else 0
    return counts
