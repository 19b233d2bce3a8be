"""The tests' own check of Vulkan usage."""

import subprocess
import sys
from pathlib import Path

from iree.compiler import compile_str

# Stock IREE launches more workgroups for a long tensor than Vulkan allows, and lavapipe runs them anyway.
DOUBLE = """
func.func @double_SIZE(%x: tensor<SIZExf32>) -> tensor<SIZExf32> {
  %y = arith.addf %x, %x : tensor<SIZExf32>
  return %y : tensor<SIZExf32>
}
"""
TESTS = """
import pathlib, numpy, pytest
from tests.support import vulkan

@pytest.mark.parametrize("size", [8, 2**24, 8])
def test_double(size):
    module = pathlib.Path(__file__).with_name("module.vmfb").read_bytes()
    assert (vulkan.run(module, numpy.ones(size, "f"), function=f"double_{size}") == 2).all()
"""


def test_a_validation_message_fails_the_test_that_caused_it_and_no_other(tmp_path):
    source = DOUBLE.replace("SIZE", "8") + DOUBLE.replace("SIZE", str(2**24))
    (tmp_path / "module.vmfb").write_bytes(
        compile_str(source, extra_args=["--iree-hal-target-device=vulkan"])
    )
    (tmp_path / "test_inner.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.validation", tmp_path / "test_inner.py"]
    printed = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True).stdout
    assert "1 failed, 2 passed" in printed, f"is the layer where scripts/run.py puts it?\n{printed}"
    assert "test_double[16777216]" in printed
    assert "VUID-vkCmdDispatch-groupCountX-00386" in printed
