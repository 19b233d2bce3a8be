"""Reads from a split program's host code where each kernel is dispatched, and by which variants."""

import hashlib
from collections import Counter
from collections.abc import Iterator

from iree.compiler import ir

from hintfarm_pipelines.iree.operations import children, descendants, symbol
from hintfarm_pipelines.program.source import FUNCTIONS, Source

_CALL, _DISPATCH = "util.call", "stream.cmd.dispatch"
# IREE's names for the dispatches that sum nothing up.
_MAPS = ("elementwise", "transpose", "slow_memcpy", "broadcast")
_SITE_DIGITS = 12


def note_call_sites(source: Source) -> None:
    """Fill in each export's sites and each variant's exports. This must follow the split."""
    if not source.is_program:
        return
    plan = source.plan
    exports = {export.name: export for kernel in plan.kernels for export in kernel.exports}
    for function in children(source.module, *FUNCTIONS, "util.initializer"):
        for name, site in _sites(function):
            if name in exports and site not in exports[name].sites:
                exports[name].sites.append(site)
    functions = {symbol(each): each for each in children(source.module, *FUNCTIONS)}
    for variant, name in zip(plan.report.variants, plan.variant_functions, strict=True):
        variant.kernels.extend(dict.fromkeys(_dispatched(name, functions, set())))


def _sites(function: ir.Operation) -> Iterator[tuple[str, str]]:
    """Yield each dispatch's export, and a hash of where its main operation stands in the source.

    One operation of the source can give several dispatches, as a layer norm does. Their kind and their order
    tell those apart.
    """
    seen: Counter[tuple[str, bool]] = Counter()
    for call in descendants(function, {_DISPATCH}):
        if not isinstance(call.location, ir.UnknownLoc):
            place = str(call.location), _export(call).startswith(_MAPS)
            seen[place] += 1
            yield (
                _export(call),
                hashlib.sha256(repr((place, seen[place])).encode()).hexdigest()[:_SITE_DIGITS],
            )


def _dispatched(name: str, functions: dict[str, ir.Operation], seen: set[str]) -> Iterator[str]:
    if name in functions and name not in seen:
        seen.add(name)
        for call in descendants(functions[name], {_CALL, _DISPATCH}):
            if call.name == _CALL:
                yield from _dispatched(call.attributes["callee"].value, functions, seen)
            else:
                yield _export(call)


def _export(dispatch: ir.Operation) -> str:
    return str(dispatch.attributes["entry_points"][0].value[-1])
