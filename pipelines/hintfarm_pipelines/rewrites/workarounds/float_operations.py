"""Spells out the float operations that IREE lowers wrongly, or cannot lower.

On ROCDL it turns a maximum or minimum that must give NaN into one that drops it, and computes `sincos` with
the hardware's rough instructions. LLVM compares where it should truncate to an i1, and lets a float that does
not fit a narrow integer spoil the elements beside it. Neither backend has every test of a float's class.
ONNX's and PyTorch's casts to uint8 arrive as `fptosi`, so that has to wrap where MLIR leaves it undefined.

Invariant: each operation keeps the meaning that MLIR gives it.
"""

import math
from collections.abc import Callable

from iree.compiler import ir
from iree.compiler.dialects import arith

from hintfarm_pipelines.iree.attributes import ignores_nans, reduction_kind, set_reduction_kind
from hintfarm_pipelines.iree.operations import constant_like, descendants, element_of, emit

_P = arith.CmpFPredicate
_LEAST_NORMAL = {"f16": 2.0**-14, "bf16": 2.0**-126, "f32": 2.0**-126, "f64": 2.0**-1022}
# Returns the value that replaces the operation's result, or None to leave it.
_Rule = Callable[[ir.Operation], ir.Value | None]


def spell_out(function: ir.Operation, is_rocdl: bool) -> None:
    rules = _EVERYWHERE | _ON_ROCDL if is_rocdl else _EVERYWHERE
    if is_rocdl:
        _split_sincos(function)
    # A rule may add an operation that a later one rewrites.
    for name, rule in rules.items():
        for operation in descendants(function, {name}):
            if str(element_of(operation.operands[0])) in _LEAST_NORMAL:
                with ir.InsertionPoint(operation), operation.location:
                    if (value := rule(operation)) is not None:
                        operation.result.replace_all_uses_with(value)
                        operation.erase()


def _size_is(predicate: arith.CmpFPredicate, x: ir.Value, bound: float) -> ir.Value:
    return arith.cmpf(predicate, emit("math.absf", x.type, [x]), constant_like(x, bound))


def _is_tiny(x: ir.Value) -> ir.Value:
    return _size_is(_P.OLT, x, _LEAST_NORMAL[str(element_of(x))])


def _is_nan(x: ir.Value) -> ir.Value:
    return arith.cmpf(_P.UNO, x, x)


def _is_normal(operation: ir.Operation) -> ir.Value:
    (x,) = operation.operands
    return arith.xori(_size_is(_P.OLT, x, math.inf), _is_tiny(x))


def _flush(operation: ir.Operation) -> ir.Value:
    (x,) = operation.operands
    return arith.select(_is_tiny(x), arith.mulf(x, constant_like(x, 0.0)), x)


def _extreme(operation: ir.Operation) -> ir.Value | None:
    if ignores_nans(operation):
        return None
    left, right = operation.operands
    number = emit(operation.name.replace("imumf", "numf"), left.type, [left, right])
    return arith.select(arith.cmpf(_P.UNO, left, right), constant_like(left, math.nan), number)


def _reduced_extreme(operation: ir.Operation) -> ir.Value | None:
    """Reduce twice: once for the numbers, and once to add up the NaNs."""
    kind = reduction_kind(operation)
    if kind not in ("maximumf", "minimumf") or ignores_nans(operation):
        return None
    only_nans = [arith.select(_is_nan(each), each, constant_like(each, 0.0)) for each in operation.operands]
    numbers, nans = operation.clone().operation, operation.clone().operation
    set_reduction_kind(numbers, kind.replace("imumf", "numf"))
    set_reduction_kind(nans, "add")
    for place, value in enumerate(only_nans):
        nans.operands[place] = value
    return arith.select(_is_nan(nans.result), nans.result, numbers.result)


def _to_narrow_integer(operation: ir.Operation) -> ir.Value | None:
    (x,), result, width = operation.operands, operation.result.type, element_of(operation.result).width
    if width == 1:
        return _size_is(_P.OGE, x, 1.0)
    word = ir.IntegerType.get_signless(32)
    words = ir.VectorType.get(result.shape, word) if isinstance(result, ir.VectorType) else word
    return arith.trunci(result, arith.fptosi(words, x)) if width < 32 else None


def _split_sincos(function: ir.Operation) -> None:
    for operation in descendants(function, {"math.sincos"}):
        with ir.InsertionPoint(operation), operation.location:
            for result, name in zip(operation.results, ("math.sin", "math.cos"), strict=True):
                result.replace_all_uses_with(emit(name, result.type, list(operation.operands)))
            operation.erase()


_EVERYWHERE: dict[str, _Rule] = {
    "math.isnormal": _is_normal,
    "arith.flush_denormals": _flush,
    **dict.fromkeys(("arith.fptosi", "arith.fptoui"), _to_narrow_integer),
}
_ON_ROCDL: dict[str, _Rule] = {
    "math.isnan": lambda each: _is_nan(each.operands[0]),
    "math.isinf": lambda each: _size_is(_P.OEQ, each.operands[0], math.inf),
    "math.isfinite": lambda each: _size_is(_P.OLT, each.operands[0], math.inf),
    "math.clampf": lambda each: arith.maximumf(
        arith.minimumf(each.operands[0], each.operands[2]), each.operands[1]
    ),
    **dict.fromkeys(("arith.maximumf", "arith.minimumf"), _extreme),
    **dict.fromkeys(("vector.reduction", "vector.multi_reduction", "gpu.subgroup_reduce"), _reduced_extreme),
}
