"""The emulator runs stock IREE's kernels, which owe nothing to hintfarm, and must agree with NumPy."""

import numpy as np
import pytest

from tests.pipelines.fast_paths import cases as make
from tests.pipelines.fast_paths.test_results import check
from tests.pipelines.types import tables, test_operations
from tests.support import devices, slow

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

CASES = {
    "singles": make.contraction("mk,kn->mn", (), m=64, k=64, n=128),
    "halves": make.contraction("mk,nk->mn", (), element="f16", m=128, k=64, n=64),
    "brain_floats": make.contraction("km,kn->mn", (), element="bf16", m=64, k=128, n=64),
    "bytes": make.contraction("mk,kn->mn", (), element="i8", sums="i32", m=64, k=128, n=64),
    "ragged": make.contraction("mk,kn->mn", (3, 5, 7), (1, 130, 2)),
    "softmax": make.softmax((), m=5, n=384),
    "attention": make.attention((), element="f16", b=1, g=1, m=32, k=64, d=32, n=32),
}


@pytest.mark.parametrize("target", ["gfx942", slow("gfx1100")])
def test_matmuls_reductions_and_attention(compile_local, target):
    result = compile_local(make.module_of(CASES), target, pipeline="stock")
    call = devices.load(result)
    for name, case in CASES.items():
        check(call, name, case)
    assert sum(bool(each.instructions.matrix) for each in result.report.kernels) >= 4


@pytest.mark.parametrize(
    ("target", "type_"), [("gfx942", "i8"), ("gfx942", "i64"), slow("gfx1100", "i16"), ("gfx1100", "i32")]
)
def test_integer_operations(compile_local, target, type_):
    # IREE cannot compile a power of integers for these targets.
    cases = [each for each in tables.integer_cases(type_) if each.name != "math.ipowi"]
    operands = [each[:: len(each) // 2048 or 1] for each in test_operations.integer_operands(type_)]
    test_operations.check(compile_local, target, type_, cases, [np.resize(each, 2048) for each in operands])


@pytest.mark.parametrize(("target", "type_"), [("gfx942", "f16"), ("gfx1100", "f32")])
def test_float_operations(compile_local, target, type_):
    cases = tables.arithmetic_cases(type_)
    test_operations.check(compile_local, target, type_, cases, test_operations.float_operands(type_))
