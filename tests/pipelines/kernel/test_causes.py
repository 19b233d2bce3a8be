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


def test_what_a_target_cannot_do_is_said_plainly(compile_local):
    failure = compile_local(ATTENTION, "vulkan", pipeline="stock").failure
    assert "SPIR-V backend cannot compile attention" in failure.message
    assert not compile_local(ATTENTION, "gfx942", pipeline="stock").HasField("failure")
    assert not compile_local(ATTENTION, "vulkan").HasField("failure")
