import shlex
import struct

import numpy as np
import pytest

from hintfarm.v1 import blob_pb2, compile_pb2, step_pb2
from hintfarm_pipelines.iree.vulkan_container import read_pipelines
from hintfarm_pipelines.steps import SHARED_FRONT_BYTES
from tests.pipelines.program.sources import FAULTS, MATMUL, iree, layers, native, vmfb
from tests.support import vulkan

PADDING = "// Padding.\n" * (SHARED_FRONT_BYTES // 10)
# It needs cooperative matrices, which fix the size of a subgroup.
HALVES = MATMUL.replace("?", "64").replace("(%rows)", "()").replace("f32", "f16")
SPEC = """
module @spec attributes {transform.with_named_sequence} {
  transform.named_sequence @tune(%root: !transform.any_op {transform.readonly}) -> !transform.any_op
      attributes {iree_codegen.tuning_spec_entrypoint} {
    %op = transform.structured.match ops{["linalg.generic", "linalg.matmul"]} in %root
        : (!transform.any_op) -> !transform.any_op
    %info = transform.param.constant #iree_codegen.compilation_info<
      lowering_config = #iree_gpu.lowering_config<{
        workgroup = [1, 128, 0], thread = [1, 1, 0], reduction = [0, 0, 4]}>,
      translation_info = #iree_codegen.translation_info<
        pipeline = #iree_gpu.pipeline<TileAndFuse> workgroup_size = [128, 1, 1] subgroup_size = 64>
    > -> !transform.any_param
    transform.annotate %op "compilation_info" = %info : !transform.any_op, !transform.any_param
    transform.yield %root : !transform.any_op
  }
}
"""


def test_a_linked_module_computes_what_one_compiled_whole_does(compile_local):
    source = layers(3) + layers(1, name="second", last="math.exp")
    result = compile_local(source, "vulkan")
    linked, whole = vulkan.load(result), vulkan.load(native(source, "vulkan"))
    for function in ("main", "second"):
        for length in (16, 64):
            x = np.linspace(-2, 2, length, dtype=np.float32)
            # The farm has a sine and a cosine of its own.
            np.testing.assert_allclose(linked(x, function=function), whole(x, function=function), 1e-6)
    assert [each.name for each in result.kernels] == [each.name for each in result.report.kernels]


def test_an_amd_module_holds_each_kernel_under_its_symbol(compile_local):
    result = compile_local(MATMUL, "gfx942")
    binaries = {each.name: each.data for each in result.artifacts}
    module = vmfb(result)
    for kernel in result.report.kernels:
        assert kernel.name.encode() + b".kd" in binaries[kernel.artifact]
        around = module.replace(binaries[kernel.artifact], b"")
        assert len(around) < len(module)
        assert kernel.name.encode() + b"\0" in around
        assert struct.pack("<3I", *kernel.workgroup_size) in around
        assert list(kernel.dispatches) == ["main_dispatch_0_matmul_Dx128x256_f32"]


def test_a_vulkan_module_asks_for_the_subgroup_size_that_iree_would(compile_local):
    def sizes(module):
        start = module.index(b"VKE1")
        (size,) = struct.unpack_from("<Q", module, start + 8)
        return [each.subgroup_size for each in read_pipelines(module[start : start + 64 + size])]

    expected = sizes(native(HALVES, "vulkan-rdna3"))
    assert all(expected)
    assert sizes(vmfb(compile_local(HALVES, "vulkan-rdna3"))) == expected


def test_targets_share_the_front_end_of_a_large_source(split):
    amd, other = (split(MATMUL + PADDING, target, hints=["dim0=%8"]).steps for target in ("gfx942", "vulkan"))
    assert [each.kind for each in amd] == [step_pb2.STEP_KIND_FRONT]
    assert amd == other
    assert amd != split(MATMUL + PADDING, hints=["dim0=%16"]).steps


def test_the_shared_front_end_gives_the_same_bytes(compile_local):
    small, large = (compile_local(each, "vulkan", hints=["dim0=%8"]) for each in (MATMUL, MATMUL + PADDING))
    assert vmfb(small)
    assert small.artifacts == large.artifacts


@pytest.mark.parametrize("as_bytecode", [False, True])
def test_embedded_weights_pass_through_every_step(compile_local, as_bytecode):
    weights = np.arange(8192, dtype=np.float32)
    source = f"""
    func.func @main(%x: tensor<8192xf32>) -> tensor<8192xf32> {{
      %w = arith.constant dense_resource<w> : tensor<8192xf32>
      %y = arith.addf %x, %w : tensor<8192xf32>
      return %y : tensor<8192xf32>
    }}
    {{-# dialect_resources: {{ builtin: {{ w: "0x40000000{weights.tobytes().hex()}" }} }} #-}}"""
    saved = iree("iree-opt", source, "--emit-bytecode") if as_bytecode else source
    result = compile_local(saved, "vulkan", flags=[f"--iree-vm-emit-polyglot-zip={str(as_bytecode).lower()}"])
    np.testing.assert_array_equal(vulkan.run(result, weights), 2 * weights)


def test_constants_are_evaluated_at_compile_time(compile_local):
    table = np.arange(256, dtype=np.float32)
    source = f"""
    func.func @main(%x: tensor<256xf32>) -> tensor<256xf32> {{
      %table = arith.constant dense<"0x{table.tobytes().hex()}"> : tensor<256xf32>
      %empty = tensor.empty() : tensor<256xf32>
      %squares = linalg.map {{ arith.mulf }} ins(%table, %table : tensor<256xf32>, tensor<256xf32>)
          outs(%empty : tensor<256xf32>)
      %y = arith.addf %x, %squares : tensor<256xf32>
      return %y : tensor<256xf32>
    }}"""
    result = compile_local(source, "vulkan")
    assert (table * table).tobytes() in vmfb(result)
    np.testing.assert_array_equal(vulkan.run(result, table), table + table * table)


def test_a_tuning_spec_is_applied(compile_local):
    result = compile_local(MATMUL, "gfx942", tuning_spec=SPEC)
    assert [list(each.workgroup_size) for each in result.report.kernels] == [[128, 1, 1]], result.failure


def test_a_failed_kernel_is_named_placed_and_can_be_reproduced(compile_local):
    source = (FAULTS / "shared_memory_tuned_matmul.mlir").read_text() + layers(0, name="sibling")
    result = compile_local(source, "gfx942")
    failure, (reproducer,) = result.failure, result.artifacts
    assert [each.HasField("failure") for each in result.kernels] == [True, False, False]
    assert failure.kernel == result.kernels[0].name
    assert failure.message.startswith("line 10, column 8: ")
    assert failure.diagnostics[0].position.line == 10
    assert (reproducer.name, reproducer.kind) == (f"{failure.kernel}.mlir", blob_pb2.ARTIFACT_KIND_REPRODUCER)
    tool, name, *flags = shlex.split(failure.reproduce)
    assert name == reproducer.name
    with pytest.raises(AssertionError, match="131072 bytes of shared memory"):
        iree(tool, reproducer.data, *flags)


def test_a_crash_in_the_shared_front_end_says_where_and_how_to_see_it(compile_local):
    failure = compile_local((FAULTS / "crash_torch_i8_cast.mlir").read_text() + PADDING, "gfx942").failure
    assert failure.kind == compile_pb2.FAILURE_KIND_CRASH
    assert "in stage 'input'" in failure.message
    assert "--iree-rocm-target=gfx942" in failure.reproduce
