"""Binds a placeholder in place of a buffer range that is empty at run time, which Vulkan forbids.

A tensor with a dimension of 0 has no bytes, and a dispatch that binds it may still have work to do: a sum
over nothing writes its zeros.

Invariant: only a range of no bytes is replaced, and no kernel reads or writes such a range.
"""

from iree.compiler import ir
from iree.compiler.dialects import arith, scf

from hintfarm_pipelines.iree import hal
from hintfarm_pipelines.iree.operations import literal

_PLACEHOLDER_BYTES = 64


def bind_placeholders(module: ir.Operation) -> None:
    """Rewrite a program whose dispatches are recorded in command buffers."""
    checked: dict[tuple[object, ...], list[ir.Value]] = {}
    for binding in list(hal.bindings(module)):
        if literal(binding.values[-1]):
            continue
        key = (binding.dispatch.block, *binding.values)
        if key not in checked:
            with ir.InsertionPoint(binding.dispatch), binding.dispatch.location:
                checked[key] = _never_empty(binding)
        for place, value in zip(binding.places, checked[key], strict=True):
            binding.dispatch.operands[place] = value


def _never_empty(binding: hal.Binding) -> list[ir.Value]:
    zero, size = (arith.constant(ir.IndexType.get(), each) for each in (0, _PLACEHOLDER_BYTES))
    is_empty = arith.cmpi(arith.CmpIPredicate.eq, binding.values[-1], zero)
    choice = scf.IfOp(is_empty, [each.type for each in binding.values], has_else=True)
    with ir.InsertionPoint(choice.then_block):
        scf.yield_([hal.allocate(binding.device, size), zero, size])
    with ir.InsertionPoint(choice.else_block):
        scf.yield_(binding.values)
    return list(choice.results)
