"""Computes the hyperbolic functions. IREE's textbook formulas cancel near 0, and overflow too soon."""

from math import exp, log

from hintfarm_pipelines.rewrites.scalars import Float
from hintfarm_pipelines.rewrites.spirv_math.exponential import expm1, log1p, log2

# From here on, exp(-x) is too small to count beside exp(x).
_FAR = 16
# From here on, 1 is too small to count beside the square.
_LARGE = 4096


def _far_or(size: Float, near: Float) -> Float:
    """Give exp(size) / 2 where that is the result. It is finite for longer than exp(size)."""
    return (size > _FAR).select((size - 1).apply("math.exp") * (exp(1) / 2), near)


def sinh(x: Float) -> Float:
    grown = expm1(abs(x))
    return _far_or(abs(x), (grown + grown / (grown + 1)) * 0.5).with_sign_of(x)


def cosh(x: Float) -> Float:
    grown = abs(x).apply("math.exp")
    return _far_or(abs(x), (grown + x.like(1) / grown) * 0.5)


def _large_or(size: Float, small: Float) -> Float:
    return (size > _LARGE).select((log2(size) + 1) * log(2), small)


def asinh(x: Float) -> Float:
    size, square = abs(x), x * x
    return _large_or(size, log1p(size + square / ((square + 1).apply("math.sqrt") + 1))).with_sign_of(x)


def acosh(x: Float) -> Float:
    excess = x - 1
    return (x < 1).select(x.nan(), _large_or(x, log1p(excess + (excess * (x + 1)).apply("math.sqrt"))))


def atanh(x: Float) -> Float:
    size = abs(x)
    return (size > 1).select(x.nan(), (log1p(size * 2 / (x.like(1) - size)) * 0.5).with_sign_of(x))
