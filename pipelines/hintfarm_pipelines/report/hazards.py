"""Warns of what IREE's own lowering gets wrong. `ranges` works round all of it but the 32-bit index."""

from collections.abc import Iterator

from iree.compiler import ir

from hintfarm_core.v1.kernel_report_pb2 import Warning
from hintfarm_core.warning_codes import warning
from hintfarm_pipelines.analysis.integers import ID_OPERATIONS, id_name
from hintfarm_pipelines.hints.arguments import argument_of, is_unconditional
from hintfarm_pipelines.hints.assumptions import integer_hints
from hintfarm_pipelines.iree.executable import LOAD
from hintfarm_pipelines.iree.flags import INDEX_BITS
from hintfarm_pipelines.iree.operations import Index, bits, producer


def wide_index(what: str) -> Warning:
    return warning(
        "index-32-bit",
        "an index may pass 32 bits, which is all that it has on Vulkan, and give a wrong result: "
        f"{what}. Hint smaller bounds or compute it in i64; on a target with 64-bit integers, "
        f"{INDEX_BITS}=64 widens every index",
    )


def assumed_count(operations: Index) -> Iterator[Warning]:
    """Warn if a lowered kernel, whose export has no count region, reads its workgroup id or count."""
    names = {id_name(each).partition(".")[0] for kind in ID_OPERATIONS for each in operations[kind]}
    if names & {"workgroup_id", "workgroup_count"}:
        yield warning(
            "one-workgroup-assumed",
            "the export has no count region, and IREE compiles it as if each workgroup were the "
            "only one: its id is 0 and the count is 1",
        )


def misread_hints(function: ir.Operation, operations: Index) -> Iterator[Warning]:
    """Warn of each hint in a lowered kernel that IREE turns into a false fact."""
    for assumption, hint in integer_hints(operations):
        assume, value = assumption.operation, assumption.operand
        cast = producer(value, "arith.index_castui")
        source = cast.operands[0] if cast else value
        argument = argument_of(value)
        name = f"const{argument.constants[0]}" if argument else "a value"
        width = 32 if producer(source, LOAD) else bits(source)
        # All ones stay all ones, which is still true.
        if hint.bounded and hint.max >> width and (hint.max + max(hint.multiple, 1)) % 2**width:
            yield warning(
                "hint-truncated",
                f"IREE cuts the maximum {hint.max} of {name} to {width} bits, which makes it "
                f"false. Do not run this kernel",
            )
        alone = all(len(list(each.uses)) == 1 for each in (value, source))
        if producer(source, LOAD) and alone and not is_unconditional(assume, function):
            yield warning(
                "hint-escapes-branch",
                f"IREE takes the hint on {name} for a promise about every launch, though it stands "
                f"in a branch or a loop",
            )
