"""Finds a kernel's matmuls, and the dynamic dimensions that can keep them off the matrix cores."""

import math
from typing import NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen, iree_gpu, linalg

from hintfarm_pipelines.hints.arguments import argument_of
from hintfarm_pipelines.hints.assumptions import assumption_of
from hintfarm_pipelines.iree.executable import WORKLOAD
from hintfarm_pipelines.iree.operations import Index, producer
from hintfarm_pipelines.iree.targets import limits

_ATTENTION = ("iree_linalg_ext.attention", "iree_linalg_ext.online_attention")
# The last operands of these are the dynamic sizes of their result.
_GIVE_SIZES = (
    "hal.interface.binding.subspan",
    "iree_tensor_ext.dispatch.tensor.load",
    "tensor.empty",
    "tensor.expand_shape",
    "memref.expand_shape",
)
_MAX_STEPS = 32


class Obstacle(NamedTuple):
    """A dynamic dimension that stands between a matmul and the matrix cores."""

    # M, N, K or batch.
    role: str
    # The push constant that holds it (its low word), if one alone does.
    constant: int | None
    # Its known divisor, and the one that it needs.
    multiple: int
    tile: int


def find_contractions(function: Index) -> list[ir.Operation]:
    return [
        operation
        for name, operations in function.items()
        for operation in operations
        if name in _ATTENTION or (name.startswith("linalg.") and _is_contraction(operation))
    ]


def find_obstacles(
    contractions: list[ir.Operation], target: ir.Attribute, static_only: bool
) -> list[Obstacle]:
    """List the obstacles. There are none if the target has no matrix instruction for the operands' type.

    With `static_only` every dynamic dimension is one: IREE uses cooperative matrices only on static shapes.
    """
    found = []
    for operation in contractions:
        dynamic = [
            (role, size)
            for role, loops in _roles(operation)
            # A matrix instruction takes its tile from the innermost loop of each role.
            for loop in (loops if static_only else sorted(loops)[-1:])
            if (size := _dynamic_size(operation, loop)) is not None
        ]
        tiles = _smallest_tile(target, operation.operands[0].type.element_type) if dynamic else {}
        for role, size in dynamic if tiles else ():
            multiple, tile = _divisor(size), tiles.get(role, 1)
            if static_only or multiple % tile:
                argument = argument_of(size)
                found.append(Obstacle(role, argument.constants[0] if argument else None, multiple, tile))
    return list(dict.fromkeys(found))


def _is_contraction(operation: ir.Operation) -> bool:
    if linalg.isa_contraction_op(operation) or iree_codegen.isa_scaled_contraction_op(operation):
        return True
    # Pooling has a convolution's loops too, but multiplies nothing.
    return bool(linalg.isa_convolution_op(operation)) and any(
        each.operation.name.startswith("arith.mul") for each in operation.regions[0].blocks[0].operations
    )


def _roles(operation: ir.Operation) -> list[tuple[str, list[int]]]:
    """List the loops that make up the batch, M, N and K."""
    if operation.name in _ATTENTION:
        maps = _maps(operation)
        found = iree_codegen.get_attention_op_detail(
            *maps[:3], maps[-3 if "online" in operation.name else -1]
        )
        return [("M", found.m_dims), ("N", found.n_dims), ("K", found.k1_dims), ("K", found.k2_dims)]
    if linalg.isa_contraction_op(operation) and (found := linalg.infer_contraction_dimensions(operation)):
        roles = [("batch", found.batch), ("M", found.m), ("N", found.n), ("K", found.k)]
        # IREE keeps a matrix-vector product off the matrix cores whatever its sizes.
        return roles if len(found.m) and len(found.n) else []
    return []


def _maps(operation: ir.Operation) -> list[ir.AffineMap]:
    maps = (
        operation.attributes["indexing_maps"]
        if operation.name in _ATTENTION
        else linalg.get_indexing_maps(operation)
    )
    return [each.value for each in maps]


def _dynamic_size(operation: ir.Operation, loop: int) -> ir.Value | None:
    """Return the value that gives a loop's extent, or None if the extent is static, or cannot be traced."""
    for operand, affine_map in zip(operation.operands, _maps(operation), strict=False):
        for axis, index in enumerate(affine_map.results):
            if isinstance(index, ir.AffineDimExpr) and index.position == loop:
                if not operand.type.is_dynamic_dim(axis):
                    return None
                if (size := _size(operand, axis)) is not None:
                    return size
    return None


def _size(shaped: ir.Value, axis: int) -> ir.Value | None:
    shape = shaped.type.shape
    dynamic = [each for each in range(len(shape)) if shaped.type.is_dynamic_dim(each)]
    for _ in range(_MAX_STEPS):
        operation = producer(shaped)
        if operation is None:
            break
        if operation.name in _GIVE_SIZES:
            return list(operation.operands)[dynamic.index(axis) - len(dynamic)]
        # Anything else passes on the shape of its last operand of that shape: its source or its destination.
        alike = [each for each in operation.operands if getattr(each.type, "shape", None) == shape]
        if not alike:
            break
        shaped = alike[-1]
    return None


def _divisor(size: ir.Value, steps: int = _MAX_STEPS) -> int:
    operation = producer(size)
    if operation is None or steps == 0:
        return 1
    if assumption := assumption_of(size):
        values = assumption.values
        return math.lcm((values and values.multiple) or 1, _divisor(assumption.operand, steps - 1))
    if operation.name in (WORKLOAD, "arith.index_castui", "arith.index_cast"):
        return _divisor(operation.operands[0], steps - 1)
    return 1


def _smallest_tile(target: ir.Attribute, element: ir.Type) -> dict[str, int]:
    """Return the least M, N and K of the target's whole-matrix instructions for an element type."""
    shapes = []
    for intrinsic in limits(target).mma_intrinsics:
        if isinstance(intrinsic, iree_gpu.MMAIntrinsic):
            instruction = iree_gpu.MMAAttr.get(intrinsic, ctx=target.context)
            # Names such as 4x4x4x16B stand for batches of tiny products, not for a tile of a matmul.
            if instruction.abc_element_types[0] == element and intrinsic.name.count("x") == 2:
                shapes.append(instruction.mnk_shape)
    return {role: min(shape[axis] for shape in shapes) for axis, role in enumerate("MNK")} if shapes else {}
