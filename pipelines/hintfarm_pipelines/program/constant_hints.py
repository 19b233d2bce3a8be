"""Hints on a dispatch's push constants."""

from collections import defaultdict
from functools import reduce

from iree.compiler import ir

from hintfarm._rules.hints import Hint
from hintfarm.v1.compile_pb2 import FAILURE_KIND_HINT
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.kernel.build import symbol
from hintfarm_pipelines.program.assumptions import Bounds, assume, assumption_of, assumptions_in
from hintfarm_pipelines.program.operations import after, descendants, literal, made_by, users

_LOAD = "hal.interface.constant.load"
_WORD_BITS = 32


def constants_of(value: ir.Value) -> tuple[int, ...]:
    """The push constants that hold a value, low word first. None do for a value that is computed."""
    if load := made_by(value, _LOAD):
        return (load.attributes["ordinal"].value,)
    if assumption := assumption_of(value):
        return constants_of(assumption.operand)
    if cast := made_by(value, "arith.index_castui", "arith.extui"):
        return constants_of(cast.operands[0])
    if pair := made_by(value, "arith.ori"):
        for low, high in (pair.operands, reversed(list(pair.operands))):
            shift = made_by(high, "arith.shli")
            if shift and literal(shift.operands[1]) == _WORD_BITS:
                words = constants_of(low), constants_of(shift.operands[0])
                return words[0] + words[1] if all(len(word) == 1 for word in words) else ()
    return ()


def apply_constant_hints(functions: list[ir.Operation], hints: list[Hint]) -> dict[str, set[int]]:
    """Add a caller's hints to exported functions, and say which constants of each got one."""
    promises: dict[str, dict[int, list[Hint]]] = defaultdict(lambda: defaultdict(list))
    loads = {symbol(function): _loads(function) for function in functions} if hints else {}
    for hint in hints:
        names = [name for name in loads if hint.function in (None, name) and hint.constant in loads[name]]
        if hint.constant is None or not names:
            raise StepError(FAILURE_KIND_HINT, f"hint {hint} names nothing: {_choices(loads)}")
        for name in names:
            promises[name][hint.constant].append(hint)
    for function in functions:
        if mine := promises.get(symbol(function)):
            _apply(function, loads[symbol(function)], mine)
    return {name: set(mine) for name, mine in promises.items()}


def _apply(
    function: ir.Operation, loads: dict[int, list[ir.Operation]], promises: dict[int, list[Hint]]
) -> None:
    own = assumptions_in(function)
    bounds = {ordinal: reduce(Bounds.intersect, map(Bounds.of, hints)) for ordinal, hints in promises.items()}
    for ordinal, hints in promises.items():
        text = " and ".join(map(str, hints))
        if cause := bounds[ordinal].why_wrong(ir.IntegerType.get_signless(_WORD_BITS)):
            raise StepError(FAILURE_KIND_HINT, f"hint {text} on a 32-bit push constant: {cause}")
        stated = False
        for assumption in own:
            low, *high = constants_of(assumption.operand) or (None,)
            # A 64-bit value is its low word once its high word is promised to be zero.
            if low == ordinal and all(bounds.get(word, Bounds()).maximum == 0 for word in high):
                assumption.narrow(bounds[ordinal], text)
                stated |= not high and assumption.operation.parent == function
        if not stated:
            for load in loads[ordinal]:
                _assume_after(load, bounds[ordinal])


def _assume_after(load: ir.Operation, bounds: Bounds) -> None:
    # IREE does not follow a divisor through a cast, and puts its own hints behind the cast too.
    only, *others = users(load.result) or [load]
    last = only if only.name == "arith.index_castui" and not others else load
    with after(last):
        assumed = assume(last.result, bounds)
    last.result.replace_all_uses_except(assumed, assumed.owner.operation)


def _loads(function: ir.Operation) -> dict[int, list[ir.Operation]]:
    loads = defaultdict(list)
    for load in descendants(function, {_LOAD}):
        loads[load.attributes["ordinal"].value].append(load)
    return dict(loads)


def _choices(loads: dict[str, dict[int, list[ir.Operation]]]) -> str:
    reads = (
        f"{name} reads {', '.join(f'const{ordinal}' for ordinal in sorted(ordinals)) or 'none'}"
        for name, ordinals in list(loads.items())[:5]
    )
    return f"the source is a dispatch, whose hints are on its push constants; {'; '.join(reads)}"
