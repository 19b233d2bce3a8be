"""Splits a module into one kernel step for each distinct executable."""

from collections import defaultdict
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_core.flags import is_kernel_flag
from hintfarm_core.ranges import Interval, union
from hintfarm_core.request import NOHINTS, STOCK
from hintfarm_core.targets import Target
from hintfarm_core.v1 import compile_pb2, kernel_report_pb2
from hintfarm_core.v1.compile_pb2 import CompileOptions
from hintfarm_core.v1.step_pb2 import STEP_KIND_KERNEL, PlannedExport, PlannedKernel, Step
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.hints import origins
from hintfarm_pipelines.hints.assumptions import assumptions_in, strip_assumptions
from hintfarm_pipelines.hints.constant_hints import apply_constant_hints
from hintfarm_pipelines.hints.widening import widen
from hintfarm_pipelines.iree import devices
from hintfarm_pipelines.iree.driver import Phase
from hintfarm_pipelines.iree.executable import EXECUTABLE, EXECUTABLE_SOURCE, EXPORT
from hintfarm_pipelines.iree.locations import at_line
from hintfarm_pipelines.iree.operations import children, descendants, symbol
from hintfarm_pipelines.program import naming
from hintfarm_pipelines.program.front import schedule
from hintfarm_pipelines.program.retarget import VARIANT, Retargeter
from hintfarm_pipelines.program.source import Source
from hintfarm_pipelines.workspace import DISPATCH

_CALL = "stream.cmd.dispatch"
# Host code that refers to an export in one of these ways was written by hand, and keeps its names.
_LOOKUPS = ("hal.executable.lookup", "hal.executable.calculate_workgroups")
# By the summary in a dispatch's name, slowest to compile first.
_SLOW = ("attention", "conv", "matmul", "softmax", "reduction")


def split(source: Source, target: Target) -> list[Step]:
    """Fill in the plan's kernels, and give their steps, likely slowest first."""
    dumps = {symbol(each) for each in children(source.module, EXECUTABLE)}
    one_device = _reach_executables(source, target)
    with source.workspace.stage("split"), source.driver.context, ir.Location.unknown():
        retargeter = Retargeter(source, target)
        executables = list(children(source.module, EXECUTABLE))
        variants = [
            retargeter.fit(each, is_dump=symbol(each) in dumps, has_one_device=one_device)
            for each in executables
        ]
        functions = [_exported_functions(variant) for variant in variants]
        splitter = _Splitter(source, target, [function for some in functions for function in some])
        for variant, exported in zip(variants, functions, strict=True):
            splitter.add(variant, exported)
    ordered = sorted(splitter.kernels.values(), key=lambda kernel: _speed(kernel.step))
    for place, kernel in enumerate(ordered):
        kernel.planned.step = place
    return [kernel.step for kernel in ordered]


class _Kernel(NamedTuple):
    planned: PlannedKernel
    step: Step


class _Splitter:
    """Turns executables into kernel steps, leaving the host module with one executable for each."""

    def __init__(self, source: Source, target: Target, functions: list[ir.Operation]) -> None:
        self.source = source
        self.target = target
        self.calls, self.may_rename = _calls(source.module) if source.is_program else ({}, False)
        self.narrowed = {} if source.is_program else apply_constant_hints(functions, source.hints)
        self.hint_places = source.hint_places()
        self.kernels: dict[str, _Kernel] = {}

    def add(self, variant: ir.Operation, functions: list[ir.Operation]) -> None:
        name = symbol(variant.parent)
        stem = _generated_stem(variant, functions) if self.may_rename else None
        calls = [self.calls.get((name, symbol(each)), []) for each in functions]
        # Hand-written kernels, and IREE's own under `stock`, keep their ranges as they were stated.
        may_widen = stem is not None and self.source.options.pipeline != STOCK
        exports = [self._prepare(*each, may_widen) for each in zip(functions, calls, strict=True)]
        if self.source.options.pipeline == NOHINTS:
            strip_assumptions(variant)
        if stem:
            name = exports[0].name = naming.rename(variant, stem)
        else:
            name = naming.rename_for_files(variant.parent)
        for export, mine in zip(exports, calls, strict=True):
            _redirect(mine, name, symbol(variant), export.name)
        if name in self.kernels:
            _merge(self.kernels[name].planned.exports[0], exports[0])
            variant.parent.erase()
        else:
            planned = self.source.plan.kernels.add(executable=name, exports=exports)
            step = _kernel_step(self.source, self.target, variant.parent, exports[0].name)
            self.kernels[name] = _Kernel(planned, step)

    def _prepare(self, function: ir.Operation, calls: list[ir.Operation], may_widen: bool) -> PlannedExport:
        """Note what the report needs of a function, and widen its hints."""
        export = PlannedExport(name=symbol(function), fingerprint=naming.fingerprint(function))
        if self.source.is_program:
            export.dispatches.append(export.name)
        for assumption in assumptions_in(function):
            hint = origins.trace(assumption, self.hint_places, calls, self.narrowed.get(export.name, ()))
            if self.source.options.pipeline == NOHINTS:
                hint.fate = kernel_report_pb2.HINT_FATE_DROPPED
                hint.reason = "the nohints pipeline strips every hint"
            elif may_widen and (exact := widen(assumption)):
                hint.widened_from.CopyFrom(exact.to_proto())
            export.hints.append(hint)
        return export


