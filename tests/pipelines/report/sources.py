"""Small sources for the tests of reports and binaries."""

LAYOUT = "#hal.pipeline.layout<constants = 3, bindings = [#hal.pipeline.binding<storage_buffer>]>"
ONE_WORKGROUP = """count(%device: !hal.device) -> (index, index, index) {
  %one = arith.constant 1 : index
  hal.return %one, %one, %one : index, index, index
}"""


def dispatch(body, count=ONE_WORKGROUP):
    """A kernel with three push constants, %w0 to %w2, that stores the i32 `%result` of its body."""
    loads = "\n".join(
        f"%w{n} = hal.interface.constant.load layout({LAYOUT}) ordinal({n}) : i32" for n in range(3)
    )
    return f"""
hal.executable.source public @kernel {{
  hal.executable.export public @main ordinal(0) layout({LAYOUT}) {count}
  builtin.module {{
    func.func @main() {{
      %c0 = arith.constant 0 : index
      %out = hal.interface.binding.subspan layout({LAYOUT}) binding(0) offset(%c0) : memref<4xi32>
      {loads}
      {body}
      memref.store %result, %out[%c0] : memref<4xi32>
      return
    }}
  }}
}}"""


def matmul(m=128, n=128, k=128, element="f16", name="main"):
    """Only M and K may be "?"."""
    a, b, c = f"tensor<{m}x{k}x{element}>", f"tensor<{k}x{n}x{element}>", f"tensor<{m}x{n}xf32>"
    return f"""
func.func @{name}(%a: {a}, %b: {b}) -> {c} {{
  %c0 = arith.constant 0 : index
  %m = tensor.dim %a, %c0 : {a}
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty({"%m" if m == "?" else ""}) : {c}
  %sum = linalg.fill ins(%zero : f32) outs(%empty : {c}) -> {c}
  %c = linalg.matmul ins(%a, %b : {a}, {b}) outs(%sum : {c}) -> {c}
  return %c : {c}
}}"""


def only_kernel(result):
    assert not result.HasField("failure"), result.failure
    (kernel,) = result.report.kernels
    return kernel


def warnings_of(kernel):
    return {each.code: each.message for each in kernel.warnings}
