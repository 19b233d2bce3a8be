"""Find what the emulation may still get wrong, in a kernel that is made of whole tensors."""

from collections.abc import Iterator
from math import prod

from hintfarm_pipelines.analysis.integers import Analysis
from hintfarm_pipelines.hints.arguments import Arguments
from hintfarm_pipelines.iree.attributes import binding_type, static_sizes
from hintfarm_pipelines.iree.operations import Index, dynamic_sizes, element_of

# Sums, products and bitwise operations get their low bits right whatever the high bits hold. These do not.
_READ_HIGH_BITS = (
    *(f"arith.{name}{sign}i" for name in ("div", "ceildiv", "rem", "shr", "min", "max") for sign in "su"),
    *("arith.floordivsi", "arith.cmpi", "math.absi"),
)


def partial_words(operations: Index, arguments: Arguments, missing_widths: set[int]) -> Iterator[str]:
    for subspan in operations["hal.interface.binding.subspan"] if missing_widths else ():
        width = getattr(binding_type(subspan).element_type, "width", 0)
        if width in missing_widths:
            analysis = Analysis(arguments, (1, 1, 1), None, 64)
            dynamic = [analysis.signed(size).range.multiple for size in dynamic_sizes(subspan)]
            if width * prod(static_sizes(subspan)) * prod(dynamic) % 32:
                yield f"binding {subspan.attributes['binding'].value}"


def unwrapped(operations: Index, missing_widths: set[int]) -> Iterator[str]:
    for name in _READ_HIGH_BITS if missing_widths else ():
        for operation in operations[name]:
            element = element_of(operation.operands[0])
            if getattr(element, "width", 0) in missing_widths:
                yield f"{name} of {element}"