def _merge(kept: PlannedExport, twin: PlannedExport) -> None:
    """Record that a second dispatch runs the same kernel."""
    kept.dispatches.extend(twin.dispatches)
    for mine, other in zip(kept.hints, twin.hints, strict=False):
        if mine.HasField("widened_from"):
            mine.widened_from.CopyFrom(
                union([Interval.from_proto(each.range) for each in (mine, other)]).to_proto()
            )
            mine.range.CopyFrom(mine.widened_from)


def _reach_executables(source: Source, target: Target) -> bool:
    """Bring every kernel into a `hal.executable`. Return False for a program with several devices."""
    module = source.module
    if source.is_program:
        one_device = devices.assign(module, target)
        schedule(source)
        source.advance(Phase.SOURCES, "executables")
        return one_device
    for view in list(module.regions[0].blocks[0].operations):
        if view.operation.name in (EXECUTABLE, EXECUTABLE_SOURCE):
            # The compiler drops a private executable that nothing calls.
            view.operation.attributes["sym_visibility"] = ir.StringAttr.get("public", module.context)
        else:
            view.operation.erase()
    for name in list(module.attributes):
        del module.attributes[name]
    if any(children(module, EXECUTABLE_SOURCE)):
        _add_variants(source)
    return True


def _add_variants(source: Source) -> None:
    """Turn executable sources into executables. Their code stays outside, or IREE would fold hints away."""
    codes = {
        symbol(executable): code.detach_from_parent()
        for executable in children(source.module, EXECUTABLE_SOURCE)
        for code in list(children(executable, "builtin.module"))
    }
    source.plan.phase = Phase.STREAM
    source.advance(Phase.SOURCES, "executables")
    for executable in children(source.module, EXECUTABLE):
        if symbol(executable) in codes:
            body = next(children(executable, VARIANT)).regions[0].blocks[0]
            ir.InsertionPoint.at_block_terminator(body).insert(codes[symbol(executable)])


def _exported_functions(variant: ir.Operation) -> list[ir.Operation]:
    code = next(children(variant, "builtin.module"))
    functions = {symbol(each): each for each in descendants(code, {"func.func", "llvm.func", "spirv.func"})}
    exports = list(children(variant, EXPORT))
    if not exports:
        raise StepError(
            compile_pb2.FAILURE_KIND_COMPILE, f"{at_line(variant)}{symbol(variant.parent)} exports nothing"
        )
    for export in exports:
        if symbol(export) not in functions or not functions[symbol(export)].regions[0].blocks:
            defined = [name for name, function in functions.items() if function.regions[0].blocks]
            raise StepError(
                compile_pb2.FAILURE_KIND_COMPILE,
                f"{at_line(export)}the export {symbol(export)} of {symbol(variant.parent)} has no function "
                f"of that name; the executable defines {', '.join(defined[:20]) or 'none'}",
            )
    return [functions[symbol(export)] for export in exports]


def _calls(module: ir.Operation) -> tuple[dict[tuple[str, str], list[ir.Operation]], bool]:
    """Return the host's dispatches by executable and export, and whether nothing else refers to an export."""
    calls = defaultdict(list)
    found = descendants(module, {_CALL, *_LOOKUPS})
    for call in found:
        if call.name == _CALL:
            executable, *_, export = call.attributes["entry_points"][0].value
            calls[executable, export].append(call)
    return calls, all(each.name == _CALL for each in found)


def _generated_stem(variant: ir.Operation, functions: list[ir.Operation]) -> str | None:
    """Return the readable part of the name of a dispatch that IREE made, or None for any other."""
    name = symbol(functions[0])
    is_alone = len(functions[0].block.operations) == len(functions) == 1
    return naming.summary(name) if is_alone and name.startswith(symbol(variant.parent)) else None


def _redirect(calls: list[ir.Operation], *path: str) -> None:
    for call in calls:
        call.attributes["entry_points"] = ir.ArrayAttr.get([ir.SymbolRefAttr.get(list(path))])


def _kernel_step(source: Source, target: Target, executable: ir.Operation, label: str) -> Step:
    """Build the step. Its dispatch is printed text, which has no locations, comments or value names."""
    holder = ir.Module.create()
    copy = executable.clone(ip=ir.InsertionPoint(holder.body))
    copy.attributes["sym_visibility"] = ir.StringAttr.get("public")
    text = holder.operation.get_asm(binary=True, assume_verified=True)
    options = CompileOptions(
        pipeline=source.options.pipeline,
        flags=filter(is_kernel_flag, source.options.flags),
        compiler_version=source.options.compiler_version,
        intermediates=source.options.intermediates,
    )
    inputs = {DISPATCH: source.workspace.write(text)}
    return Step(kind=STEP_KIND_KERNEL, target=target.name, options=options, inputs=inputs, label=label)


def _speed(step: Step) -> tuple[int, int]:
    kind = next((place for place, word in enumerate(_SLOW) if word in step.label), len(_SLOW))
    return kind, -step.inputs[DISPATCH].size
