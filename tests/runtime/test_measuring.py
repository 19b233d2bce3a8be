import random

import ml_dtypes
import numpy as np
import pytest

from hintfarm.v1.report_pb2 import Function, Report, ValueType
from hintfarm_core.hintable_inputs import Promises
from hintfarm_core.hints import parse_hint
from hintfarm_core.targets import parse_target
from hintfarm_runtime.agreement import agreement
from hintfarm_runtime.devices import mismatches
from hintfarm_runtime.errors import NotRunError
from hintfarm_runtime.inputs import make_arguments
from hintfarm_runtime.sizes import typical_sizes
from hintfarm_runtime.timing import time_ratio
from tests.client.compare.made_up import kernel

IDS = ValueType(element_type="i64", tensor=True, shape=[-1, -1])
MODEL = Function(name="main", arguments=[IDS, IDS, ValueType(element_type="index")])


def arguments(*hints):
    return make_arguments(MODEL, typical_sizes(MODEL, Promises([], map(parse_hint, hints))))


@pytest.mark.parametrize(
    ("hints", "shape"),
    [
        ([], (64, 64)),
        (["arg0.dim0=%48"], (96, 96)),
        (["dim0=1..32", "dim1=32..512%32"], (32, 32)),
        (["dim0=1..4", "arg1.dim1=%6", "arg1.dim1=100..%4", "other:dim1=7"], (4, 108)),
    ],
)
def test_inputs_keep_the_hints_and_agree_in_size_where_they_can(hints, shape):
    first, second, _ = arguments(*hints)
    assert first.shape == second.shape == shape


def test_integers_are_safe_indices_and_scalars_keep_their_hints():
    ids, _, scalar = arguments("arg2=10..%8")
    assert (set(ids.flat), ids.dtype, scalar) == ({0, 1}, np.int64, 16)


def test_hints_that_no_input_can_keep_together_are_named():
    with pytest.raises(NotRunError, match=r"arg0\.dim1"):
        arguments("dim1=..8", "dim1=16..")


@pytest.mark.parametrize(
    ("found", "agrees"),
    [
        ([1.0001, 1e-6, -1e30, np.nan, 2], True),
        ([1.01, 0, -1e30, np.nan, 2], False),
        ([1, 0, -1e30, 0, 2], False),
        ([1, np.nan, -1e30, np.nan, 2], False),
        ([1, 0, -np.inf, np.nan, 2], False),
        ([1, 0, -1e30, np.nan], False),
    ],
)
def test_rounding_agrees_and_nothing_else_does(found, agrees):
    expected = np.float32([1, 0, -1e30, np.nan, 2])
    assert (not agreement([expected], [np.float32(found)], None).fault) == agrees


def test_the_tolerance_follows_the_type_and_integers_have_none():
    def agrees(dtype, old, new, tolerance=None):
        return not agreement([np.array(old, dtype)], [np.array(new, dtype)], tolerance).fault

    assert agrees(ml_dtypes.bfloat16, 1, 1.02)
    assert not agrees(np.float32, 1, 1.02)
    assert agrees(np.float32, 1, 1.02, tolerance=0.05)
    assert not agrees(np.int64, 2**60, 2**60 + 1, tolerance=0.05)


def test_equal_arms_are_rarely_called_different_and_a_clear_gain_always_is():
    noise = random.Random(0)

    def ratios(factor):
        times = ([noise.lognormvariate(0, 0.05) for _ in range(20)] for _ in range(1000))
        return [time_ratio(base, [factor * time for time in next(times)]) for base in times]

    assert 0.93 < np.mean([ratio.inside_noise for ratio in ratios(1)]) < 0.99
    assert all(not ratio.inside_noise and ratio.high < 1 for ratio in ratios(0.8))


RADEON = """vendor_id: 0x1002
features: shaderFloat16=yes cooperativeMatrix=no
subgroup: minSubgroupSize=32 maxSubgroupSize=64"""


@pytest.mark.parametrize(
    ("target", "capability", "subgroup", "device", "expected"),
    [
        ("vulkan-rdna3", "Float16", 128, RADEON, []),
        ("vulkan-rdna3", "CooperativeMatrixKHR", 32, RADEON, ["lacks cooperativeMatrix"]),
        ("vulkan-rdna3", "GroupNonUniformShuffle", 16, RADEON, ["has no subgroups of 16"]),
        ("vulkan-ampere", "Shader", 32, RADEON, ["is not an NVIDIA GPU"]),
        ("vulkan+assume", "Shader", 32, RADEON, []),
        ("mi300x", "", 64, "- gpu-arch-name: gfx942:sramecc+:xnack-", []),
        ("gfx950", "", 64, "- gpu-arch-name: gfx942", ["is no gfx950"]),
    ],
)
def test_a_device_must_have_what_the_code_needs(target, capability, subgroup, device, expected):
    needs = kernel(spirv=True, capabilities=[capability])
    needs.subgroup_size = subgroup
    assert list(mismatches(parse_target(target), Report(kernels=[needs]), device)) == expected
