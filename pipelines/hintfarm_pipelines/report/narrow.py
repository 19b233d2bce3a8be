"""Report how sub-byte integers are widened.

IREE widens a vector of 2- or 4-bit integers that fills whole bytes by masking, shifting and shuffling those
bytes. Anything else is taken apart and widened one element at a time.
"""

from collections import Counter

from iree.compiler import ir

from hintfarm_core.v1.kernel_report_pb2 import KernelReport
from hintfarm_pipelines.iree.operations import Index, producer

# Whether each is signed.
_SIGNED = {"extui": False, "uitofp": False, "extsi": True, "sitofp": True}
_LLVM_SIGNED = {"zext": False, "uitofp": False, "sext": True, "sitofp": True}
_RESHAPES = ("vector.shape_cast", "vector.extract_strided_slice", "vector.insert_strided_slice")
_FROM_SCALARS = ("vector.gather", "vector.from_elements", "vector.insert", "vector.broadcast")


def read_extensions(report: KernelReport, function: Index) -> None:
    """Count the extensions while they are still single operations."""
    counts: Counter[tuple[int, bool, bool]] = Counter()
    for name, signed in _SIGNED.items():
        for operation in function[f"arith.{name}"]:
            if bits := _narrow_bits(operation.operands[0].type):
                counts[bits, signed, not _is_packed(operation.operands[0], bits)] += 1
    for (bits, signed, scalarized), count in sorted(counts.items()):
        report.narrow_extensions.add(bits=bits, signed=signed, scalarized=scalarized, count=count)


def check_extensions(report: KernelReport, emitted: Index) -> None:
    """An extension that reaches LLVM with its narrow type was not rewritten, whatever it looked like."""
    if not report.narrow_extensions or report.paths:
        return
    left = {
        (_narrow_bits(operation.operands[0].type), signed)
        for name, signed in _LLVM_SIGNED.items()
        for operation in emitted[f"llvm.{name}"]
    } - {(each.bits, each.signed) for each in report.narrow_extensions if each.scalarized}
    for each in report.narrow_extensions:
        each.scalarized |= (each.bits, each.signed) in left


def _narrow_bits(source: ir.Type) -> int:
    """The width of a sub-byte type's elements, or 0. A boolean is not packed, and does not count."""
    bits: int = (source.element_type if isinstance(source, ir.ShapedType) else source).width
    return bits if 1 < bits < 8 else 0


def _is_packed(source: ir.Value, bits: int) -> bool:
    # A fast path loads whole words, and cuts the elements out of them.
    if producer(source, "arith.trunci"):
        return True
    if not isinstance(source.type, ir.VectorType) or bits not in (2, 4):
        return False
    row = next((size for size in reversed(source.type.shape) if size > 1), 1)
    while reshape := producer(source, *_RESHAPES):
        source = reshape.operands[0]
    builder = producer(source, *_FROM_SCALARS)
    return row * bits % 8 == 0 and not (builder and not isinstance(builder.operands[0].type, ir.VectorType))
