"""Rewrite the operations that compute each element of a result from the same element of each operand."""

from collections.abc import Callable, Sequence
from math import prod

from iree.compiler import ir
from iree.compiler.dialects import arith

from hintfarm_pipelines.rewrites import spirv_math
from hintfarm_pipelines.rewrites.narrow_types import floats, integers
from hintfarm_pipelines.rewrites.narrow_types.casts import CASTS
from hintfarm_pipelines.rewrites.narrow_types.formats import FORMATS
from hintfarm_pipelines.rewrites.narrow_types.support import TypeSupport, UnsupportedError
from hintfarm_pipelines.rewrites.narrow_types.values import Element, Values, element_type, shape_of
from hintfarm_pipelines.rewrites.scalars import INFINITY, MAGNITUDE, Flag, Float, Word

_CLASSES: dict[str, Callable[[Word], Flag]] = {
    "math.isnan": lambda size: size > INFINITY,
    "math.isinf": lambda size: size.equals(INFINITY),
    "math.isfinite": lambda size: size < INFINITY,
}
# These give an i1, whatever type they compute on.
PREDICATES = ("arith.cmpi", "arith.cmpf", *_CLASSES)
OPERATIONS = (
    *integers.OPERATIONS,
    *floats.OPERATIONS,
    *CASTS,
    *PREDICATES,
    *(
        "arith.select",
        "arith.scaling_extf",
        "arith.scaling_truncf",
        "math.fpowi",
        "math.sincos",
        "vector.fma",
    ),
)


def rewrite(operation: ir.Operation, values: Values) -> None:
    attributes = operation.attributes
    if (
        "roundingmode" in attributes
        and attributes["roundingmode"].value != arith.RoundingMode.to_nearest_even
    ):
        raise UnsupportedError("it can round only to the nearest")
    count = prod(shape_of(operation.results[0].type))
    # The condition of a select can be one for a whole vector.
    operands = [each * (count // len(each)) for each in map(values.read, operation.operands)]
    rows = [_compute(operation, values.support, row) for row in zip(*operands, strict=True)]
    for result, elements in zip(operation.results, zip(*rows, strict=True), strict=True):
        values.write(result, elements)


def _compute(operation: ir.Operation, support: TypeSupport, row: Sequence[Element]) -> Sequence[Element]:
    name, type_ = operation.name, element_type(operation.operands[0].type)
    if name in CASTS:
        return [CASTS[name](row[0], type_, element_type(operation.result.type), support)]
    if name == "arith.select":
        return [(row[0] > 0).select(row[1], row[2])]
    if name == "arith.cmpi":
        return [integers.compare(operation.attributes["predicate"], type_.width, *row).word()]
    if name == "arith.cmpf":
        return [row[0].compare(operation.attributes["predicate"], row[1]).word()]
    if name in _CLASSES:
        return [_CLASSES[name](row[0].as_word() & MAGNITUDE).word()]
    if name.startswith("arith.scaling"):
        # The scale counts only with its exponent.
        scale = FORMATS["f8E8M0FNU"].rounded(row[1])
        scaled = row[0] * scale if name.endswith("extf") else row[0] / scale
        return [floats.rounded(scaled, element_type(operation.result.type))]
    if name == "math.sincos":
        return [floats.compute(each, type_, *row) for each in ("math.sin", "math.cos")]
    if name == "math.fpowi":
        exponent = integers.sign_extended(row[1], element_type(operation.operands[1].type).width)
        return [floats.rounded(spirv_math.integer_power(row[0], exponent), type_)]
    return compute("math.fma" if name == "vector.fma" else name, type_, *row)


def compute(name: str, type_: ir.Type, *operands: Element) -> Sequence[Element]:
    """Give the results of an integer or float operation whose operands have one type."""
    if isinstance(operands[0], Float):
        return [floats.compute(name, type_, *operands)]
    return integers.compute(name, type_.width, *operands)
