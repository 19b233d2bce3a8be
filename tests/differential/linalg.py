"""Nodes for loop nests: elementwise operations, reductions, contractions, convolutions and attention."""

import math
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.differential.bounds import (
    F32,
    I1,
    I32,
    Bounds,
    exact,
    is_whole,
    rounded,
    summed,
    unsigned,
    wrap,
)
from tests.differential.graph import (
    Frame,
    Node,
    Scope,
    aligned,
    apply,
    constant,
    convert,
    element,
    position,
)


def tensor(kind, axes, write, compute):
    return Node(kind, write, compute, tuple(axes), is_outer=True)


def empty(axes, kind):
    def write(scope):
        sizes = ", ".join(scope(each.size) for each in axes if each.static is None)
        return scope.assign(f"tensor.empty({sizes}) : {result.type}")

    return (result := tensor(kind, axes, write, None))


def filled(axes, value, kind):
    scalar = constant(value, kind)

    def write(scope):
        blank = empty(axes, kind)
        return scope.assign(
            f"linalg.fill ins({scope.typed(scalar)}) outs({scope.typed(blank)}) -> {blank.type}"
        )

    return tensor(kind, axes, write, lambda frame: _spread(frame(scalar), frame.shape(axes)))


def _spread(bounds, shape):
    return bounds.map(lambda array: np.broadcast_to(array, shape))


def _evaluate(frame, loops, scalars):
    inner = Frame({}, frame, loops)
    return [_spread(inner(each), frame.shape(loops)) for each in scalars]


def _maps(loops, operands):
    def names(axes):
        return ", ".join(f"d{loops.index(each)}" for each in axes)

    return ", ".join(f"affine_map<({names(loops)}) -> ({names(each)})>" for each in operands)


def _write_generic(scope, loops, starts, olds, news):
    """Write a `linalg.generic` whose body turns the elements `olds` of the tensors `starts` into `news`."""
    body = Scope(scope, loops)
    body.names = {each: scope.fresh() for each in olds}
    text = body.text(f"linalg.yield {body.typed(*news)}")
    arguments = [f"{name}: {each.kind}" for each, name in body.inputs.items()]
    arguments += [f"{body(each)}: {each.kind}" for each in olds]
    kinds = ", ".join('"parallel"' if each in starts[0].axes else '"reduction"' for each in loops)
    maps = _maps(loops, [each.axes for each in (*body.inputs, *starts)])
    inputs = f"ins({scope.typed(*body.inputs)}) " if body.inputs else ""
    return scope.assign(
        f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}\n"
        f"    {inputs}outs({scope.typed(*starts)}) {{\n^bb0({', '.join(arguments)}):\n{text}"
        f"}} -> ({', '.join(each.type for each in starts)})",
        len(starts),
    )


def _results(starts, write, compute):
    whole = Node(None, write, compute, is_outer=True)

    def pick(place):
        suffix = f"#{place}" if len(starts) > 1 else ""
        start = starts[place]
        return tensor(start.kind, start.axes, lambda s: s(whole) + suffix, lambda frame: frame(whole)[place])

    return [pick(place) for place in range(len(starts))]


def _carried(kind):
    return Node(kind, None, None)


def maps(axes, scalars):
    """Make a tensor of each scalar, in one loop nest."""
    axes, starts = tuple(axes), [empty(axes, each.kind) for each in scalars]
    olds = [_carried(each.kind) for each in scalars]
    write = partial(_write_generic, loops=axes, starts=starts, olds=olds, news=scalars)
    return _results(starts, write, lambda frame: _evaluate(frame, axes, scalars))


def mapped(axes, scalar):
    return maps(axes, [scalar])[0]


# For each combiner: NumPy's, and its identity as a function of the width.
COMBINERS = {
    "addf": (np.add, lambda _: 0),
    "maximumf": (np.maximum, lambda _: -math.inf),
    "minimumf": (np.minimum, lambda _: math.inf),
    "maxnumf": (np.fmax, lambda _: -math.inf),
    "minnumf": (np.fmin, lambda _: math.inf),
    "addi": (np.add, lambda _: 0),
    "muli": (np.multiply, lambda _: 1),
    "andi": (np.bitwise_and, lambda _: -1),
    "ori": (np.bitwise_or, lambda _: 0),
    "xori": (np.bitwise_xor, lambda _: 0),
    "maxsi": (np.maximum, lambda bits: 1 << bits - 1),
    "minsi": (np.minimum, lambda bits: (1 << bits - 1) - 1),
    "maxui": (np.maximum, lambda _: 0),
    "minui": (np.minimum, lambda _: -1),
}


