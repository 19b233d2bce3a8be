"""Decides what a program's variants share: every weight, but no kernel that IREE has merged for them.

Both rewrites work at the end of the flow phase, and neither changes what the program computes.
"""

from iree.compiler import ir

from hintfarm_pipelines.iree.operations import children, descendants, symbol
from hintfarm_pipelines.program import naming
from hintfarm_pipelines.program.source import FUNCTIONS, Source

_DISPATCH, _EXPORT = "flow.dispatch", "flow.executable.export"
_LOAD, _STORE = "util.global.load", "util.global.store"


def settle_variants(source: Source) -> None:
    """Rewrite a program that is at the end of the flow phase, if it has variants."""
    plan = source.plan
    if not plan.variant_functions:
        return
    variants = zip(plan.variant_functions, plan.report.variants, strict=True)
    preferred = {name for name, variant in variants if variant.shapes}
    with ir.Location.unknown():
        _merge_initializers(source.module)
        for function in list(children(source.module, *FUNCTIONS)):
            if symbol(function) in preferred:
                _own_executables(function)


def _own_executables(function: ir.Operation) -> None:
    """Give a function its own copy of each executable that IREE made for another.

    IREE merges executables before it states their ranges, so the one that is left would get the union of the
    variants' ranges. Copies that are still equal with their ranges are merged when the program is split.
    """
    symbols, prefix = ir.SymbolTable(function.parent), f"{symbol(function)}$"
    for call in descendants(function, {_DISPATCH}):
        name, *_, export = call.attributes["entry_points"][0].value
        executable = symbols[name].operation
        is_generated = (
            executable.name == "flow.executable" and export.startswith(name) and naming.summary(export)
        )
        if not is_generated or name.startswith(f"{symbol(function)}_dispatch_"):
            continue
        if prefix + name not in symbols:
            copy = executable.clone(ip=ir.InsertionPoint(function)).operation
            for each in (copy, *descendants(copy, {_EXPORT, "func.func"})):
                each.attributes["sym_name"] = ir.StringAttr.get(prefix + symbol(each))
                if each.name == _EXPORT:
                    target = each.attributes["function_ref"].value
                    each.attributes["function_ref"] = ir.FlatSymbolRefAttr.get(prefix + target)
            symbols.insert(copy)
        call.attributes["entry_points"] = ir.ArrayAttr.get(
            [ir.SymbolRefAttr.get([prefix + name, prefix + export])]
        )


def _merge_initializers(module: ir.Operation) -> None:
    """Keep one of the initializers that compute the same constant, such as a transposed parameter.

    IREE hoists such a value out of each variant, and would hold every copy in device memory.
    """
    constants = {
        symbol(each): each for each in children(module, "util.global") if "is_mutable" not in each.attributes
    }
    loads = descendants(module, {_LOAD})
    kept: dict[tuple[object, ...], str] = {}
    for initializer in list(children(module, "util.initializer")):
        stores = descendants(initializer, {_STORE})
        name = stores[0].attributes["global"].value if len(stores) == 1 else ""
        if not name.startswith("__hoisted") or name not in constants:
            continue
        first = kept.setdefault(_computation(initializer), name)
        if first != name:
            for load in loads:
                if load.attributes["global"].value == name:
                    load.attributes["global"] = ir.FlatSymbolRefAttr.get(first)
            loads = [each for each in loads if each not in descendants(initializer, {_LOAD})]
            initializer.erase()
            constants.pop(name).erase()


def _computation(initializer: ir.Operation) -> tuple[object, ...]:
    """Describe an initializer's operations and how they are connected, without the global that it sets."""
    numbers: dict[ir.Value, object] = {}
    parts: list[object] = []
    for operation in descendants(initializer):
        attributes = () if operation.name == _STORE else operation.attributes
        parts += [operation.name, *((name, operation.attributes[name]) for name in attributes)]
        # A block's argument is equal only to itself.
        parts += [numbers.get(each, each) for each in operation.operands]
        parts += [each.type for each in operation.results]
        numbers |= {result: (len(parts), place) for place, result in enumerate(operation.results)}
    return tuple(parts)
