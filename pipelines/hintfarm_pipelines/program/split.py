"""From a module to one kernel step for each distinct executable, and the step that links them."""

from collections import defaultdict
from collections.abc import Container

from iree.compiler import ir

from hintfarm._rules.flags import is_kernel_flag
from hintfarm._rules.request import NOHINTS, STOCK
from hintfarm._rules.targets import Target
from hintfarm.v1 import compile_pb2, kernel_report_pb2
from hintfarm.v1.compile_pb2 import CompileOptions
from hintfarm.v1.step_pb2 import STEP_KIND_KERNEL, PlannedExport, PlannedKernel, Step
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.kernel import DISPATCH
from hintfarm_pipelines.kernel.build import children, symbol
from hintfarm_pipelines.program import devices, naming, origins
from hintfarm_pipelines.program.assumptions import assumptions_in, strip_assumptions
from hintfarm_pipelines.program.constant_hints import apply_constant_hints
from hintfarm_pipelines.program.operations import at_line, descendants
from hintfarm_pipelines.program.retarget import Retargeter
from hintfarm_pipelines.program.source import EXECUTABLE, EXECUTABLE_SOURCE, Source
from hintfarm_pipelines.program.widening import widen

_CALL = "stream.cmd.dispatch"
# Host code that refers to an export in one of these ways was written by hand, and keeps its names.
_LOOKUPS = ("hal.executable.lookup", "hal.executable.calculate_workgroups")
# By the summary in a dispatch's name, slowest to compile first.
_SLOW = ("attention", "conv", "matmul", "softmax", "reduction")


def split(source: Source, target: Target) -> list[Step]:
    """Fill in the plan's kernels, and give their steps, likely slowest first."""
    one_device = _reach_executables(source, target)
    with source.workspace.stage("split"), source.driver.context, ir.Location.unknown():
        retargeter = Retargeter(source, target)
        variants = [
            retargeter.fit(each, may_change=one_device) for each in list(children(source.module, EXECUTABLE))
        ]
        functions = [_exported_functions(variant) for variant in variants]
        hinted = (
            {}
            if source.is_program
            else apply_constant_hints([f for fs in functions for f in fs], source.hints)
        )
        calls, may_rename = _calls(source.module) if source.is_program else ({}, False)
        steps: dict[str, Step] = {}
        for variant, exported in zip(variants, functions, strict=True):
            executable = symbol(variant.parent)
            sites = [calls.get((executable, symbol(each)), []) for each in exported]
            exports = [
                _prepare(source, function, mine, hinted.get(symbol(function), ()))
                for function, mine in zip(exported, sites, strict=True)
            ]
            stem = naming.summary(exports[0].name) if may_rename and _is_generated(variant, exports) else None
            if stem:
                executable = exports[0].name = naming.rename(variant, stem)
            for export, mine in zip(exports, sites, strict=True):
                _redirect(mine, executable, symbol(variant), export.name)
            if executable in steps:
                twin = next(each for each in source.plan.kernels if each.executable == executable)
                twin.exports[0].dispatches.extend(exports[0].dispatches)
                variant.parent.erase()
            else:
                source.plan.kernels.append(PlannedKernel(executable=executable, exports=exports))
                steps[executable] = _kernel_step(source, target, variant.parent, exports[0].name)
    ordered = sorted(steps, key=lambda name: _speed(steps[name]))
    places = {name: place for place, name in enumerate(ordered)}
    for kernel in source.plan.kernels:
        kernel.step = places[kernel.executable]
    return [steps[name] for name in ordered]


def _reach_executables(source: Source, target: Target) -> bool:
    """Bring every kernel into a `hal.executable`. False for a program with several devices."""
    module = source.module
    if source.is_program:
        one_device = devices.assign(module, target)
        source.advance("executable-sources")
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
        source.plan.phase = "stream"
        source.advance("executable-sources")
    return True


def _exported_functions(variant: ir.Operation) -> list[ir.Operation]:
    code = next(children(variant, "builtin.module"))
    functions = {symbol(each): each for each in descendants(code, {"func.func", "llvm.func", "spirv.func"})}
    exports = list(children(variant, "hal.executable.export"))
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
    """The host's dispatches by executable and export, and whether nothing else refers to an export."""
    calls = defaultdict(list)
    found = descendants(module, {_CALL, *_LOOKUPS})
    for call in found:
        if call.name == _CALL:
            executable, *_, export = call.attributes["entry_points"][0].value
            calls[executable, export].append(call)
    return calls, all(each.name == _CALL for each in found)


def _prepare(
    source: Source, function: ir.Operation, calls: list[ir.Operation], hinted: Container[int]
) -> PlannedExport:
    """Note what the report needs of a function, and leave in it the hints that its pipeline is to see."""
    export = PlannedExport(name=symbol(function), fingerprint=naming.fingerprint(function))
    if source.is_program:
        export.dispatches.append(export.name)
    # A caller who launches a dispatch itself, or asks for IREE's own kernel, gets the ranges as stated.
    may_widen = source.is_program and source.options.pipeline != STOCK
    for assumption in assumptions_in(function):
        hint = origins.trace(assumption, source.plan, calls, hinted)
        if source.options.pipeline == NOHINTS:
            hint.fate = kernel_report_pb2.HINT_FATE_DROPPED
            hint.reason = "the nohints pipeline strips every hint"
        elif (
            may_widen
            and hint.origin == kernel_report_pb2.HINT_ORIGIN_INFERRED
            and (exact := widen(assumption))
        ):
            hint.widened_from.CopyFrom(exact.message())
        export.hints.append(hint)
    if source.options.pipeline == NOHINTS:
        strip_assumptions(function.parent)
    return export


def _is_generated(variant: ir.Operation, exports: list[PlannedExport]) -> bool:
    code = next(children(variant, "builtin.module"))
    is_alone = len(exports) == 1 and len(code.regions[0].blocks[0].operations) == 1
    return is_alone and exports[0].name.startswith(symbol(variant.parent))


def _redirect(calls: list[ir.Operation], *path: str) -> None:
    for call in calls:
        call.attributes["entry_points"] = ir.ArrayAttr.get([ir.SymbolRefAttr.get(list(path))])


def _kernel_step(source: Source, target: Target, executable: ir.Operation, label: str) -> Step:
    """The dispatch goes as printed text, which has no locations, comments or value names."""
    holder = ir.Module.create()
    copy = executable.clone(ip=ir.InsertionPoint(holder.body))
    copy.attributes["sym_visibility"] = ir.StringAttr.get("public")
    text = holder.operation.get_asm(binary=True, assume_verified=True)
    options = CompileOptions(
        pipeline=source.options.pipeline,
        flags=filter(is_kernel_flag, source.options.flags),
        tuning_spec=source.options.tuning_spec if source.options.HasField("tuning_spec") else None,
        compiler_version=source.options.compiler_version,
        intermediates=source.options.intermediates,
    )
    inputs = {DISPATCH: source.workspace.write(text)}
    return Step(kind=STEP_KIND_KERNEL, target=target.name, options=options, inputs=inputs, label=label)


def _speed(step: Step) -> tuple[int, int]:
    kind = next((place for place, word in enumerate(_SLOW) if word in step.label), len(_SLOW))
    return kind, -step.inputs[DISPATCH].size
