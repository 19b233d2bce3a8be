"""Report how sub-byte integers are widened."""

from collections import Counter

from iree.compiler import ir

from hintfarm.v1.kernel_report_pb2 import KernelReport
from hintfarm_pipelines.ranges.syntax import Index

# Whether each is signed.
_EXTENSIONS = {"arith.extui": False, "arith.uitofp": False, "arith.extsi": True, "arith.sitofp": True}


def read_extensions(report: KernelReport, function: Index) -> None:
    counts: Counter[tuple[int, bool, bool]] = Counter()
    for name, signed in _EXTENSIONS.items():
        for operation in function[name]:
            source = operation.operands[0].type
            vector = isinstance(source, ir.VectorType)
            bits = (source.element_type if vector else source).width
            if 1 < bits < 8:
                counts[bits, signed, not vector] += 1
    for (bits, signed, scalarized), count in sorted(counts.items()):
        report.narrow_extensions.add(bits=bits, signed=signed, scalarized=scalarized, count=count)
