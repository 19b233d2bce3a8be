"""Prints a whole report as tables."""

from collections.abc import Iterable, Iterator

from hintfarm_cli.terminal import labels
from hintfarm_cli.terminal.tables import Printer
from hintfarm_cli.text import pluralize
from hintfarm_core.v1.kernel_report_pb2 import HintReport, KernelReport, StageTime, Warning
from hintfarm_core.v1.report_pb2 import InputHint, PreferenceReport, Report


def show_report(report: Report) -> None:
    out = Printer()
    out.line(f"{report.target}, pipeline {report.pipeline}, IREE {report.compiler.version}", "bold")
    facts = [("parameters", f"{len(report.parameters):,} external")] if report.parameters else []
    out.table(("", ""), [*facts, *_stages(report.stages)], indent=2)
    out.table(
        ("input", "values", "origin", "checked at entry"), map(_input_hint, report.input_hints), indent=2
    )
    out.table(("preference", "fate"), (_preference(each, report) for each in report.preferences), indent=2)
    variants = (
        (each.function, labels.shapes(each), ", ".join(each.kernels) or "none") for each in report.variants
    )
    out.table(("variant of", "for", "kernels"), variants, indent=2)
    _show_warnings(out, report.warnings)
    for kernel in report.kernels:
        _show_kernel(out, kernel)
    out.line()
    if any(kernel.HasField("rocdl") for kernel in report.kernels):
        out.line("These figures are static: read from the code, not measured on a GPU.", "dim")


def _show_kernel(out: Printer, kernel: KernelReport) -> None:
    out.line()
    out.line(kernel.name, "bold")
    out.table(("", ""), _facts(kernel), indent=2)
    paths = (
        (each.sizes, f"{each.workgroup_memory_bytes:,}", "yes" if each.matrix else "no", each.name)
        for each in kernel.paths
    )
    out.table(("sizes", "shared bytes", "matrix cores", "path"), paths, indent=2)
    out.table(("rejected", "because"), ((each.name, each.reason) for each in kernel.rejected), indent=2)
    out.table(("hint on", "values", "origin", "fate"), map(_hint, kernel.hints), indent=2)
    loops = (
        (loop.starts_at or "plain", labels.trips(loop), _because(labels.action(loop), loop.reason))
        for loop in kernel.loops
    )
    out.table(("loop from", "trips", "action"), loops, indent=2)
    _show_warnings(out, kernel.warnings)


def _show_warnings(out: Printer, warnings: Iterable[Warning]) -> None:
    for warning in warnings:
        out.line(f"warning: {warning.message} [{warning.code}]", "yellow", indent=2)


def _facts(kernel: KernelReport) -> Iterator[tuple[str, str]]:
    mix, flags = kernel.instructions, kernel.flags
    yield "file", f"{kernel.artifact}, {kernel.code_size:,} bytes of code"
    if kernel.preferred_for:
        yield "only for", "; ".join(kernel.preferred_for)
    if kernel.configuration:
        yield "configuration", kernel.configuration
    launch = [
        f"workgroup {labels.workgroup(kernel)}",
        *([f"subgroup {kernel.subgroup_size}"] if kernel.subgroup_size else []),
        pluralize(len(kernel.bindings), "binding"),
        pluralize(kernel.constant_count, "constant"),
    ]
    yield "launch", ", ".join(launch)
    yield from _resources(kernel)
    yield "code", f"{pluralize(mix.total, 'instruction')}, {mix.matrix} matrix, {mix.branches} branching"
    if classes := sorted(mix.classes.items(), key=lambda item: (-item[1], item[0])):
        yield "mix", ", ".join(f"{count} {name}" for name, count in classes)
    yield "flags", f"{flags.nuw} nuw, {flags.nsw} nsw, {flags.disjoint} disjoint"
    if kernel.ids:
        yield "ids", ", ".join(f"{bound.name}={labels.range_text(bound.range)}" for bound in kernel.ids)
    for narrow in kernel.narrow_extensions:
        extensions = pluralize(
            narrow.count, f"{'signed' if narrow.signed else 'unsigned'} i{narrow.bits} extension"
        )
        yield "narrow", f"{extensions}, {'scalarised' if narrow.scalarized else 'as mask, shift and shuffle'}"
    yield from _stages(kernel.stages)


def _resources(kernel: KernelReport) -> Iterator[tuple[str, str]]:
    if kernel.HasField("rocdl"):
        used = kernel.rocdl
        yield "registers", f"{used.vgprs} VGPRs ({used.agprs} AGPRs), {used.sgprs} SGPRs"
        yield "spills", f"{used.vgpr_spills} VGPRs, {used.sgpr_spills} SGPRs"
        yield "memory", f"{used.lds_bytes:,} bytes of LDS, {used.scratch_bytes:,} bytes of scratch"
        yield "occupancy", f"{pluralize(used.occupancy, 'wave')} for each SIMD"
    elif kernel.HasField("spirv"):
        module = kernel.spirv
        yield "SPIR-V", ", ".join([module.version, *module.capabilities, *module.extensions])
        yield "memory", f"{module.workgroup_memory_bytes:,} bytes for each workgroup"


def _stages(stages: Iterable[StageTime]) -> Iterator[tuple[str, str]]:
    if times := ", ".join(f"{stage.name} {stage.seconds * 1000:,.0f}" for stage in stages):
        yield "time (ms)", times


def _hint(hint: HintReport) -> tuple[str, ...]:
    value = "+".join(f"const{ordinal}" for ordinal in hint.constants) or "computed"
    forms = ", ".join(dict.fromkeys(labels.annotation(found, hint.range) for found in hint.annotations))
    fate = _because(f"{labels.fate(hint)} as {forms}" if forms else labels.fate(hint), hint.reason)
    if hint.HasField("widened_from"):
        fate += f"; widened from {labels.range_text(hint.widened_from)}"
    return value, labels.range_text(hint.range), labels.origin(hint.origin, hint.position), fate


def _input_hint(hint: InputHint) -> tuple[str, ...]:
    dimension = f".dim{hint.dimension}" if hint.HasField("dimension") else ""
    value = f"{hint.function}:arg{hint.argument}{dimension}"
    return (
        value,
        labels.range_text(hint.range),
        labels.origin(hint.origin, hint.position),
        "yes" if hint.guarded else "no",
    )


def _preference(preference: PreferenceReport, report: Report) -> tuple[str, str]:
    served = [report.variants[place] for place in preference.variants if place < len(report.variants)]
    where = "; ".join(f"{each.function} at {each.shapes}" for each in served)
    return preference.preference, _because(labels.preference_fate(preference), where or preference.reason)


def _because(what: str, reason: str) -> str:
    return f"{what}: {reason}" if reason else what
