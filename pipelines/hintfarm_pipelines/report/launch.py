"""The launch contract: what a caller of the raw kernel must pass, and how many workgroups to start."""

from iree.compiler import ir

from hintfarm_core.v1.kernel_report_pb2 import Constraint, KernelReport
from hintfarm_pipelines.ranges.arguments import WORKLOAD
from hintfarm_pipelines.ranges.syntax import Index
from hintfarm_pipelines.ranges.workload import read_workload, workload_values
from hintfarm_pipelines.report.expressions import NotExpressibleError, term_of, term_of_constants


def read_sources(report: KernelReport, export: ir.Operation, function: Index) -> None:
    """Say which push constants hold each value of the workload. Lowering removes the marks that tell."""
    arguments = read_workload(export, function[WORKLOAD]).arguments
    for place in range(len(_workload(export))):
        source = report.launch.workload.add()
        if place in arguments:
            source.CopyFrom(term_of_constants(arguments[place].constants).message())


def read_count(report: KernelReport, export: ir.Operation, function: ir.Operation) -> None:
    if not len(export.regions[0].blocks):
        report.launch.unknown_count = "the export has no count region, so the caller chooses the count"
        return
    holder = _dispatch_config(report.name, function) or export
    body = holder.regions[0].blocks[0]
    counts = body.operations[len(body.operations) - 1].operands
    try:
        report.launch.workgroup_count.extend([term_of(each, _workload(holder)).message() for each in counts])
    except NotExpressibleError as error:
        report.launch.unknown_count = f"it depends on {error}"


def list_constraints(report: KernelReport) -> None:
    report.launch.constraints.extend(
        Constraint(constants=hint.constants, range=hint.range) for hint in report.hints if hint.constants
    )


def _dispatch_config(name: str, function: ir.Operation) -> ir.Operation | None:
    """Where the count is kept from configuration to the end of translation."""
    for view in function.block.operations:
        if (
            view.operation.name == "iree_codegen.dispatch_config"
            and view.attributes["function_ref"].value == name
        ):
            return view.operation
    return None


def _workload(holder: ir.Operation) -> list[ir.Value]:
    blocks = holder.regions[0].blocks
    return workload_values(blocks[0]) if len(blocks) else []
