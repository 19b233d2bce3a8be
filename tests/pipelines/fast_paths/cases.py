"""Functions with dynamic sizes, each with NumPy's version of it and the sizes to call it at.

A shape is a string of letters, one for each dimension. A letter is dynamic unless `static` gives its size.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np

DTYPES = {
    "f32": np.float32,
    "bf16": ml_dtypes.bfloat16,
    "f16": np.float16,
    "i32": np.int32,
    "i8": np.int8,
    "i1": np.bool_,
}
MULTIPLY_ADD = "%p = arith.mulf %a, %b : f32\n%new = arith.addf %old, %p : f32"


class Tensor(NamedTuple):
    name: str
    letters: str
    element: str
    type: str


class Case(NamedTuple):
    source: str
    arguments: list[Tensor]
    static: dict[str, int]
    reference: Callable
    # The dynamic sizes of each call.
    calls: list[dict[str, int]]

    def inputs(self, sizes):
        """Make small whole numbers, so that every order of summing gives the same result."""
        random, sizes = np.random.default_rng(list(sizes.values())), self.static | sizes
        return [
            random.integers(0 if each.element == "i1" else -3, 4, [sizes[d] for d in each.letters]).astype(
                DTYPES[each.element]
            )
            for each in self.arguments
        ]


class Function:
    def __init__(self, **static):
        self.static, self.arguments, self.lines = static, [], []

    def tensor(self, letters, element="f32", name=""):
        shape = "".join(f"{self.static.get(each, '?')}x" for each in letters)
        return Tensor(name or f"%v{len(self.lines)}", letters, element, f"tensor<{shape}{element}>")

    def argument(self, letters, element="f32"):
        found = self.tensor(letters, element, f"%x{len(self.arguments)}")
        known = "".join(each.letters for each in self.arguments)
        for place, letter in enumerate(letters):
            if letter not in known and letter not in self.static:
                self.lines.append(f"%at_{letter} = arith.constant {place} : index")
                self.lines.append(f"%size_{letter} = tensor.dim {found.name}, %at_{letter} : {found.type}")
        self.arguments.append(found)
        return found

    def add(self, letters, element, operation):
        found = self.tensor(letters, element)
        self.lines.append(f"{found.name} = {operation.replace('$', found.type)}")
        return found

    def empty(self, letters, element="f32"):
        sizes = ", ".join(f"%size_{each}" for each in letters if each not in self.static)
        return self.add(letters, element, f"tensor.empty({sizes}) : $")

    def filled(self, letters, element="f32", value=None):
        zero = "0.0" if "f" in element else "0"
        scalar = self.add("", element, f"arith.constant {value or zero} : {element}").name
        empty = self.empty(letters, element).name
        return self.add(letters, element, f"linalg.fill ins({scalar} : {element}) outs({empty} : $) -> $")

    def generic(self, inputs, output, body, subscripts=()):
        """Add a linalg.generic whose body makes %new from %a, %b, … and %old."""
        operands = [*inputs, output]
        lists = [*subscripts, *(", ".join(each.letters) for each in operands[len(subscripts) :])]
        loops = list(dict.fromkeys(re.findall("[a-z]", output.letters + "".join(lists))))
        kinds = ", ".join('"parallel"' if each in output.letters else '"reduction"' for each in loops)
        scalars = "".join(f"%{name}: {each.element}, " for name, each in zip("abcd", inputs, strict=False))
        return self.add(
            output.letters,
            output.element,
            f"""linalg.generic {{indexing_maps = [{_maps(loops, lists)}], iterator_types = [{kinds}]}}
              {_ins(inputs)} outs({output.name} : $) {{
              ^bb0({scalars}%old: {output.element}):
                {body}
                linalg.yield %new : {output.element}
              }} -> $""",
        )

    def map(self, inputs, letters, body, element="f32"):
        return self.generic(inputs, self.empty(letters, element), body)

    def case(self, results, reference, *calls):
        """Finish the function. Each call lists the dynamic sizes, in the order of their first mention."""
        letters = dict.fromkeys("".join(each.letters for each in self.arguments))
        dynamic = [each for each in letters if each not in self.static]
        types, body = ", ".join(each.type for each in results), "\n".join(self.lines)
        source = f"""func.func @NAME({", ".join(f"{each.name}: {each.type}" for each in self.arguments)})
            -> ({types}) {{
            {body}
            return {", ".join(each.name for each in results)} : {types}
            }}"""
        sizes = [dict(zip(dynamic, np.atleast_1d(each).tolist(), strict=True)) for each in calls]
        return Case(source, self.arguments, self.static, reference, sizes)


def _maps(loops, lists):
    return ", ".join(f"affine_map<({', '.join(loops)}) -> ({each})>" for each in lists)


def _ins(inputs):
    return f"ins({', '.join(each.name for each in inputs)} : {', '.join(each.type for each in inputs)})"


def module_of(cases):
    return "\n".join(case.source.replace("@NAME", f"@{name}") for name, case in cases.items())


def contraction(formula, *calls, element="f32", sums="f32", **static):
    function, (left, right, result) = Function(**static), re.split(",|->", formula)
    inputs = [function.argument(each, element) for each in (left, right)]
    widen, kind = ("arith.extf", "f") if "f" in element else ("arith.extsi", "i")
    casts = "".join(f"%w{each} = {widen} %{each} : {element} to {sums}\n" for each in "ab")
    casts, factors = ("", "%a, %b") if element == sums else (casts, "%wa, %wb")
    body = f"{casts}%p = arith.mul{kind} {factors} : {sums}\n%new = arith.add{kind} %old, %p : {sums}"
    product = function.generic(inputs, function.filled(result, sums), body)
    return function.case(
        [product], lambda a, b: np.einsum(formula, a.astype(float), b.astype(float), optimize=True), *calls
    )


def linear_layer(*calls, **static):
    """A matmul with a bias, a residual and a ReLU."""
    function = Function(**static)
    x, w, bias, residual = map(function.argument, ("mk", "kn", "n", "mn"))
    product = function.generic([x, w], function.filled("mn"), MULTIPLY_ADD)
    body = """%s = arith.addf %a, %b : f32
        %t = arith.addf %s, %c : f32
        %zero = arith.constant 0.0 : f32
        %new = arith.maximumf %t, %zero : f32"""
    result = function.map([product, bias, residual], "mn", body)
    return function.case([result], lambda x, w, b, r: np.maximum(x @ w + b + r, 0), *calls)


def accumulating(*calls, **static):
    """The second matmul adds to the first one's result in place."""
    function = Function(**static)
    x, y, w = map(function.argument, ("mk", "mk", "kn"))
    first = function.generic([x, w], function.filled("mn"), MULTIPLY_ADD)
    return function.case([function.generic([y, w], first, MULTIPLY_ADD)], lambda x, y, w: (x + y) @ w, *calls)


