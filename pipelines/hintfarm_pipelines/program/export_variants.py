"""Gives a dispatch's export a copy for each preferred bucket, in an executable of its own.

The export itself stays as it is, with its symbol and launch contract. Each copy takes the same arguments,
and its own launch contract says for which push constants the caller may launch it instead.
"""

from iree.compiler import ir

from hintfarm_core.hintable_inputs import Input
from hintfarm_core.hints import Hint
from hintfarm_core.ranges import Interval
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_HINT
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.hints.arguments import read_arguments
from hintfarm_pipelines.hints.constant_hints import apply_constant_hints
from hintfarm_pipelines.iree.executable import EXECUTABLE, EXECUTABLE_SOURCE, EXPORT, LOAD
from hintfarm_pipelines.iree.operations import children, descendants, index_by_name, symbol
from hintfarm_pipelines.program.preferences import Inputs, Preferences, free_symbol
from hintfarm_pipelines.program.source import Source

_FUNCTION = "func.func"
_WORD_BITS = 32


def add_export_variants(source: Source) -> None:
    """Add the copies. Their hints are applied with the caller's, when the source is split."""
    if not source.options.prefer:
        return
    with source.workspace.stage("preferences"), source.driver.context, ir.Location.unknown():
        exports = {
            symbol(export): (executable, export, function)
            for executable in children(source.module, EXECUTABLE, EXECUTABLE_SOURCE)
            for export in descendants(executable, {EXPORT})
            for function in _functions(executable, symbol(export))
        }
        functions = {name: function for name, (_, _, function) in exports.items()}
        preferences = Preferences(source, _constants(functions, source.hints))
        for name, (executable, export, function) in exports.items():
            is_specialised = "condition_fallback" in export.attributes
            promises = [each for each in source.hints if _named_by(each, {name: function})]
            count = 0
            for bucket in preferences.to_build(name, "IREE has specialised the export" * is_specialised):
                suffix = f"_preferred{count + 1}"
                while name + suffix in exports:
                    suffix += "_"
                hints = [each._replace(function=name + suffix) for each in (*promises, *bucket.hints)]
                count += 1
                _copy(executable, name, name + suffix)
                source.variant_hints += hints
                preferences.built(name, bucket).kernels.append(name + suffix)
            if count:
                source.plan.report.variants.add(function=name, kernels=[name])
        preferences.warn_of_unused()


def _constants(functions: dict[str, ir.Operation], hints: list[Hint]) -> Inputs:
    def named_by(hint: Hint) -> list[Input]:
        if found := _named_by(hint, functions):
            return found
        reads = (
            f"{name} reads {', '.join(f'const{each}' for each in sorted(_ordinals(function))) or 'none'}"
            for name, function in list(functions.items())[:5]
        )
        cause = f"the source is a dispatch, whose preferences are on its push constants; {'; '.join(reads)}"
        raise StepError(FAILURE_KIND_HINT, f"preference {hint} names nothing: {cause}")

    holder = ir.Module.create()
    hinted = [each.clone(ip=ir.InsertionPoint(holder.body)).operation for each in functions.values()]
    apply_constant_hints(hinted, hints)
    known = {symbol(each): read_arguments(each, index_by_name(each)) for each in hinted}

    def allowed(input_: Input) -> Interval:
        return known[input_.function].values((input_.argument,))

    return Inputs(named_by, allowed, lambda _: _WORD_BITS)


def _named_by(hint: Hint, functions: dict[str, ir.Operation]) -> list[Input]:
    return [
        Input(name, hint.constant)
        for name, function in functions.items()
        if hint.constant is not None
        and hint.function in (None, name)
        and hint.constant in _ordinals(function)
    ]


def _ordinals(function: ir.Operation) -> set[int]:
    return {load.attributes["ordinal"].value for load in descendants(function, {LOAD})}


def _functions(executable: ir.Operation, name: str) -> list[ir.Operation]:
    """List the functions of a name: a dump has one in each of its variants."""
    return [each for each in descendants(executable, {_FUNCTION}) if symbol(each) == name]


def _copy(executable: ir.Operation, export: str, name: str) -> None:
    """Add a copy of an executable that has only one of its exports, under another name."""
    own_name = free_symbol(executable.parent, name)
    copy = executable.clone(ip=ir.InsertionPoint(executable.block)).operation
    copy.attributes["sym_name"] = ir.StringAttr.get(own_name)
    for each in descendants(copy, {EXPORT}):
        parts = [each, *_functions(each.parent, symbol(each))]
        if symbol(each) != export:
            for part in parts:
                part.erase()
            continue
        for part in parts:
            part.attributes["sym_name"] = ir.StringAttr.get(name)
        each.attributes["ordinal"] = ir.IntegerAttr.get(ir.IndexType.get(), 0)
