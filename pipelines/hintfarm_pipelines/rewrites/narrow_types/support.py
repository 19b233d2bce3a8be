"""Which types a Vulkan target has."""

from dataclasses import dataclass

from iree.compiler import ir

from hintfarm_pipelines.rewrites.narrow_types.formats import FORMATS


class UnsupportedError(Exception):
    """The operation at hand cannot be computed in the target's types. The text, if any, is a remedy."""


@dataclass(frozen=True)
class TypeSupport:
    # As MLIR spells them.
    computed: frozenset[str]
    stored_widths: frozenset[int]
    index_bits: int

    def lacks(self, element: ir.Type) -> bool:
        """Say whether the target has no arithmetic for a type. Every target has i1."""
        if isinstance(element, ir.ComplexType):
            return self.lacks(element.element_type)
        return isinstance(element, ir.IntegerType | ir.FloatType) and str(element) not in self.computed

    def lacks_buffers_of(self, element: ir.Type) -> bool:
        narrow = getattr(element, "width", 32) < 32
        return self.lacks(element) or (narrow and element.width not in self.stored_widths)


def can_carry(element: ir.Type) -> bool:
    if isinstance(element, ir.IntegerType):
        return bool(0 < element.width <= 64)
    return str(element) in FORMATS
