"""Computes the f32 operations that SPIR-V lacks, or that IREE gets wrong for some operands.

Each is built from operations that are left to IREE. None relies on the order of float additions, which a
driver may change.
"""

from collections.abc import Callable
from functools import partial

from hintfarm_pipelines.rewrites.scalars import Float
from hintfarm_pipelines.rewrites.spirv_math import exact, exponential, hyperbolic, trigonometric
from hintfarm_pipelines.rewrites.spirv_math.exponential import integer_power

__all__ = ["WORKAROUNDS", "integer_power"]

WORKAROUNDS: dict[str, Callable[..., Float]] = {
    "arith.remf": exact.remainder,
    "arith.minimumnumf": partial(exact.extreme_number, "arith.minimumf"),
    "arith.maximumnumf": partial(exact.extreme_number, "arith.maximumf"),
    "math.clampf": exact.clamp,
    "math.copysign": Float.with_sign_of,
    "math.round": exact.round_half_away,
    "math.trunc": exact.truncate,
    "math.cbrt": exponential.cbrt,
    "math.erfc": exponential.erfc,
    "math.exp2": exponential.exp2,
    "math.expm1": exponential.expm1,
    "math.log1p": exponential.log1p,
    "math.log2": exponential.log2,
    "math.log10": exponential.log10,
    "math.powf": exponential.power,
    "math.sinh": hyperbolic.sinh,
    "math.cosh": hyperbolic.cosh,
    "math.asinh": hyperbolic.asinh,
    "math.acosh": hyperbolic.acosh,
    "math.atanh": hyperbolic.atanh,
    "math.sin": trigonometric.sin,
    "math.cos": trigonometric.cos,
    "math.tan": trigonometric.tan,
    "math.asin": trigonometric.asin,
    "math.acos": trigonometric.acos,
    "math.atan": trigonometric.atan,
    "math.atan2": trigonometric.atan2,
}
