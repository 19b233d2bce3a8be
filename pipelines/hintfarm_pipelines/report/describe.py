"""Fills in a kernel's report as its code is lowered. Call the functions in this file's order."""

from dataclasses import dataclass

from iree.compiler import ir

from hintfarm_core.targets import ROCDL, Target
from hintfarm_core.v1.kernel_report_pb2 import KernelReport
from hintfarm_pipelines import binaries
from hintfarm_pipelines.iree.operations import index_by_name
from hintfarm_pipelines.report import advice, contractions, launch, narrow
from hintfarm_pipelines.report.annotations import EmittedFacts
from hintfarm_pipelines.report.fates import settle_hints
from hintfarm_pipelines.report.flags import count_flags


@dataclass
class Notes:
    """Carries what an early stage learns to a later one. It holds no IR, which passes would free."""

    target: Target
    obstacles: list[contractions.Obstacle]
    is_configured_by_caller: bool = False


def configured(report: KernelReport, target: Target, export: ir.Operation, function: ir.Operation) -> Notes:
    """Read a kernel that is still made of whole tensors: its arguments, its workload and its matmuls."""
    found = index_by_name(function)
    launch.describe_layout(report, export)
    launch.read_sources(report, export, found)
    matmuls = contractions.find_contractions(found)
    report.contraction = bool(matmuls)
    hardware = export.parent.attributes["target"]
    return Notes(target, contractions.find_obstacles(matmuls, hardware, static_only=target.backend != ROCDL))


def lowered(report: KernelReport, notes: Notes, export: ir.Operation, function: ir.Operation) -> None:
    """Read a kernel that has become loops and vectors: its workgroup count and its narrow types."""
    launch.read_count(report, export, function)
    narrow.read_extensions(report, index_by_name(function))


def emitted(report: KernelReport, notes: Notes, function: ir.Operation) -> None:
    """Read the `llvm.func` or `spirv.func`, and settle each of `report.hints` by what it holds."""
    found = index_by_name(function)
    settle_hints(report, notes.target, EmittedFacts(function, found, report.constant_count))
    launch.list_constraints(report)
    if notes.target.backend == ROCDL:
        narrow.check_extensions(report, found)
        report.flags.CopyFrom(count_flags(found))


def binary(report: KernelReport, notes: Notes, data: bytes) -> None:
    """Read the binary as it is shipped. Its workgroup size replaces any that the report had."""
    del report.workgroup_size[:]
    report.MergeFrom(binaries.read_kernel(notes.target, data, report.name))
    advice.warn_of_spills(report)
    advice.warn_of_scalarized_extensions(report, notes.target)
    advice.warn_of_idle_matrix_cores(report, notes.target, notes.obstacles, notes.is_configured_by_caller)
