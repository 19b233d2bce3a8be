"""Small sources, and the stock compiler to compare with."""

import subprocess
from pathlib import Path

from iree.compiler import _mlir_libs

from hintfarm.v1 import blob_pb2
from hintfarm_core.targets import parse_target
from hintfarm_pipelines.iree.flags import target_flags

ROOT = Path(__file__).parents[3]
FAULTS = ROOT / "tests/fixtures/faults"
MATMUL = (ROOT / "examples/matmul.mlir").read_text()
DISPATCH = (ROOT / "examples/dispatch.mlir").read_text()

TORCH = """
func.func @main(%a: !torch.vtensor<[?],f32>, %unused: !torch.vtensor<[3],si32>, %b: !torch.vtensor<[?],f32>)
    -> !torch.vtensor<[?],f32> attributes {torch.assume_strict_symbolic_shapes} {
  %s = torch.symbolic_int "s" {min_val = 4, max_val = 64} : !torch.int
  torch.bind_symbolic_shape %a, [%s], affine_map<()[s0] -> (s0)> : !torch.vtensor<[?],f32>
  torch.bind_symbolic_shape %b, [%s], affine_map<()[s0] -> (s0)> : !torch.vtensor<[?],f32>
  %y = torch.aten.mul.Tensor %a, %b
      : !torch.vtensor<[?],f32>, !torch.vtensor<[?],f32> -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}
"""


def layers(count, name="main", last="math.tanh", hint="umin = 16, umax = 64, udiv = 16"):
    """Layers that are kept apart, so that each reads and writes another part of one buffer."""
    lines = [
        f"func.func @{name}(%input: tensor<?xf32>) -> tensor<?xf32> {{",
        "  %c0 = arith.constant 0 : index",
        "  %length = tensor.dim %input, %c0 : tensor<?xf32>",
        f"  %n = util.assume.int %length<{hint}> : index",
        "  %x0 = flow.tensor.tie_shape %input : tensor<?xf32>{%n}",
    ]
    for place, operation in enumerate(["math.sin", *["math.cos"] * count, last]):
        lines += [
            f"  %x{place + 1} = flow.dispatch.region -> (tensor<?xf32>{{%n}}) {{",
            "    %empty = tensor.empty(%n) : tensor<?xf32>",
            f"    %y = linalg.map {{ {operation} }} ins(%x{place} : tensor<?xf32>)",
            "        outs(%empty : tensor<?xf32>)",
            "    flow.return %y : tensor<?xf32>",
            "  }",
        ]
    return "\n".join([*lines, f"  return %x{count + 2} : tensor<?xf32>", "}", ""])


def iree(tool, source, *flags):
    program = Path(_mlir_libs.__path__[0]) / tool
    data = source.encode() if isinstance(source, str) else source
    done = subprocess.run([program, "-", "--mlir-disable-threading", *flags], input=data, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def native(source, target, *flags):
    return iree("iree-compile", source, *target_flags(parse_target(target)), *flags)


def artifact(result, kind):
    assert not result.HasField("failure"), result.failure
    (only,) = (each for each in result.artifacts if each.kind == kind)
    return only


def vmfb(result):
    return artifact(result, blob_pb2.ARTIFACT_KIND_MODULE).data
