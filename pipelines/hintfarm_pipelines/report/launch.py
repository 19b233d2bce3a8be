"""Describes the launch contract: what a raw kernel's caller must pass, and how many workgroups to start."""

from iree.compiler import ir

from hintfarm_core.v1.kernel_report_pb2 import Binding, Constraint, IdBound, KernelReport
from hintfarm_pipelines.analysis.integers import ID_OPERATIONS, Analysis, id_name
from hintfarm_pipelines.hints.workload import read_workload, workload_values
from hintfarm_pipelines.iree.attributes import read_layout
from hintfarm_pipelines.iree.executable import WORKLOAD, dispatch_configs, has_count
from hintfarm_pipelines.iree.operations import Index, terminator
from hintfarm_pipelines.report.expressions import NotExpressibleError, node_of, node_of_constants


def describe_layout(report: KernelReport, export: ir.Operation) -> None:
    report.constant_count, read_only = read_layout(export)
    report.bindings.extend(Binding(ordinal=place, read_only=each) for place, each in enumerate(read_only))


def list_ids(operations: Index, analysis: Analysis) -> list[IdBound]:
    """List the bounds of the ids and counts that a kernel reads."""
    read = {id_name(operation) for kind in ID_OPERATIONS for operation in operations[kind]}
    return [
        IdBound(name=name, range=analysis.ids[name].range.to_proto())
        for name in sorted(read)
        if not name.startswith("workgroup_size")
    ]


def read_sources(report: KernelReport, export: ir.Operation, function: Index) -> None:
    """Say which push constants hold each value of the workload. Lowering removes the marks that tell."""
    arguments = read_workload(export, function[WORKLOAD]).arguments
    for place in range(len(_workload(export))):
        source = report.launch.workload.add()
        if place in arguments:
            source.CopyFrom(node_of_constants(arguments[place].constants).message())


def read_count(report: KernelReport, export: ir.Operation, function: ir.Operation) -> None:
    if not has_count(export):
        report.launch.unknown_count = "the export has no count region, so the caller chooses the count"
        return
    holder = next(iter(dispatch_configs(function)), export)
    counts = terminator(holder.regions[0].blocks[0]).operands
    try:
        report.launch.workgroup_count.extend([node_of(each, _workload(holder)).message() for each in counts])
    except NotExpressibleError as error:
        report.launch.unknown_count = f"it depends on {error}"


def list_constraints(report: KernelReport) -> None:
    report.launch.constraints.extend(
        Constraint(constants=hint.constants, range=hint.range) for hint in report.hints if hint.constants
    )


def _workload(holder: ir.Operation) -> list[ir.Value]:
    blocks = holder.regions[0].blocks
    return workload_values(blocks[0]) if len(blocks) else []
