import pytest

from benchmarks.gemms import Shape, mlir

ATTENTION = """
!t = tensor<2x32x32xf32>
func.func @main(%q: !t, %k: !t, %v: !t) -> !t {
  %scale = arith.constant 1.0 : f32
  %empty = tensor.empty() : !t
  %y = iree_linalg_ext.attention <indexing_maps = [
      affine_map<(b, m, n, d, k) -> (b, m, d)>, affine_map<(b, m, n, d, k) -> (b, k, d)>,
      affine_map<(b, m, n, d, k) -> (b, k, n)>, affine_map<(b, m, n, d, k) -> ()>,
      affine_map<(b, m, n, d, k) -> (b, m, n)>]>
      ins(%q, %k, %v, %scale : !t, !t, !t, f32) outs(%empty : !t) {
  ^bb0(%score: f32):
    iree_linalg_ext.yield %score : f32
  } -> !t
  return %y : !t
}"""
HALVES = mlir(Shape("halves", 256, 256, 256, False, True, "f16", "f32", "f16"))


@pytest.mark.parametrize(
    ("source", "able", "cause"),
    [
        (ATTENTION, "gfx942", "SPIR-V backend cannot compile attention"),
        (HALVES, "vulkan-rdna3", "The portable target has no f16"),
    ],
    ids=["attention", "f16"],
)
def test_what_a_target_cannot_do_is_said_plainly(compile_local, source, able, cause):
    assert cause in compile_local(source, "vulkan").failure.message
    assert not compile_local(source, able).HasField("failure")