def reduced(loops, kept, scalar, combiner, start=None):
    """Reduce a scalar over the loops that are not kept, into `start` or else into the combiner's identity."""
    kind, loops, (function, identity) = scalar.kind, tuple(loops), COMBINERS[combiner]
    start = start or filled(kept, identity(kind.bits), kind)
    old = _carried(kind)
    new = apply(combiner, scalar, old)

    def compute(frame):
        shape, others = frame.shape(kept), [each for each in loops if each not in kept]
        count = math.prod(frame.shape(others))

        def rows(array, first):
            flat = aligned(array, loops, (*kept, *others)).reshape((*shape, count))
            return np.concatenate([first[..., None], flat], axis=-1)

        terms = Bounds(*map(rows, _evaluate(frame, loops, [scalar])[0], frame(start)))
        if not kind.is_float:
            values = unsigned(terms.low, kind) if combiner.endswith("ui") else terms.low
            return exact(wrap(function.reduce(values, axis=-1), kind)).where(terms.is_exact.all(axis=-1))
        total = terms.map(partial(function.reduce, axis=-1))
        if combiner == "addf":
            total = summed(total, terms.magnitude.sum(axis=-1), count, is_whole(terms), kind)
        return total.where(~terms.is_unknown.any(axis=-1))

    write = partial(_write_generic, loops=loops, starts=[start], olds=[old], news=[new])
    return tensor(kind, kept, write, compute)


def place_of_maximum(source):
    """Give the first greatest element along the last axis, and its place."""
    *kept, last = source.axes
    best, place, value = _carried(source.kind), _carried(I32), element(source)
    better = apply("cmpf ogt", value, best)
    news = [apply("maximumf", value, best), apply("select", better, convert(position(last), I32), place)]
    starts = [filled(kept, -math.inf, source.kind), filled(kept, 0, I32)]

    def compute(frame):
        values = frame(source).low
        values = np.concatenate([values, np.full((*values.shape[:-1], 1), -math.inf)], axis=-1)
        return exact(values.max(axis=-1)), exact(values.argmax(axis=-1))

    write = partial(_write_generic, loops=source.axes, starts=starts, olds=[best, place], news=news)
    return _results(starts, write, compute)


def _products(multiply, count, a, b, start, kind):
    """Bound `start + multiply(a, b)`, in which each element is a sum of `count` products."""
    if not kind.is_float:
        known = start.is_exact & a.is_exact.all() & b.is_exact.all()
        return exact(wrap(start.low + multiply(a.low, b.low), kind)).where(known)
    middle = multiply((a.low + a.high) / 2, (b.low + b.high) / 2)
    radius = multiply((a.high - a.low) / 2, b.magnitude) + multiply(a.magnitude, (b.high - b.low) / 2)
    total = Bounds(start.low + middle - radius, start.high + middle + radius)
    magnitudes = start.magnitude + multiply(a.magnitude, b.magnitude)
    return summed(total, magnitudes, count + 1, all(map(is_whole, (a, b, start))), kind)


def contraction(loops, a, b, start, signed=True, name=None):
    """Add the products of two tensors' elements to `start`, as a named operation or as a `linalg.generic`."""
    kind, loops, old = start.kind, tuple(loops), _carried(start.kind)
    left, right = (convert(element(each), kind, signed) for each in (a, b))
    letter = "f" if kind.is_float else "i"
    new = apply(f"add{letter}", old, apply(f"mul{letter}", left, right))

    def write(scope):
        if not name:
            return _write_generic(scope, loops, [start], [old], [new])
        return _write_named(scope, name, (a, b), start)

    def compute(frame):
        first, second, last = ([loops.index(axis) for axis in each.axes] for each in (a, b, start))
        count = math.prod(frame.shape([each for each in loops if each not in start.axes]))
        factors = _evaluate(frame, a.axes, [left]) + _evaluate(frame, b.axes, [right])

        def multiply(x, y):
            return np.einsum(x, first, y, second, last, optimize=kind.is_float)

        return _products(multiply, count, *factors, frame(start), kind)

    return tensor(kind, start.axes, write, compute)


def _write_named(scope, name, inputs, start):
    return scope.assign(f"{name} ins({scope.typed(*inputs)}) outs({scope.typed(start)}) -> {start.type}")


