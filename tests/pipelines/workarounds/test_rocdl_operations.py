"""Operations that IREE lowers wrongly to ROCDL, or not at all, run on the emulator."""

import numpy as np
import pytest

from tests.support import devices, slow


def elementwise(body, given, made):
    return f"""func.func @main(%x: tensor<?x{given}>, %y: tensor<?x{given}>) -> tensor<?x{made}> {{
      %c0 = arith.constant 0 : index
      %n = tensor.dim %x, %c0 : tensor<?x{given}>
      %empty = tensor.empty(%n) : tensor<?x{made}>
      %out = linalg.map ins(%x, %y : tensor<?x{given}>, tensor<?x{given}>) outs(%empty : tensor<?x{made}>)
        (%a: {given}, %b: {given}, %old: {made}) {{
          {body}
          linalg.yield %r : {made}
        }}
      return %out : tensor<?x{made}>
    }}"""


def test_sincos_is_as_precise_as_sin_and_cos(compile_local):
    source = elementwise("%s, %c = math.sincos %a : f16\n%r = arith.subf %s, %c : f16", "f16", "f16")
    values = np.linspace(-100, 100, 256).astype(np.float16)
    found = devices.load(compile_local(source, "gfx942"))(values, values)
    np.testing.assert_allclose(found, np.sin(values, dtype="f4") - np.cos(values, dtype="f4"), atol=2e-3)


@pytest.mark.parametrize("bits", [8, slow(64)])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_integer_power_wraps_and_rounds_to_zero(compile_local, bits):
    source = elementwise(f"%r = math.ipowi %a, %b : i{bits}", f"i{bits}", f"i{bits}")
    bases, exponents = np.array([[0, 3, -2, 3, 1, -1, -1, 5], [0, 4, 7, 101, -5, -5, -4, -1]], f"int{bits}")
    found = devices.load(compile_local(source, "gfx942"))(bases, exponents)
    assert found.tolist() == [1, 81, -128, np.power(bases[3], exponents[3]), 1, -1, 1, 0]
