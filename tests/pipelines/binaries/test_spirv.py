"""Needs SPIRV-Tools from 2024 or later: older releases do not know KHR cooperative matrices."""

import re
import subprocess

import numpy as np
import pytest

from hintfarm.v1.blob_pb2 import ARTIFACT_KIND_SPIRV
from hintfarm_core.targets import SPIRV, TARGETS
from hintfarm_pipelines.binaries import BinaryError, finish, read_kernel
from tests.pipelines.report.sources import matmul, only_kernel
from tests.support import slow, vulkan

RDNA3 = TARGETS["vulkan-rdna3"]
MATMUL = "main_dispatch_0_matmul_128x128x128_f16xf16xf32"


def tool(name, data, *flags):
    return subprocess.run([f"spirv-{name}", *flags, "-"], input=data, capture_output=True)


def complaint(binary, environment="vulkan1.3"):
    run = tool("val", binary, "--target-env", environment)
    return run.stderr.decode() if run.returncode else ""


def listing(binary):
    run = tool("dis", binary)
    assert run.returncode == 0, run.stderr
    return run.stdout.decode()


def compiled(result):
    assert not result.HasField("failure"), result.failure
    (binary,) = (each.data for each in result.artifacts if each.kind == ARTIFACT_KIND_SPIRV)
    return binary


@pytest.mark.parametrize(
    "target",
    [
        *(
            name if name.startswith("vulkan") else slow(name)
            for name, each in TARGETS.items()
            if each.backend == SPIRV
        ),
        "vulkan-rdna3+assume",
    ],
)
def test_a_matmul_is_valid_on_every_vulkan_target(compile_local, target):
    # A static f16 one has cooperative matrices where the target does; a dynamic one has hints.
    source = matmul("?" if "+" in target else 64, 64, 64, element="f32" if target == "vulkan" else "f16")
    result = compile_local(source, target)
    environment = "vulkan1.1" if target == "vulkan" else "vulkan1.3"
    assert complaint(compiled(result), environment) == ""


def test_a_valid_module_keeps_its_bytes(stock_matmul):
    stock = stock_matmul("vulkan", "f32")
    assert complaint(stock, "vulkan1.1") == ""
    assert finish(TARGETS["vulkan"], stock) == stock
    repaired = finish(RDNA3, stock_matmul("vulkan-rdna3"))
    assert finish(RDNA3, repaired) == repaired


def test_too_low_a_version_is_raised_and_nothing_else_changes(stock_matmul):
    stock = stock_matmul("vulkan-rdna3", "f32")
    repaired = finish(RDNA3, stock)
    assert complaint(stock) != ""
    assert complaint(repaired) == ""
    assert repaired[8:] == stock[8:]


def test_a_repaired_module_still_computes_its_result(compile_local):
    # llvmpipe has all that this target's float32 kernels need.
    result = compile_local(matmul(32, 32, 32, element="f32"), "vulkan-rdna2")
    assert only_kernel(result).spirv.version == "1.4"
    a, b = np.random.default_rng(0).integers(-4, 4, (2, 32, 32)).astype(np.float32)
    np.testing.assert_array_equal(vulkan.run(result, a, b), a @ b)


def test_under_the_vulkan_memory_model_workgroup_memory_stays_shared(stock_matmul):
    stock = stock_matmul("vulkan-rdna3")
    repaired = finish(RDNA3, stock)
    assert "VulkanMemoryModel" in complaint(stock)
    assert complaint(repaired) == ""
    text = listing(repaired)
    assert "OpMemoryModel Logical Vulkan" in text
    shared = set(re.findall(r"(%\w+) = Op\w+ %_ptr_Workgroup", text))
    seen = set()
    for line in text.splitlines():
        if access := re.search(r"Op(\w*Load\w*) %\w+ (%\w+)|Op(\w*Store\w*) (%\w+)", line):
            name, pointer = filter(None, access.groups())
            mark = f"MakePointer{'Visible' if 'Load' in name else 'Available'}|NonPrivatePointer"
            assert (mark in line) == (pointer in shared), line
            seen.add((name, pointer in shared))
    assert {("Store", True), ("CooperativeMatrixLoadKHR", True), ("Load", False)} <= seen


def test_device_scope_becomes_its_equal_in_the_vulkan_memory_model():
    source = """
        OpCapability Shader
        OpCapability CooperativeMatrixKHR
        OpExtension "SPV_KHR_cooperative_matrix"
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main" %counter
        OpExecutionMode %main LocalSize 1 1 1
        %void = OpTypeVoid
        %signature = OpTypeFunction %void
        %word = OpTypeInt 32 0
        %pointer = OpTypePointer Workgroup %word
        %counter = OpVariable %pointer Workgroup
        %relaxed = OpConstant %word 0
        %one = OpConstant %word 1
        %main = OpFunction %void None %signature
        %entry = OpLabel
        %before = OpAtomicIAdd %word %counter %one %relaxed %one
        OpReturn
        OpFunctionEnd"""
    repaired = finish(RDNA3, tool("as", source.encode(), "-o", "-").stdout)
    assert complaint(repaired) == ""
    assert re.search(r"OpAtomicIAdd %uint %\w+ %uint_5 %uint_0 %uint_1", listing(repaired))


def test_the_figures_are_those_of_the_disassembly(stock_matmul):
    binary = finish(RDNA3, stock_matmul("vulkan-rdna3"))
    kernel, text = read_kernel(RDNA3, binary, MATMUL), listing(binary)
    assert f"; Version: {kernel.spirv.version}\n" in text
    assert "LocalSize {} {} {}\n".format(*kernel.workgroup_size) in text
    assert kernel.spirv.capabilities == re.findall(r"OpCapability (\w+)", text)
    assert kernel.spirv.extensions == re.findall(r'OpExtension "(\w+)"', text)
    assert kernel.code_size == len(binary)
    assert (kernel.flags.nsw, kernel.flags.nuw) == (text.count("NoSignedWrap"), text.count("NoUnsignedWrap"))
    assert kernel.instructions.matrix == text.count("OpCooperativeMatrixMulAddKHR") > 0
    assert kernel.instructions.branches == text.count("OpBranch")
    assert kernel.instructions.total == sum(kernel.instructions.classes.values())
    assert "other" not in kernel.instructions.classes
    variables = re.findall(r"OpVariable %_ptr_Workgroup_(\w+)", text)
    sizes = [re.search(rf"%{each} = OpTypeStruct %_arr_v4float_uint_(\d+)", text)[1] for each in variables]
    assert kernel.spirv.workgroup_memory_bytes == 16 * sum(map(int, sizes)) > 0


def test_a_missing_entry_point_is_named(stock_matmul):
    with pytest.raises(BinaryError, match=f"no entry point 'other'; it has {MATMUL}"):
        read_kernel(RDNA3, stock_matmul("vulkan-rdna3"), "other")
