from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hintfarm_core.targets import TARGETS
from hintfarm_pipelines.binaries import BinaryError, finish, read_kernel
from hintfarm_pipelines.binaries.amd_chips import Generation
from hintfarm_pipelines.binaries.amd_instructions import instruction_mix

MATMUL = "main_dispatch_0_matmul_128x128x128_f16xf16xf32"
BACKENDS = pytest.mark.parametrize("target", ["gfx942", "vulkan-rdna3"])
# Both formats keep what steers a reader near their ends.
PLACES = st.integers(-1200, 2000) | st.integers(0, 1 << 20)
PATCHES = st.sampled_from([b"\0", b"\1", b"\xff", b"\0" * 4, b"\xff" * 4, b"\xff" * 8]) | st.binary(
    max_size=8
)


def read(target, binary):
    return read_kernel(TARGETS[target], finish(TARGETS[target], binary), MATMUL)


@BACKENDS
@settings(max_examples=400)
@given(damage=st.lists(st.tuples(PLACES, PATCHES), min_size=1, max_size=6))
def test_a_patched_binary_is_read_or_refused(stock_matmul, target, damage):
    binary = bytearray(stock_matmul(target))
    for place, patch in damage:
        start = place % len(binary)
        binary[start : start + len(patch)] = patch
    with suppress(BinaryError):
        assert read(target, bytes(binary)).name == MATMUL


@BACKENDS
@given(share=st.floats(0, 0.99))
def test_a_binary_that_is_cut_short_is_refused(stock_matmul, target, share):
    binary = stock_matmul(target)
    with pytest.raises(BinaryError):
        read(target, binary[: int(len(binary) * share)])


@BACKENDS
@given(noise=st.binary(max_size=200))
def test_noise_is_refused(target, noise):
    with pytest.raises(BinaryError, match="damaged"):
        read(target, noise)


@given(generation=st.sampled_from(Generation), code=st.binary(max_size=64))
def test_any_machine_code_is_counted_or_refused(generation, code):
    with suppress(BinaryError):
        assert instruction_mix(code, generation).total <= len(code) // 4
