"""Tuning specs in the form that IREE's tuner writes, and a model for them."""

from tests.pipelines.report.sources import matmul

# Three kernels, for M of 128, 256 and 512.
MODEL = "\n".join(matmul(m, name=f"rows{m}") for m in (128, 256, 512))
MFMA = "mma_kind = #iree_gpu.mma_layout<MFMA_F32_16x16x16_F16>, promote_operands = [0, 1]"


def configuration(lowering, threads):
    return f"""#iree_codegen.compilation_info<lowering_config = #iree_gpu.lowering_config<{{{lowering}}}>,
      translation_info = #iree_codegen.translation_info<pipeline = #iree_gpu.pipeline<TileAndFuse>
        workgroup_size = [{threads}, 1, 1] subgroup_size = 64>>"""


def tiles(subgroups):
    """A workgroup has so many subgroups, each with one matrix instruction's results."""
    lowering = f"workgroup = [{16 * subgroups}, 16, 0], reduction = [0, 0, 1], subgroup = [1, 1, 0], {MFMA}"
    return configuration(lowering, 64 * subgroups)


def spec(**rules):
    """Each rule is the type of a matmul's left operand, and its configuration."""
    matchers = [
        f"""  transform.named_sequence @{name}(%op: !transform.any_op {{transform.readonly}})
      -> (!transform.any_op, !transform.any_param) {{
    transform.match.operation_name %op ["linalg.generic", "linalg.matmul"] : !transform.any_op
    %left = transform.get_operand %op[0] : (!transform.any_op) -> !transform.any_value
    transform.iree.match.cast_compatible_type %left = tensor<{left}> : !transform.any_value
    %info = transform.param.constant {info} -> !transform.any_param
    transform.yield %op, %info : !transform.any_op, !transform.any_param
  }}
"""
        for name, (left, info) in rules.items()
    ]
    return f"""module attributes {{iree_codegen.tuning_spec_with_default_entrypoint,
 transform.with_named_sequence}} {{
{"".join(matchers)}
  transform.named_sequence @apply(%op: !transform.any_op {{transform.readonly}},
                                  %info: !transform.any_param {{transform.readonly}}) {{
    transform.annotate %op "compilation_info" = %info : !transform.any_op, !transform.any_param
    transform.yield
  }}
  transform.named_sequence @__kernel_config(%root: !transform.any_op {{transform.consumed}})
      -> !transform.any_op attributes {{iree_codegen.tuning_spec_entrypoint}} {{
    %updated = transform.foreach_match in %root {", ".join(f"@{name} -> @apply" for name in rules)}
        : (!transform.any_op) -> !transform.any_op
    transform.yield %updated : !transform.any_op
  }}
}}
"""


SMALL, MEDIUM, STALE = ("128x128xf16", tiles(1)), ("256x128xf16", tiles(2)), ("999x128xf16", tiles(1))
# For each thread, and with no matrix instruction.
ONE_RESULT_EACH = configuration("workgroup = [1, 64, 0], thread = [1, 1, 0], reduction = [0, 0, 1]", 64)
