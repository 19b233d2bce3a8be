"""Every elementwise operation on every type, run on llvmpipe at the edges of its operands."""

import ml_dtypes
import numpy as np
import pytest

from tests.pipelines.types import tables
from tests.pipelines.types.tables import FLOATS, to_codes, to_values, width
from tests.support import devices, slow

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# It has every integer and float type that SPIR-V has.
NATIVE = "vulkan-ampere"
LEAST_NORMAL = 2.0**-126
# IREE's runtime binds at most 32 buffers on Vulkan, and 16 on HIP.
CASES_IN_A_KERNEL = {True: 29, False: 13}


def operand_rows(values):
    """Every pair of some values, and a third for each, in a number of rows that fills whole words."""
    a, b = (each.ravel() for each in np.meshgrid(values, values))
    c = np.random.default_rng(0).permutation(a)
    return [np.resize(each, -(-len(a) // 64) * 64) for each in (a, b, c)]


def integer_operands(type_):
    bits = width(type_)
    if bits <= 8:
        values = np.arange(2**bits)
    else:
        powers = {0, 1, 3, 7, 8, 11, 15, 16, 24, 25, 31, 32, 33, bits - 2, bits - 1}
        edges = {sign * 2**n + step for n in powers for sign in (1, -1) for step in (-1, 0, 1)}
        drawn = [int(each) >> n for n, each in enumerate(np.random.default_rng(1).integers(2**63, size=24))]
        # Rounding these to f32 twice gives another result than rounding them once.
        ties = [2**62 + 2**38 + 1, 2**56 + 2**32 + 1]
        values = np.array(sorted({each % 2**bits for each in (*edges, *drawn, *ties)}), dtype=object)
    a, b, c = operand_rows(values)
    return a, b, c % bits


def float_operands(type_):
    if width(type_) <= 8:
        return operand_rows(np.arange(2 ** width(type_)))
    info = ml_dtypes.finfo(FLOATS[type_])
    sizes = [
        0,
        1,
        2,
        3,
        0.5,
        1.5,
        2.5,
        0.1,
        0.75,
        1e-3,
        1e-6,
        1e-20,
        7,
        10.3,
        30,
        88.9,
        127.5,
        255,
        2049,
        40000,
    ]
    sizes += [
        1 + info.eps,
        1 - info.epsneg,
        0.5 - info.epsneg / 2,
        1 / info.eps + 1,
        2**31,
        3e9,
        1e15,
        1e19,
        1e30,
    ]
    sizes += [info.max, info.smallest_normal, info.smallest_subnormal, np.inf, np.nan]
    sizes = np.array([float(each) for each in sizes])
    return operand_rows(np.unique(to_codes([*sizes, *-sizes], type_)))


def is_flushed(values):
    """Vulkan lets a device take a subnormal f32 for zero."""
    return (values != 0) & (abs(values) < LEAST_NORMAL)


def wrong_rows(case, operands, codes):
    expected = case.expected(*operands)
    if case.type not in FLOATS:
        return codes != (expected.astype(object) % 2 ** width(case.type)).astype(np.uint64), expected, codes
    exact = expected.astype(np.float64)
    expected, actual = to_values(to_codes(exact, case.type), case.type), to_values(codes, case.type)
    right = (expected == actual) | (np.isnan(expected) & np.isnan(actual)) | is_flushed(exact)
    if case.tolerance:
        info = ml_dtypes.finfo(FLOATS[case.type])
        place = np.maximum(abs(expected) * float(info.eps), float(info.smallest_subnormal))
        right |= np.isfinite(expected) & (abs(actual - expected) <= case.tolerance * place)
    # A type without NaN has no right answer for one.
    return ~right & ~(np.isnan(exact) & ~np.isnan(expected)), expected, actual


def check(compile_local, target, type_, cases, codes):
    results, count = [], CASES_IN_A_KERNEL[target.startswith("vulkan")]
    for first in range(0, len(cases), count):
        source = tables.program([type_] * len(codes), cases[first : first + count], len(codes[0]))
        found = devices.load(compile_local(source, target))(*(tables.pack(each, type_) for each in codes))
        results += found if isinstance(found, tuple) else [found]
    operands = [to_values(each, type_) if type_ in FLOATS else each for each in codes]
    normal = ~np.any([is_flushed(each) for each in operands], axis=0)
    faults = []
    for case, words in zip(cases, results, strict=True):
        wrong, expected, actual = wrong_rows(case, operands, tables.unpack(words, case.type))
        judged = normal & case.defined(*operands)
        assert judged.any(), case.code
        rows = np.flatnonzero(wrong & judged)
        faults += [
            f"{case.code!r} of {[str(x[row]) for x in operands[:2]]} is {expected[row]}, not {actual[row]}"
            for row in rows[:: len(rows) // 3 + 1]
        ]
    if faults:
        pytest.fail("\n".join(faults))


INTEGER_RUNS = [
    *(("vulkan", f"i{bits}") for bits in (1, 4, 8, 32, 64)),
    *(slow("vulkan", f"i{bits}") for bits in (16, 24, 48)),
    (NATIVE, "i8"),
    *(slow(NATIVE, f"i{bits}") for bits in (16, 64)),
]
ARITHMETIC_RUNS = [*(("vulkan", name) for name in ("f32", "f16", "bf16", "f8E4M3FNUZ")), (NATIVE, "f16")]
FUNCTION_RUNS = [("vulkan", "f32"), (NATIVE, "f16")]


@pytest.mark.parametrize(("target", "type_"), INTEGER_RUNS)
def test_integer_operations(compile_local, target, type_):
    check(compile_local, target, type_, tables.integer_cases(type_), integer_operands(type_))


@pytest.mark.parametrize(("target", "type_"), ARITHMETIC_RUNS)
def test_float_arithmetic(compile_local, target, type_):
    check(compile_local, target, type_, tables.arithmetic_cases(type_), float_operands(type_))


@pytest.mark.parametrize(("target", "type_"), FUNCTION_RUNS)
def test_float_functions(compile_local, target, type_):
    check(compile_local, target, type_, tables.function_cases(type_), float_operands(type_))