# Each operation's input and sum, as `einsum` writes them. A window's dimensions p and q come last.
CONVOLUTIONS = {
    "conv_2d_nchw_fchw": ("nchw", "fcpq", "nfhw"),
    "conv_2d_nhwc_hwcf": ("nhwc", "pqcf", "nhwf"),
    "conv_2d_nhwc_fhwc": ("nhwc", "fpqc", "nhwf"),
    "depthwise_conv_2d_nhwc_hwc": ("nhwc", "pqc", "nhwc"),
    "depthwise_conv_2d_nchw_chw": ("nchw", "cpq", "nchw"),
}


def convolution(name, image, weights, start, stride, dilation):
    source, window, result = CONVOLUTIONS[name]
    spatial = source.index("h"), source.index("w")
    steps = f"{{strides = dense<{stride}> : vector<2xi64>, dilations = dense<{dilation}> : vector<2xi64>}}"

    def compute(frame):
        sizes = dict(zip(window, frame.shape(weights.axes), strict=True))
        reach = [(sizes[each] - 1) * dilation + 1 for each in "pq"]
        cuts = [slice(None, None, stride if each in "hw" else 1) for each in source]

        def multiply(x, y):
            windows = sliding_window_view(x, reach, spatial)[*cuts, ::dilation, ::dilation]
            return np.einsum(f"{source}pq,{window}->{result}", windows, y, optimize=start.kind.is_float)

        count = math.prod(size for letter, size in sizes.items() if letter not in result)
        return _products(multiply, count, frame(image), frame(weights), frame(start), start.kind)

    write = partial(_write_named, name=f"linalg.{name} {steps}", inputs=(image, weights), start=start)
    return tensor(start.kind, start.axes, write, compute)


def softmax(source, axis, named):
    axes, value = source.axes, element(source)
    kept = [each for each in axes if each is not axis]
    peak = reduced(axes, kept, value, "maximumf")
    powers = mapped(axes, apply("exp", apply("subf", value, element(peak))))
    total = reduced(axes, kept, element(powers), "addf")
    result = mapped(axes, apply("divf", element(powers), element(total)))
    if named:
        name = f"linalg.softmax dimension({axes.index(axis)})"
        result.write = partial(_write_named, name=name, inputs=[source], start=empty(axes, source.kind))
    return result


def attention(query, key, value, scale, mask=None):
    """The last two axes are (rows, depth), (keys, depth) and (keys, width). A mask is added, or is an i1."""
    kind, (*batch, rows, depth), (keys, width) = query.kind, query.axes, value.axes[-2:]
    axes, loops = (*batch, rows, width), (*batch, rows, depth, keys, width)
    factor, masks = constant(scale, kind), [mask] if mask else []

    def write(scope):
        blank = empty(axes, kind)
        layouts = _maps(loops, [each.axes or () for each in (query, key, value, factor, *masks, blank)])
        return scope.assign(
            f"iree_linalg_ext.attention <indexing_maps = [{layouts}]>\n"
            f"    ins({scope.typed(query, key, value, factor, *masks)}) outs({scope.typed(blank)}) {{\n"
            f"^bb0(%score: f32):\n  iree_linalg_ext.yield %score : f32\n}} -> {blank.type}"
        )

    def compute(frame):
        def read(node, *last):
            return aligned(frame(node).low, node.axes, (*batch, *last))

        q, k, v = (
            read(query, rows, depth) * frame(factor).low,
            read(key, depth, keys),
            read(value, keys, width),
        )
        bias = read(mask, rows, keys) if mask else np.zeros(())
        bias = np.where(bias, 0, -np.inf) if mask and mask.kind == I1 else bias
        scores = q @ k + bias
        powers = np.exp(scores - scores.max(axis=-1, keepdims=True, initial=-np.inf))
        weights = powers / powers.sum(axis=-1, keepdims=True)
        # The scaled query, the mask and the weights may each be rounded to the operands' type.
        sizes = abs(q) @ abs(k) + np.where(np.isfinite(bias), abs(bias), 0)
        slip = sizes.max(axis=-1, keepdims=True, initial=0) * (2 * kind.ulp + (q.shape[-1] + 8) * F32.ulp)
        error = (np.expm1(2 * slip) + kind.ulp + (2 * k.shape[-1] + 16) * F32.ulp) * (weights @ abs(v))
        error += float(kind.limits.smallest_subnormal) * (1 + abs(v).sum(axis=-2, keepdims=True))
        result = weights @ v
        return rounded(exact(result).widened(error), kind).where(np.isfinite(result) & (k.shape[-1] > 0))

    return tensor(kind, axes, write, compute)
