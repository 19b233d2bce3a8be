"""Lists a target's 16x16 matrix instructions, and builds calls of them for one lane."""

from collections.abc import Sequence
from typing import NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen, iree_gpu

from hintfarm_pipelines.iree.targets import limits

# Every AMD chip has instructions whose result is a square of this side.
SIDE = 16

_RESULT = 2


class MatrixInstruction(NamedTuple):
    """Computes `sums[i, j] += left[i, k] * right[j, k]` with one subgroup.

    Lane `l` gives row `l % 16` of both operands, and holds some sums of column `l % 16`.
    """

    kind: ir.Attribute
    # The extent of k.
    depth: int
    # What one lane gives of each operand, and what it holds of the sums.
    operand: ir.VectorType
    sums: ir.VectorType
    # Each 16 lanes hold this many adjacent rows of the sums, and take turns until all the rows are held.
    adjacent_rows: int

    def call(self, left: ir.Value, right: ir.Value, sums: ir.Value) -> ir.Value:
        whole = ir.AffineMapAttr.get(ir.AffineMap.get_empty())
        return iree_codegen.InnerTiledOp(
            inputs=[left, right],
            results=[self.sums],
            outputs=[sums],
            indexing_maps=ir.ArrayAttr.get([whole] * 3),
            iterator_types=ir.ArrayAttr.get([]),
            kind=self.kind,
            semantics=ir.Attribute.parse("#iree_gpu.mma_semantics<distributed = true, opaque = false>"),
        ).result


def matrix_instructions(target: ir.Attribute, element: ir.Type) -> list[MatrixInstruction]:
    """List the instructions that multiply two matrices of an element type, the deepest first."""
    found = []
    for intrinsic in limits(target).mma_intrinsics:
        # Names such as 16x16x4x4B stand for batches of small products.
        if not isinstance(intrinsic, iree_gpu.MMAIntrinsic) or intrinsic.name.count("x") != 2:
            continue
        kind = iree_gpu.MMAAttr.get(intrinsic, ctx=target.context)
        rows, columns, depth = kind.mnk_shape
        left, right, sums = kind.abc_vector_types
        if rows == columns == SIDE and left == right and left.element_type == element:
            named = iree_gpu.MMAIntrinsicAttr.get(intrinsic, target.context)
            layout = iree_gpu.get_single_subgroup_layout(named, _RESULT)
            found.append(MatrixInstruction(kind, depth, left, sums, layout.element[0]))
    return sorted(found, key=lambda each: -each.depth)


def only_lower_calls(workgroup_size: Sequence[int], subgroup_size: int) -> iree_codegen.TranslationInfoAttr:
    """Build the `translation_info` of a function that is made of loops, ids and these instructions."""
    return iree_codegen.TranslationInfoAttr.get(
        ir.Attribute.parse('#iree_codegen.pass_pipeline<"iree-gpu-lower-ops">'),
        workgroup_size=list(workgroup_size),
        subgroup_size=subgroup_size,
    )
