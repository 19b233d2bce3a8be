"""8- and 16-bit types on the portable Vulkan target, which has none, run on llvmpipe."""

import numpy as np
import pytest

from benchmarks.gemms import Shape, mlir
from tests.support import vulkan

RANDOM = np.random.default_rng(0)
EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16)
DTYPES = {"i8": np.int8, "i16": np.int16, "f16": np.float16, "f32": np.float32}


def cast(operation, size, source, result):
    x, y = f"tensor<{size}x{source}>", f"tensor<{size}x{result}>"
    return f"func.func @main(%x: {x}) -> {y} {{ %y = arith.{operation} %x : {x} to {y}  return %y : {y} }}"


def binary(operation, tensor):
    t = f"tensor<{tensor}>"
    return (
        f"func.func @main(%a: {t}, %b: {t}) -> {t} {{ %y = arith.{operation} %a, %b : {t} return %y : {t} }}"
    )


def test_every_f16_is_read(compile_local):
    wide = vulkan.run(compile_local(cast("extf", 2**16, "f16", "f32"), "vulkan"), EVERY_HALF)
    np.testing.assert_array_equal(wide, EVERY_HALF.astype(np.float32))


def test_f16_is_rounded_at_every_tie_and_beside_it(compile_local):
    exact = EVERY_HALF.astype(np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        ties = (exact[:-1] + exact[1:]) / 2
        edges = np.float32([65519.996, 65520, 1e9, 1e-9, -1e-30])
        x = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), edges])
        expected = x.astype(np.float16)
    narrow = vulkan.run(compile_local(cast("truncf", len(x), "f32", "f16"), "vulkan"), x)
    np.testing.assert_array_equal(narrow, expected)


@pytest.mark.parametrize(("element", "operation"), [("i8", "addi"), ("i16", "addi"), ("f16", "addf")])
def test_a_vector_of_narrow_elements_is_stored(compile_local, element, operation):
    a, b = RANDOM.integers(-128, 128, (2, 2**18)).astype(DTYPES[element])
    result = compile_local(binary(operation, f"{2**18}x{element}"), "vulkan")
    np.testing.assert_array_equal(vulkan.run(result, a, b), a + b)


@pytest.mark.parametrize(
    ("element", "total", "m", "n", "k"),
    [
        ("f16", "f32", 30, 22, 10),
        ("f16", "f32", 256, 256, 256),
        ("f16", "f16", 30, 22, 10),
        ("i16", "i16", 30, 22, 10),
    ],
)
def test_a_narrow_matmul(compile_local, element, total, m, n, k):
    a, b = (RANDOM.integers(-4, 4, shape).astype(DTYPES[element]) for shape in ((m, k), (k, n)))
    result = compile_local(mlir(Shape("", m, n, k, False, False, element, total, total)), "vulkan")
    np.testing.assert_array_equal(vulkan.run(result, a, b), a.astype(DTYPES[total]) @ b)


@pytest.mark.parametrize("element", ["i8", "f16"])
def test_buffers_that_end_inside_a_word(compile_local, element):
    result = compile_local(binary("addi" if element == "i8" else "addf", f"?x{element}"), "vulkan")
    (kernel,) = result.report.kernels
    assert not kernel.warnings
    assert [each.length_multiple for each in kernel.bindings] == [4, 4, 4]
    call = vulkan.load(result)
    for size in (1, 2, 3, 4, 33, 1027):
        a, b = RANDOM.integers(-128, 128, (2, size)).astype(DTYPES[element])
        np.testing.assert_array_equal(call(a, b), a + b)