def dequantising(*calls, **static):
    """Weights of 8 bits, with a scale for each group of them."""
    function = Function(**static)
    x, w, scales = function.argument("mgk"), function.argument("ngk", "i8"), function.argument("ng")
    weights = function.map(
        [w, scales], "ngk", "%f = arith.sitofp %a : i8 to f32\n%new = arith.mulf %f, %b : f32"
    )
    product = function.generic([x, weights], function.filled("mn"), MULTIPLY_ADD)
    return function.case([product], lambda x, w, s: np.einsum("mgk,ngk,ng->mn", x, w, s), *calls)


def convolution(image, weights, result, stride, *calls, **static):
    """The image is y by x, the window r by s, and the result h by w."""
    function = Function(**static)
    inputs = [function.argument(image), function.argument(weights)]
    spatial = {"y": f"h * {stride} + r", "x": f"w * {stride} + s"}
    subscripts = ", ".join(spatial.get(each, each) for each in image)
    product = function.generic(inputs, function.filled(result), MULTIPLY_ADD, [subscripts])

    def reference(pixels, window):
        axes = (image.index("y"), image.index("x"))
        views = np.lib.stride_tricks.sliding_window_view(pixels, (static["r"], static["s"]), axes)
        views = views[tuple(slice(None, None, stride if each in "yx" else 1) for each in image)]
        return np.einsum(f"{image.replace('y', 'h').replace('x', 'w')}rs,{weights}->{result}", views, window)

    return function.case([product], reference, *calls)


def _softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True, initial=-1e30))
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-30)


def softmax(*calls, **static):
    function = Function(**static)
    x, empty = function.argument("mn"), function.empty("mn")
    result = function.add("mn", "f32", f"linalg.softmax dimension(1) {_ins([x])} outs({empty.name} : $) -> $")
    return function.case([result], _softmax, *calls)


def normalisation(*calls, **static):
    function = Function(**static)
    x, gain = function.argument("mn"), function.argument("n")
    body = "%p = arith.mulf %a, %a : f32\n%new = arith.addf %old, %p : f32"
    squares = function.generic([x], function.filled("m", value="1.0"), body)
    body = "%r = math.rsqrt %b : f32\n%s = arith.mulf %a, %r : f32\n%new = arith.mulf %s, %c : f32"
    result = function.map([x, squares, gain], "mn", body)
    return function.case([result], lambda x, g: x / np.sqrt(1 + (x * x).sum(1, keepdims=True)) * g, *calls)


def reduction(formula, operation, reference, *calls, **static):
    function, (source, result) = Function(**static), formula.split("->")
    x = function.argument(source)
    start = function.filled(result, value="2.0")
    return function.case([function.generic([x], start, f"%new = {operation} : f32")], reference, *calls)


def elementwise(formula, *calls, element="f32", **static):
    function, (left, right, result) = Function(**static), re.split(",|->", formula)
    inputs = [function.argument(each, element) for each in (left, right)]
    body = f"%new = arith.mul{element[0]} %a, %b : {element}"
    return function.case(
        [function.map(inputs, result, body, element)], lambda a, b: np.einsum(formula, a, b), *calls
    )


def attention(*calls, mask="", element="f32", **static):
    """Each of b heads of keys and values serves a group of g heads of queries."""
    function = Function(**static)
    inputs = [function.argument(each, element) for each in ("bgmd", "bkd", "bkn")]
    masks = [function.argument("mk", mask)] if mask else []
    scale = function.add("", element, f"arith.constant 0.125 : {element}")._replace(type=element)
    operands, empty = [*inputs, scale, *masks], function.empty("bgmn", element)
    maps = _maps("bgmndk", [", ".join(each.letters) for each in (*operands, empty)])
    result = function.add(
        "bgmn",
        element,
        f"""iree_linalg_ext.attention <indexing_maps = [{maps}]> {_ins(operands)} outs({empty.name} : $) {{
          ^bb0(%score: f32):
            iree_linalg_ext.yield %score : f32
          }} -> $""",
    )

    def reference(q, k, v, added=0):
        added = np.where(added, 0, -np.inf) if mask == "i1" else added
        weights = _softmax(np.einsum("bgmd,bkd->bgmk", q, k, dtype=float) / 8 + added)
        return np.einsum("bgmk,bkn->bgmn", weights, v)

    return function.case([result], reference, *calls)
