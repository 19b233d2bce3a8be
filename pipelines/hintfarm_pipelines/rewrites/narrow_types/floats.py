"""Compute each float operation in f32, and round its result to the type that it has.

An f32 has more than twice the precision of any narrow float, so rounding twice gives the correctly rounded
sum, difference, product, quotient and square root.
"""

from iree.compiler import ir

from hintfarm_pipelines.rewrites import spirv_math
from hintfarm_pipelines.rewrites.narrow_types.formats import FORMATS
from hintfarm_pipelines.rewrites.scalars import Float, emit

# The result of each is an operand, up to its sign, or a whole number that is no further from zero than the
# next one. Only a type without negative zero has anything to round.
_EXACT = (
    *(f"arith.{name}" for name in ("negf", "remf", "minimumf", "maximumf", "minnumf", "maxnumf")),
    *("arith.minimumnumf", "arith.maximumnumf"),
    *(
        f"math.{name}"
        for name in ("absf", "copysign", "ceil", "floor", "trunc", "round", "roundeven", "clampf")
    ),
)
_INEXACT = (
    *(f"arith.{name}" for name in ("addf", "subf", "mulf", "divf")),
    *(f"math.{name}" for name in ("fma", "sqrt", "rsqrt", "cbrt", "powf", "erf", "erfc", "atan2")),
    *(f"math.{name}" for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")),
    *(f"math.{arc}{name}{h}" for arc in ("", "a") for name in ("sin", "cos", "tan") for h in ("", "h")),
)
OPERATIONS = (*_EXACT, *_INEXACT)


def compute(name: str, type_: ir.Type, first: Float, *others: Float) -> Float:
    """Give the result of one of `OPERATIONS`."""
    workaround = spirv_math.WORKAROUNDS.get(name)
    result = workaround(first, *others) if workaround else first.apply(name, *others)
    return result if name in _EXACT and type_.width >= 16 else rounded(result, type_)


def rounded(number: Float, type_: ir.Type) -> Float:
    """Round to a type, in its carrier. Vulkan lets a device's own conversion to f16 round towards zero."""
    carrier = carrier_of(type_)
    if number.value.type != carrier:
        number = Float(emit("arith.extf" if carrier.width > 32 else "arith.truncf", carrier, number.value))
    return FORMATS[str(type_)].rounded(number) if type_.width < 32 else Float(number.value)


def carrier_of(type_: ir.Type) -> ir.Type:
    return type_ if type_.width > 32 else ir.F32Type.get()
