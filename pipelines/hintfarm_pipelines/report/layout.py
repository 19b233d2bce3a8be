"""A kernel's arguments."""

from iree.compiler import ir

from hintfarm_core.v1.kernel_report_pb2 import Binding, KernelReport


def read_layout(report: KernelReport, export: ir.Operation) -> None:
    # The layout attribute has no Python class, so it can only be printed.
    head, *bindings = str(export.attributes["layout"]).split("#hal.pipeline.binding<")
    report.constant_count = int(head.partition("constants = ")[2].partition(",")[0] or 0)
    report.bindings.extend(
        Binding(ordinal=ordinal, read_only="ReadOnly" in binding.partition(">")[0])
        for ordinal, binding in enumerate(bindings)
    )
