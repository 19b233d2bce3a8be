"""Vulkan targets that are given by features and limits, or by a product's name."""

import numpy as np
import pytest

from hintfarm import RequestError
from hintfarm._local_devices import local_target
from hintfarm_core.targets import parse_target
from tests.pipelines.fast_paths import cases as make
from tests.pipelines.fast_paths.test_results import check
from tests.pipelines.kernel.handwritten import only_kernel
from tests.pipelines.program.sources import MATMUL
from tests.support import devices


def test_local_describes_llvmpipe_and_its_cooperative_matrices_run(compile_local):
    cases = {"product": make.contraction("mk,kn->mn", (), element="f16", m=16, k=16, n=16)}
    target = local_target("local")
    assert parse_target(target).device.subgroup == (8,)
    result = compile_local(make.module_of(cases), target)
    assert only_kernel(result).instructions.matrix
    check(devices.load(result), "product", cases["product"])


def test_a_device_has_one_name_however_it_is_spelt():
    names = {
        parse_target(each).name
        for each in ("vulkan+f16+subgroup32+threads256", " VULKAN+threads256+subgroup32+f16")
    }
    assert names == {"vulkan+subgroup32+threads256+f16"}


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("vulkan+f16", "needs its subgroup size"),
        ("vulkan+subgroup24", "power of two"),
        ("vulkan+subgroup32+threads64", "must be from 128"),
        ("vulkan+subgroup32+fast", "is no feature or limit"),
        ("vulkan+subgroup32+matrix16x16x16.f32", "needs +f16+storage16"),
        ("vulkan-rdna3+f16", "only `vulkan` takes features"),
    ],
)
def test_a_wrong_description_is_refused(target, message):
    with pytest.raises(RequestError) as raised:
        parse_target(target)
    assert message in str(raised.value)


def test_a_product_name_that_iree_knows_compiles(compile_local):
    result = compile_local(MATMUL, "rtx4090", hints=["dim0=2..16"])
    assert only_kernel(result).configuration == "fast paths"
    assert (devices.load(result)(np.ones((3, 256), "f"), np.ones((256, 128), "f")) == 256).all()
