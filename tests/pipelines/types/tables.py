"""Each elementwise operation with its meaning in NumPy, and one program that runs many of them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np

FLOATS = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
}


def width(type_):
    return ml_dtypes.finfo(FLOATS[type_]).bits if type_ in FLOATS else int(type_[1:])


def signed(x, bits):
    return x - (x >> bits - 1 << bits)


def to_values(codes, type_):
    """From a float type's bits to float64."""
    return codes.astype(f"u{np.dtype(FLOATS[type_]).itemsize}").view(FLOATS[type_]).astype(np.float64)


def to_codes(values, type_):
    return np.asarray(values).astype(FLOATS[type_]).view(f"u{np.dtype(FLOATS[type_]).itemsize}")


def _stored_width(type_):
    bits = width(type_)
    return bits if bits in (2, 4) else max(8, 1 << (bits - 1).bit_length())


def pack(codes, type_):
    """Lay elements out as in a buffer, and give its words."""
    bits, codes = _stored_width(type_), np.asarray(codes).astype(np.uint64)
    if bits < 8:
        codes = (codes.reshape(-1, 8 // bits) << np.arange(0, 8, bits, dtype=np.uint64)).sum(axis=1)
    return codes.astype(f"u{max(bits // 8, 1)}").view(np.int32)


def unpack(words, type_):
    bits = _stored_width(type_)
    if bits >= 8:
        return words.view(f"u{bits // 8}")
    return (words.view(np.uint8)[:, None] >> np.arange(0, 8, bits, dtype=np.uint8) & 2**bits - 1).ravel()


class Case(NamedTuple):
    """One result. `code` computes %r from %a, %b and %c, and may use other names that start with %r."""

    name: str
    code: str
    type: str
    # Unsigned or signed integers, or float64.
    expected: Callable
    # Where the operation has a defined result.
    defined: Callable = lambda *_: True
    # In units of the result's last place.
    tolerance: float = 0


def program(types, cases, size):
    """One kernel that takes and gives words, and computes on buffers of the types themselves."""

    def words(type_):
        return f"tensor<{size * _stored_width(type_) // 32}xi32>"

    def buffered(type_):
        # IREE cannot bitcast the integers that it pads in memory, so the kernel cuts them.
        return type_ if width(type_) == _stored_width(type_) else f"i{_stored_width(type_)}"

    def tensor(type_):
        return f"tensor<{size}x{buffered(type_)}>"

    def bitcast(name, value, source, result, barrier):
        return (
            f"%{name}_ = flow.tensor.bitcast {value} : {source} -> {result}\n"
            f"%{name} = util.optimization_barrier %{name}_ : {result}\n"
            if barrier
            else f"%{name}_ = util.optimization_barrier {value} : {source}\n"
            f"%{name} = flow.tensor.bitcast %{name}_ : {source} -> {result}\n"
        )

    def resize(operation, name, value, source, result):
        code = f"arith.{operation} {value} : {source} to {result}"
        return f"{name} = {code if source != result else f'arith.bitcast {value} : {source} to {result}'}\n"

    inputs, outputs = list(zip("abc", types, strict=False)), [(n, c.type) for n, c in enumerate(cases)]
    body = "".join(resize("trunci", f"%{x}", f"%{x}_in", buffered(t), t) for x, t in inputs)
    for n, case in enumerate(cases):
        body += case.code.replace("%r", f"%r{n}_") + "\n"
        body += resize("extui", f"%y{n}", f"%r{n}_", case.type, buffered(case.type))

    def listed(pattern, items):
        return ", ".join(
            pattern.format(x=x, words=words(t), tensor=tensor(t), type=buffered(t)) for x, t in items
        )

    return f"""func.func @main({listed("%{x}_words: {words}", inputs)}) -> ({listed("{words}", outputs)}) {{
{"".join(bitcast(f"{x}_all", f"%{x}_words", words(t), tensor(t), True) for x, t in inputs)}
{"".join(f"%empty{n} = tensor.empty() : {tensor(t)}" + chr(10) for n, t in outputs)}
%all:{len(cases)} = linalg.generic {{
    indexing_maps = [{listed("affine_map<(i) -> (i)>", inputs + outputs)}], iterator_types = ["parallel"]}}
    ins({listed("%{x}_all", inputs)} : {listed("{tensor}", inputs)})
    outs({listed("%empty{x}", outputs)} : {listed("{tensor}", outputs)}) {{
  ^bb0({listed("%{x}_in: {type}", inputs)}, {listed("%unused{x}: {type}", outputs)}):
    {body}
    linalg.yield {listed("%y{x}", outputs)} : {listed("{type}", outputs)}
}} -> ({listed("{tensor}", outputs)})
{"".join(bitcast(f"out{n}", f"%all#{n}", tensor(t), words(t), False) for n, t in outputs)}
return {listed("%out{x}", outputs)} : {listed("{words}", outputs)}
}}"""


def each(function, *arrays):
    return np.frompyfunc(function, len(arrays), 1)(*(array.astype(object) for array in arrays))


def _nearest(number, type_):
    """Round an integer once. Through a float64 it would be rounded twice."""
    spare = max(abs(number).bit_length() - 40, 0)
    sticky = abs(number) >> spare | (abs(number) % 2**spare > 0)
    return math.copysign(sticky * 2.0**spare, number)


def integer_cases(t):
    """The operands are unsigned. %c is a number of places that is less than the width."""
    w = width(t)

    def s(x):
        return signed(x, w)

    def safe(b):
        return b + (b == 0)

    def divides(a, b, _):
        return b != 0

    def divides_signed(a, b, _):
        return (b != 0) & ((a != 2 ** (w - 1)) | (b != 2**w - 1))

    def quotient(a, b):
        return abs(s(a)) // abs(s(safe(b))) * np.where((s(a) < 0) != (s(b) < 0), -1, 1)

    def power(a, b):
        return pow(a, abs(b), 2**w) if b >= 0 or abs(a) == 1 else 0

    def binary(name, expected, *defined):
        return Case(name, f"%r = {name} %a, %b : {t}", t, lambda a, b, _: expected(a, b), *defined)

    def shift(name, expected):
        return Case(name, f"%r = {name} %a, %c : {t}", t, lambda a, _, c: expected(a, c))

    def unary(name, expected):
        return Case(name, f"%r = {name} %a : {t}", t, lambda a, *_: each(expected, a))

    def extended(name, types, result, expected):
        return Case(name, f"%r0, %r = {name} %a, %b : {types}", result, lambda a, b, _: expected(a, b))

    def compare(predicate, test):
        read = s if predicate[0] == "s" else lambda x: x
        code = f"%r = arith.cmpi {predicate}, %a, %b : {t}"
        return Case("arith.cmpi", code, "i1", lambda a, b, _: test(read(a), read(b)).astype(int))

    def cast(name, result, expected):
        return Case(name, f"%r = {name} %a : {t} to {result}", result, lambda a, *_: expected(a))

    def through_index(name, read):
        code = f"%r0 = {name} %a : {t} to index\n%r1 = arith.constant 3 : index\n"
        code += f"%r2 = arith.divui %r0, %r1 : index\n%r = {name} %r2 : index to {t}"
        return Case(name, code, t, lambda a, *_: a // 3, lambda a, *_: (read(a) >= 0) & (a < 2**31))

    orders = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
    wider, narrower = [f"i{n}" for n in (8, 32, 64) if n > w], [f"i{n}" for n in (1, 4, 16, 32) if n < w]
    return [
        binary("arith.addi", np.add),
        binary("arith.subi", np.subtract),
        binary("arith.muli", np.multiply),
        binary("arith.andi", np.bitwise_and),
        binary("arith.ori", np.bitwise_or),
        binary("arith.xori", np.bitwise_xor),
        binary("arith.minui", np.minimum),
        binary("arith.maxui", np.maximum),
        binary("arith.minsi", lambda a, b: np.minimum(s(a), s(b))),
        binary("arith.maxsi", lambda a, b: np.maximum(s(a), s(b))),
        binary("arith.divui", lambda a, b: a // safe(b), divides),
        binary("arith.remui", lambda a, b: a % safe(b), divides),
        binary("arith.ceildivui", lambda a, b: -(-a // safe(b)), divides),
        binary("arith.divsi", quotient, divides_signed),
        binary("arith.remsi", lambda a, b: s(a) - quotient(a, b) * s(b), divides_signed),
        binary("arith.floordivsi", lambda a, b: s(a) // s(safe(b)), divides_signed),
        binary("arith.ceildivsi", lambda a, b: -(-s(a) // s(safe(b))), divides_signed),
        binary("math.ipowi", lambda a, b: each(power, s(a), s(b)), lambda a, b, _: (a != 0) | (s(b) >= 0)),
        shift("arith.shli", np.left_shift),
        shift("arith.shrui", np.right_shift),
        shift("arith.shrsi", lambda a, c: s(a) >> c),
        unary("math.absi", lambda a: abs(s(a))),
        unary("math.ctpop", int.bit_count),
        unary("math.ctlz", lambda a: w - a.bit_length()),
        unary("math.cttz", lambda a: (a & -a).bit_length() - 1 if a else w),
        extended("arith.addui_extended", f"{t}, i1", "i1", lambda a, b: a + b >> w),
        extended("arith.mului_extended", t, t, lambda a, b: a * b >> w),
        extended("arith.mulsi_extended", t, t, lambda a, b: s(a) * s(b) >> w),
        compare("eq", np.equal),
        compare("ne", np.not_equal),
        *(compare(sign + order, test) for sign in "su" for order, test in orders.items()),
        Case(
            "arith.select",
            f"%r0 = arith.cmpi ne, %a, %c : {t}\n%r = arith.select %r0, %b, %c : {t}",
            t,
            lambda a, b, c: np.where(a != c, b, c),
        ),
        # A sum that overflows must wrap before it is read.
        Case(
            "arith.addi",
            f"%r0 = arith.addi %a, %b : {t}\n%r = arith.shrui %r0, %c : {t}",
            t,
            lambda a, b, c: (a + b) % 2**w >> c,
        ),
        *(cast("arith.extui", result, lambda a: a) for result in wider),
        *(cast("arith.extsi", result, s) for result in wider),
        *(cast("arith.trunci", result, lambda a: a) for result in narrower),
        *(cast("arith.uitofp", f, lambda a, f=f: each(lambda x: _nearest(x, f), a)) for f in ("f32", "f16")),
        *(
            cast("arith.sitofp", f, lambda a, f=f: each(lambda x: _nearest(x, f), s(a)))
            for f in ("f32", "f16")
        ),
        through_index("arith.index_cast", s),
        through_index("arith.index_castui", lambda a: a),
    ]


def _extreme(pick, nan_wins):
    def expected(a, b):
        # Negative zero is the lesser.
        ordered = np.where(a == b, np.where(np.signbit(a) == (pick is np.fmin), a, b), pick(a, b))
        return np.where(np.isnan(a) | np.isnan(b), np.nan, ordered) if nan_wins else ordered

    return expected


def _quietly(function):
    return lambda *operands: each(function, *operands).astype(np.float64)


def arithmetic_cases(t):
    """Float operations with an exact result. The operands are float64."""

    def case(name, operands, expected, *rest):
        names = ", ".join(("%a", "%b", "%c")[:operands])
        return Case(name, f"%r = {name} {names} : {t}", t, lambda *row: expected(*row[:operands]), *rest)

    def compare(predicate, test):
        code = f"%r = arith.cmpf {predicate}, %a, %b : {t}"
        return Case("arith.cmpf", code, "i1", lambda a, b, _: test(a, b).astype(int))

    def classify(name, test):
        return Case(name, f"%r = {name} %a : {t}", "i1", lambda a, *_: test(a).astype(int))

    def to_integer(name, result):
        w = width(result)
        low, high = (-(2.0 ** (w - 1)), 2.0 ** (w - 1)) if name.endswith("si") else (0, 2.0**w)
        return Case(
            name,
            f"%r = {name} %a : {t} to {result}",
            result,
            lambda a, *_: each(int, np.where(np.isfinite(a), a, 0)),
            lambda a, *_: (np.trunc(a) >= low) & (np.trunc(a) < high),
        )

    def convert(result):
        name = "arith.extf" if width(result) > width(t) else "arith.truncf"
        return Case(name, f"%r = {name} %a : {t} to {result}", result, lambda a, *_: a)

    def not_both_zero(a, b, _):
        return (a != 0) | (b != 0)

    def rounded(x):
        return to_values(to_codes(x, t), t)

    return [
        case("arith.addf", 2, np.add),
        case("arith.subf", 2, np.subtract),
        case("arith.mulf", 2, np.multiply),
        case("arith.divf", 2, np.divide),
        case("arith.remf", 2, np.fmod),
        case("arith.negf", 1, np.negative),
        case("arith.minimumf", 2, _extreme(np.fmin, True), not_both_zero),
        case("arith.maximumf", 2, _extreme(np.fmax, True), not_both_zero),
        case("arith.minnumf", 2, np.fmin, not_both_zero),
        case("arith.maxnumf", 2, np.fmax, not_both_zero),
        case("math.absf", 1, np.abs),
        case("math.copysign", 2, np.copysign, lambda a, b, _: ~np.isnan(b)),
        case("math.floor", 1, np.floor),
        case("math.ceil", 1, np.ceil),
        case("math.trunc", 1, np.trunc),
        case("math.roundeven", 1, np.rint),
        case("math.round", 1, lambda a: np.copysign(np.floor(abs(a) + 0.5), a)),
        case("math.sqrt", 1, np.sqrt),
        # Vulkan lets a device round the product.
        case("math.fma", 3, lambda a, b, c: a * b + c, lambda a, b, c: rounded(a * b) == a * b),
        Case(
            "math.clampf",
            f"%r = math.clampf %a to [%b, %c] : {t}",
            t,
            np.clip,
            lambda a, b, c: (b <= c) & (a * b * c != 0) & ~np.isnan(a),
        ),
        # Each step of a chain is rounded.
        Case(
            "arith.addf",
            f"%r0 = arith.addf %a, %b : {t}\n%r = arith.divf %r0, %c : {t}",
            t,
            lambda a, b, c: rounded(a + b) / c,
            lambda a, b, c: (a + b == 0) | (abs(a + b) >= 2.0**-126),
        ),
        compare("oeq", np.equal),
        compare("olt", np.less),
        compare("oge", np.greater_equal),
        compare("une", np.not_equal),
        compare("ugt", lambda a, b: ~(a <= b)),
        compare("uno", lambda a, b: np.isnan(a) | np.isnan(b)),
        classify("math.isnan", np.isnan),
        classify("math.isinf", np.isinf),
        classify("math.isfinite", np.isfinite),
        Case(
            "arith.select",
            f"%r0 = arith.cmpf ult, %a, %b : {t}\n%r = arith.select %r0, %b, %c : {t}",
            t,
            lambda a, b, c: np.where(a >= b, c, b),
        ),
        Case(
            "arith.bitcast",
            f"%r = arith.bitcast %a : {t} to i{width(t)}",
            f"i{width(t)}",
            lambda a, *_: to_codes(a, t),
            lambda a, *_: ~np.isnan(a),
        ),
        *(to_integer(f"arith.fpto{sign}i", f"i{n}") for sign in "su" for n in (8, 16, 32, 64)),
        *(convert(result) for result in ("f32", "f16", "bf16") if width(result) != width(t)),
    ]


def function_cases(t):
    """Float operations that a device may approximate."""

    def case(name, expected, operands=1, tolerance=16, defined=lambda *_: True):
        code = f"%r = math.{name} {', '.join(('%a', '%b')[:operands])} : {t}"
        places = tolerance if t == "f32" else 1
        return Case(f"math.{name}", code, t, lambda *row: expected(*row[:operands]), defined, places)

    return [
        case("rsqrt", lambda a: 1 / np.sqrt(a)),
        case("cbrt", np.cbrt),
        case("exp", np.exp),
        case("exp2", np.exp2),
        case("expm1", np.expm1),
        case("log", np.log),
        case("log2", np.log2),
        case("log10", np.log10),
        case("log1p", np.log1p),
        case("sin", np.sin),
        case("cos", np.cos),
        case("tan", np.tan),
        case("asin", np.arcsin),
        case("acos", np.arccos),
        case("atan", np.arctan),
        case("atan2", np.arctan2, 2),
        case("sinh", np.sinh),
        case("cosh", np.cosh),
        case("tanh", np.tanh),
        case("asinh", np.arcsinh),
        case("acosh", np.arccosh),
        case("atanh", np.arctanh),
        case("erf", _quietly(math.erf)),
        case("erfc", _quietly(math.erfc), tolerance=128),
        case("powf", np.power, 2, tolerance=256),
        Case(
            "math.fpowi",
            f"%r0 = arith.fptosi %b : {t} to i32\n%r = math.fpowi %a, %r0 : {t}, i32",
            t,
            lambda a, b, _: a ** np.trunc(b),
            lambda a, b, _: abs(b) < 20,
            32 if t == "f32" else 1,
        ),
    ]
