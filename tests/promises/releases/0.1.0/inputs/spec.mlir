module @spec attributes {transform.with_named_sequence} {
  transform.named_sequence @nothing(%op: !transform.any_op {transform.readonly}) -> !transform.any_op
      attributes {iree_codegen.tuning_spec_entrypoint} {
    transform.yield %op : !transform.any_op
  }
}
