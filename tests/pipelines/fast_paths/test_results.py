"""Every fast path, run against NumPy at the sizes around its thresholds."""

import re
from functools import cache

import numpy as np
import pytest

from tests.pipelines.fast_paths import cases as make
from tests.support import devices, slow

ROWS = (0, 1, 2, 3, 4, 5, 7, 8, 9, 17, 40)
CASES = {
    "linear": make.linear_layer(*ROWS, 63, 64, 65, 160, 161, 511, 512, 513, k=256, n=256),
    "odd_columns": make.contraction("mk,nk->mn", *ROWS, k=20, n=23),
    "all_dynamic": make.contraction(
        "mk,kn->mn", (1, 1, 1), (1, 300, 70), (70, 300, 1), (5, 0, 3), (3, 4, 0), (9, 301, 33), (370, 3, 371)
    ),
    "few_columns": make.contraction("bmk,kn->bmn", 1, 3, 33, m=2, k=5, n=6),
    "many_blocks": make.contraction("mk,kn->mn", (1983, 1024), (1985, 1027), k=4),
    "batched": make.contraction("bmk,bnk->bmn", (0, 2, 2), (1, 1, 1), (3, 1, 9), (2, 17, 17), k=32),
    "integers": make.contraction("mk,kn->mn", 1, 2, 19, element="i8", sums="i32", k=64, n=24),
    "halves": make.contraction("mk,nk->mn", 1, 2, 19, element="f16", k=64, n=24),
    "accumulating": make.accumulating(0, 1, 2, 9, 33, k=256, n=12),
    "dequantising": make.dequantising(1, 2, 9, g=8, k=32, n=20),
    "channels_first": make.convolution(
        "bcyx", "fcrs", "bfhw", 1, 0, 1, 3, c=5, f=12, y=9, x=9, r=3, s=3, h=7, w=7
    ),
    "channels_last": make.convolution(
        "byxc", "rscf", "bhwf", 2, 1, 3, c=8, f=16, y=9, x=9, r=3, s=3, h=4, w=4
    ),
    "depthwise": make.convolution("byxc", "rsc", "bhwc", 1, 1, 3, c=8, y=7, x=7, r=3, s=3, h=5, w=5),
    "softmax": make.softmax(
        (0, 3),
        (3, 0),
        (1, 1),
        (9, 7),
        (17, 65),
        (3, 256),
        (2, 257),
        (2, 2047),
        (2, 2048),
        (2, 4095),
        (3, 4096),
    ),
    "normalisation": make.normalisation(*ROWS, n=384),
    "column_sums": make.reduction(
        "mn->n", "arith.addf %old, %a", lambda x: 2 + x.sum(0), (0, 5), (1, 1), (300, 37)
    ),
    "differences": make.reduction("mn->m", "arith.subf %old, %a", lambda x: 2 - x.sum(1), (1, 1), (9, 300)),
    "broadcast": make.elementwise("mn,n->mn", (0, 1), (1, 1), (7, 9), (64, 65)),
    "transposed": make.elementwise("nm,mn->mn", 1, 5, 64, n=12),
    "attention": make.attention(
        (1, 1), (1, 200), (3, 0), (7, 7), (8, 8), (16, 5), (17, 64), (33, 70), b=2, g=1, d=16, n=16
    ),
    "grouped": make.attention((1, 1), (1, 65), (2, 5), (19, 19), mask="f32", b=2, g=4, d=8, n=72),
    "masked": make.attention((1, 4), (4, 1), (12, 36), mask="i1", element="f16", b=2, g=1, d=16, n=16),
    "static_attention": make.attention((), b=2, g=1, m=9, k=11, d=6, n=5),
}


# vulkan-ampere has the paths of a discrete GPU. The other AMD chips differ in their matrix instructions.
RUNS = {
    "vulkan": list(CASES),
    "gfx942": list(CASES),
    "vulkan-ampere": ["linear", "all_dynamic", "halves"],
    "gfx1100": ["all_dynamic", "integers", "halves", "softmax", "masked"],
    **{chip: ["integers", "halves", "masked"] for chip in ("gfx90a", "gfx950", "gfx1201")},
}


def on(target, *more):
    return (pytest.param if target in ("vulkan", "gfx942") else slow)(target, *more)


@pytest.fixture(scope="module")
def compiled(compile_local):
    @cache
    def compile_(target):
        result = compile_local(make.module_of({name: CASES[name] for name in RUNS[target]}), target)
        return result.report, devices.load(result)

    return compile_


def check(call, name, case):
    for sizes in case.calls:
        inputs = case.inputs(sizes)
        found = call(*inputs, function=name)
        tolerance = 2e-3 if found.dtype == np.float16 else 2e-5
        np.testing.assert_allclose(found, case.reference(*inputs), tolerance, tolerance, err_msg=str(sizes))


@pytest.mark.parametrize(("target", "name"), [on(target, name) for target in RUNS for name in RUNS[target]])
def test_a_fast_path_agrees_with_numpy(compiled, target, name):
    check(compiled(target)[1], name, CASES[name])


@pytest.mark.parametrize("target", [on(target) for target in RUNS])
def test_those_kernels_have_fast_paths_and_spill_nothing(compiled, target):
    kernels = [each for each in compiled(target)[0].kernels if "D" in each.name]
    assert {each.configuration for each in kernels} == {"fast paths"}
    assert not any(each.rocdl.vgpr_spills or each.rocdl.sgpr_spills for each in kernels)


def test_every_contraction_is_on_the_matrix_cores_with_no_hint(compiled):
    kernels = [each for each in compiled("gfx942")[0].kernels if re.match("(matmul|attention).*D", each.name)]
    assert len(kernels) > 10
    assert all(each.instructions.matrix for each in kernels)
