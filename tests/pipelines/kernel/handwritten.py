"""Small dispatches whose code the test writes itself."""

import subprocess
from importlib.metadata import distribution
from pathlib import Path

FAULTS = Path(__file__).parents[2] / "fixtures" / "faults"
ONE_WORKGROUP = """count(%device: !hal.device) -> (index, index, index) {
    %c1 = arith.constant 1 : index
    hal.return %c1, %c1, %c1 : index, index, index
  }"""


def dispatch(body, count=ONE_WORKGROUP, size=None):
    """`body` can use the push constants %k0 and %k1, and `store`."""
    stated = f"<workgroup_size = [{', '.join(f'{each} : index' for each in size)}]>" if size else ""
    return f"""
#layout = #hal.pipeline.layout<constants = 2, bindings = [#hal.pipeline.binding<storage_buffer>]>
hal.executable.source public @kernel {{
  hal.executable.export public @main ordinal(0) layout(#layout) {count} {stated}
  builtin.module {{
    func.func @main() {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %out = hal.interface.binding.subspan layout(#layout) binding(0) offset(%c0) : memref<64xi32>
      %k0 = hal.interface.constant.load layout(#layout) ordinal(0) : i32
      %k1 = hal.interface.constant.load layout(#layout) ordinal(1) : i32
      {body}
      return
    }}
  }}
}}"""


def store(value, place="%c0"):
    return f"\nmemref.store {value}, %out[{place}] : memref<64xi32>\n"


def only_kernel(result):
    assert not result.HasField("failure"), result.failure.message
    (kernel,) = result.report.kernels
    return kernel


def codes(kernel):
    return [warning.code for warning in kernel.warnings]


def artifact(result, suffix):
    return next(each.data for each in result.artifacts if each.name.endswith(suffix))


def llvm_ir(result):
    return "\n".join(
        line for line in artifact(result, ".ll").decode().splitlines() if not line.startswith(";")
    )


def native(*arguments, source=""):
    """What IREE's own compiler writes."""
    program = distribution("iree-base-compiler").locate_file("iree/compiler/_mlir_libs/iree-compile")
    return subprocess.run(
        [program, *arguments], input=source.encode(), stdout=subprocess.PIPE, check=True
    ).stdout
