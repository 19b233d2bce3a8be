"""Applies a caller's hints to a dispatch's push constants."""

from collections import defaultdict
from functools import reduce

from iree.compiler import ir

from hintfarm_core.hints import Hint
from hintfarm_core.ranges import Interval
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_HINT
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.hints.arguments import Constants, argument_of, is_unconditional
from hintfarm_pipelines.hints.assumptions import assume_everywhere, assumptions_in
from hintfarm_pipelines.iree.executable import LOAD
from hintfarm_pipelines.iree.operations import descendants, is_index, symbol, users

_WORD_BITS = 32


def apply_constant_hints(functions: list[ir.Operation], hints: list[Hint]) -> dict[str, set[Constants]]:
    """Add a caller's hints to exported functions, and say which of each one's own hints they narrowed."""
    promises: dict[str, dict[int, list[Hint]]] = defaultdict(lambda: defaultdict(list))
    loads = {symbol(function): _loads(function) for function in functions} if hints else {}
    for hint in hints:
        names = [name for name in loads if hint.function in (None, name) and hint.constant in loads[name]]
        if hint.constant is None or not names:
            raise StepError(FAILURE_KIND_HINT, f"hint {hint} names nothing: {_choices(loads)}")
        for name in names:
            promises[name][hint.constant].append(hint)
    return {
        name: _apply(function, loads[name], promises[name])
        for function in functions
        if (name := symbol(function)) in promises
    }


def _apply(
    function: ir.Operation, loads: dict[int, list[ir.Operation]], promises: dict[int, list[Hint]]
) -> set[Constants]:
    narrowed = set()
    own = assumptions_in(function)
    bounds = {
        ordinal: reduce(Interval.intersect, (each.values for each in hints))
        for ordinal, hints in promises.items()
    }
    for ordinal, hints in promises.items():
        text = " and ".join(map(str, hints))
        if cause := bounds[ordinal].why_invalid(_WORD_BITS):
            raise StepError(FAILURE_KIND_HINT, f"hint {text} on a push constant: {cause}")
        stated = False
        for assumption in own:
            argument = argument_of(assumption.operand)
            if argument is None or (argument.sign_extended and bounds[ordinal].max >= 2**31):
                continue
            low, *high = argument.constants
            # A 64-bit value is its low word once its high word is promised to be zero.
            if low == ordinal and all(bounds.get(word, Interval()).max == 0 for word in high):
                assumption.narrow(bounds[ordinal], text)
                narrowed.add(argument.constants)
                stated |= not high and is_unconditional(assumption.operation, function)
        if not stated:
            for load in loads[ordinal]:
                _assume_after(load, bounds[ordinal])
    return narrowed


def _assume_after(load: ir.Operation, bounds: Interval) -> None:
    # IREE does not follow a divisor through a cast, and puts its own hints behind the cast too.
    only, *others = users(load.result) or [load]
    widens = only.name == "arith.index_castui" and is_index(only.result)
    last = only if widens and not others else load
    assume_everywhere(last.result, bounds, from_caller=True)


def _loads(function: ir.Operation) -> dict[int, list[ir.Operation]]:
    loads = defaultdict(list)
    for load in descendants(function, {LOAD}):
        loads[load.attributes["ordinal"].value].append(load)
    return dict(loads)


def _choices(loads: dict[str, dict[int, list[ir.Operation]]]) -> str:
    reads = (
        f"{name} reads {', '.join(f'const{ordinal}' for ordinal in sorted(ordinals)) or 'none'}"
        for name, ordinals in list(loads.items())[:5]
    )
    return f"the source is a dispatch, whose hints are on its push constants; {'; '.join(reads)}"
