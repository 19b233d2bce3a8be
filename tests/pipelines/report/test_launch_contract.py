import numpy as np
import pytest

from hintfarm import RequestError, workgroup_count
from tests.pipelines.report.sources import dispatch, matmul, only_kernel
from tests.support import vulkan

# The kernel writes down the counts that the host launched it with.
TELLS_ITS_COUNT = """
stream.executable private @teller {
  stream.executable.export public @tell workgroups(%m: index, %n: index) -> (index, index, index) {
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %c9 = arith.constant 9 : index
    %x = affine.min affine_map<(d0)[s0] -> (d0 ceildiv 4 + s0 mod 3, 7)>(%m)[%n]
    %difference = arith.subi %m, %n : index
    %third = arith.divsi %difference, %c3 : index
    %y = arith.addi %third, %c9 : index
    %half = arith.shrui %n, %c1 : index
    %z = arith.maxui %half, %c1 : index
    stream.return %x, %y, %z : index, index, index
  }
  builtin.module {
    func.func @tell(%binding: !stream.binding) {
      %c0 = arith.constant 0 : index
      %out = stream.binding.subspan %binding[%c0] : !stream.binding -> memref<3xi32>
      %x = stream.dispatch.workgroup.count[0] : index
      %y = stream.dispatch.workgroup.count[1] : index
      %z = stream.dispatch.workgroup.count[2] : index
      %x32 = arith.index_cast %x : index to i32
      %y32 = arith.index_cast %y : index to i32
      %z32 = arith.index_cast %z : index to i32
      affine.store %x32, %out[0] : memref<3xi32>
      affine.store %y32, %out[1] : memref<3xi32>
      affine.store %z32, %out[2] : memref<3xi32>
      return
    }
  }
}
func.func @main(%m: index, %n: index) -> tensor<3xi32> {
  %counts = flow.dispatch @teller::@tell[%m, %n]() : () -> tensor<3xi32>
  return %counts : tensor<3xi32>
}"""


def test_the_count_is_the_one_that_the_host_launches(compile_local):
    result = compile_local(TELLS_ITS_COUNT, "vulkan")
    kernel, call = only_kernel(result), vulkan.load(result)
    for workload in [(1, 1), (4, 2), (5, 9), (2, 16), (30, 7), (17, 24)]:
        np.testing.assert_array_equal(call(*workload), workgroup_count(kernel, [], workload))
    with pytest.raises(RequestError, match="pass `workload`"):
        workgroup_count(kernel, [])


def test_the_count_follows_from_the_constants_and_a_broken_hint_is_refused(compile_local):
    kernel = only_kernel(compile_local(matmul("?", element="f32"), "gfx1100", hints=["arg0.dim0=1..4096"]))
    assert kernel.constant_count == 1
    counts = [np.prod(workgroup_count(kernel, [rows])) for rows in (1, 1024, 2048, 4096)]
    assert 0 < counts[0] < counts[1] == counts[2] / 2 == counts[3] / 4
    with pytest.raises(RequestError, match=r"4097 breaks the hint const0=1\.\.4096"):
        workgroup_count(kernel, [4097])


def test_a_workload_in_two_constants_is_joined(compile_local):
    kernel = only_kernel(compile_local(matmul("?", element="f32"), "gfx1100"))
    assert kernel.constant_count == 2
    assert workgroup_count(kernel, [5, 1]) == workgroup_count(kernel, [0, 0], [2**32 + 5])
    assert workgroup_count(kernel, [5, 1]) != workgroup_count(kernel, [5, 0])


BITWISE_COUNT = """count(%device: !hal.device, %n: index) -> (index, index, index) {
  %c5 = arith.constant 5 : index
  %x = arith.xori %n, %c5 : index
  hal.return %x, %c5, %c5 : index, index, index
}"""


@pytest.mark.parametrize(
    ("count", "cause"), [("", "no count region"), (BITWISE_COUNT, "arith.xori")], ids=["none", "xor"]
)
def test_a_count_that_cannot_be_given_says_why(compile_local, count, cause):
    kernel = only_kernel(compile_local(dispatch("%result = arith.addi %w0, %w1 : i32", count), "vulkan"))
    assert not kernel.launch.workgroup_count
    with pytest.raises(RequestError, match=cause):
        workgroup_count(kernel, [0, 0, 0])
