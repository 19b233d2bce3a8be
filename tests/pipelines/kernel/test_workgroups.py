"""Workgroup sizes and counts."""

import numpy as np
import pytest

import hintfarm
from hintfarm.v1.kernel_report_pb2 import LOOP_ACTION_INLINED
from tests.pipelines.kernel.handwritten import (
    FAULTS,
    artifact,
    codes,
    dispatch,
    llvm_ir,
    native,
    only_kernel,
    store,
)
from tests.support import vulkan

BY_THREAD = "%id = gpu.thread_id x" + store("%k0", "%id")

TILED = """
!type = tensor<1000xf32>
!in = !iree_tensor_ext.dispatch.tensor<readonly:!type>
!out = !iree_tensor_ext.dispatch.tensor<writeonly:!type>
#layout = #hal.pipeline.layout<bindings = [
    #hal.pipeline.binding<storage_buffer, ReadOnly>, #hal.pipeline.binding<storage_buffer>]>
hal.executable.source public @double {
  hal.executable.export public @double ordinal(0) layout(#layout)
      count(%device: !hal.device) -> (index, index, index) {
    %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice()
    hal.return %x, %y, %z : index, index, index
  } <workgroup_size = [THREADS : index, 1 : index, 1 : index]>
  builtin.module {
    func.func @double() {
      %in = hal.interface.binding.subspan layout(#layout) binding(0) : !in
      %out = hal.interface.binding.subspan layout(#layout) binding(1) : !out
      %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0], sizes = [1000], strides = [1]
          : !in -> !type
      %empty = tensor.empty() : !type
      %y = linalg.map { arith.addf } ins(%x, %x : !type, !type) outs(%empty : !type)
      iree_tensor_ext.dispatch.tensor.store %y, %out, offsets = [0], sizes = [1000], strides = [1]
          : !type -> !out
      return
    }
  }
}
"""

# Launches a raw SPIR-V kernel.
LAUNCHER = """
func.func @main(%x: tensor<1000xf32>) -> tensor<1000xf32> {{
  %y = hal.dispatch.extern "double"(%x) : (tensor<1000xf32>) -> tensor<1000xf32>
    count(%device: !hal.device) -> (index, index, index) {{
      %count = arith.constant {count} : index
      %c1 = arith.constant 1 : index
      hal.return %count, %c1, %c1 : index, index, index
    }}
    layout(#hal.pipeline.layout<bindings = [
        #hal.pipeline.binding<storage_buffer, ReadOnly>, #hal.pipeline.binding<storage_buffer>]>)
    objects({{
      #hal.executable.target<"vulkan-spirv", "vulkan-spirv-fb"> ordinal(0) =
          [#hal.executable.object<{{path = "{path}"}}>]
    }})
  return %y : tensor<1000xf32>
}}
"""

# The workload has the number of columns twice. IREE merges the two, and then takes the second for the rows.
REPEATED_WORKLOAD = """
!type = tensor<?x?xf32>
flow.executable private @double {
  flow.executable.export public @double workgroups(%a: index, %b: index, %c: index) -> (index, index, index) {
    %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice(%a, %b, %c)
    flow.return %x, %y, %z : index, index, index
  }
  builtin.module {
    func.func @double(%rows: index, %columns: index, %again: index,
        %from: !iree_tensor_ext.dispatch.tensor<readonly:!type>,
        %to: !iree_tensor_ext.dispatch.tensor<writeonly:!type>) {
      %m = iree_tensor_ext.dispatch.workload.ordinal %rows, 0 : index
      %k = iree_tensor_ext.dispatch.workload.ordinal %columns, 1 : index
      %n = iree_tensor_ext.dispatch.workload.ordinal %again, 2 : index
      %in = flow.dispatch.tie_shape %from : !iree_tensor_ext.dispatch.tensor<readonly:!type>{%m, %k}
      %out = flow.dispatch.tie_shape %to : !iree_tensor_ext.dispatch.tensor<writeonly:!type>{%m, %n}
      %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0, 0], sizes = [%m, %n], strides = [1, 1]
          : !iree_tensor_ext.dispatch.tensor<readonly:!type>{%m, %k} -> !type
      %empty = tensor.empty(%m, %n) : !type
      %y = linalg.map { arith.addf } ins(%x, %x : !type, !type) outs(%empty : !type)
      iree_tensor_ext.dispatch.tensor.store %y, %out, offsets = [0, 0], sizes = [%m, %n], strides = [1, 1]
          : !type -> !iree_tensor_ext.dispatch.tensor<writeonly:!type>{%m, %n}
      return
    }
  }
}
func.func @main(%x: !type) -> !type {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : !type
  %n = tensor.dim %x, %c1 : !type
  %y = flow.dispatch @double::@double[%m, %n, %n](%m, %n, %n, %x)
      : (index, index, index, !type{%m, %n}) -> !type{%m, %n}
  return %y : !type
}
"""


@pytest.mark.parametrize("target", ["gfx942", "vulkan-ampere"])
def test_a_stated_size_is_the_binarys(compile_local, target):
    result = compile_local(dispatch(BY_THREAD, size=(48, 2, 1)), target, intermediates=True)
    kernel = only_kernel(result)
    assert list(kernel.workgroup_size) == [48, 2, 1]
    assert [(each.name, each.range.max) for each in kernel.ids] == [("thread_id.x", 47)]
    if target == "gfx942":
        assert kernel.rocdl.max_flat_workgroup_size == 96
        assert '"amdgpu-flat-work-group-size"="96,96"' in llvm_ir(result)


def test_stock_says_that_it_ignored_a_stated_size(compile_local):
    kernel = only_kernel(compile_local(dispatch(BY_THREAD, size=(64, 1, 1)), "vulkan", pipeline="stock"))
    assert (list(kernel.workgroup_size), codes(kernel)) == ([1, 1, 1], ["workgroup-size-ignored"])


@pytest.mark.parametrize("pipeline", ["ranges", "stock"])
def test_too_many_threads_fail_with_both_numbers(compile_local, pipeline):
    message = compile_local(
        FAULTS / "workgroup_2048_threads.mlir", "gfx942", pipeline=pipeline
    ).failure.message
    assert "2048 threads" in message and "1024" in message


def test_too_many_threads_along_one_axis_fail(compile_local):
    message = compile_local(dispatch(BY_THREAD, size=(1, 1, 128)), "vulkan").failure.message
    assert "128 threads along z" in message and "1 to 64" in message


def test_an_export_without_a_count_region_reads_its_real_workgroup_id(compile_local):
    source = dispatch("%id = hal.interface.workgroup.id[0] : index" + store("%k0", "%id"), count="")
    assert "@llvm.amdgcn.workgroup.id.x" in llvm_ir(compile_local(source, "gfx942", intermediates=True))
    stock = compile_local(source, "gfx942", pipeline="stock", intermediates=True)
    assert "@llvm.amdgcn.workgroup.id.x" not in llvm_ir(stock)
    assert codes(only_kernel(stock)) == ["one-workgroup-assumed"]


def test_a_misnumbered_workload_is_corrected_before_its_loop_goes(compile_local):
    x = np.arange(2 * 500, dtype=np.float32).reshape(2, 500)
    kernels = {}
    for pipeline in ("ranges", "stock"):
        result = compile_local(
            REPEATED_WORKLOAD, "vulkan", pipeline=pipeline, hints=["dim0=1..8", "dim1=1..512"]
        )
        np.testing.assert_array_equal(vulkan.run(result, x), x + x)
        kernels[pipeline] = only_kernel(result)
    assert [loop.action for loop in kernels["ranges"].loops] == [LOOP_ACTION_INLINED]
    assert (codes(kernels["ranges"]), codes(kernels["stock"])) == ([], [])
    assert kernels["stock"].loops[0].max_trips == 1
    counts = [hintfarm.workgroup_count(each, x.shape) for each in kernels.values()]
    assert counts == [(4, 1, 1), (16, 1, 1)]


@pytest.mark.parametrize("threads", [24, 128])
def test_a_stated_size_holds_for_a_kernel_that_iree_tiles(compile_local, tmp_path, threads):
    result = compile_local(TILED.replace("THREADS", str(threads)), "vulkan")
    kernel = only_kernel(result)
    assert list(kernel.workgroup_size) == [threads, 1, 1]
    (tmp_path / "double.spv").write_bytes(artifact(result, ".spv"))
    launcher = LAUNCHER.format(count=hintfarm.workgroup_count(kernel, [])[0], path=tmp_path / "double.spv")
    x = np.arange(1000, dtype=np.float32)
    module = native("-", "--iree-hal-target-device=vulkan", source=launcher)
    np.testing.assert_array_equal(vulkan.run(module, x), x + x)
