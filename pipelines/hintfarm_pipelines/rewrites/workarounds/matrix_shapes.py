"""Gives a kernel the cooperative-matrix shape that its device has.

IREE knows a closed list of shapes, so it configures the kernel for one that is a multiple of the device's.
Every tile is then a multiple of the device's shape too, and only the last level of tiling has to change.
"""

from iree.compiler import ir
from iree.compiler.dialects import linalg

from hintfarm_core.vulkan_device import VulkanDevice
from hintfarm_pipelines.iree import attributes
from hintfarm_pipelines.iree.operations import descendants


def use_matrix_shapes(variant: ir.Operation, device: VulkanDevice) -> None:
    shapes = {matrix.sum_type: matrix.shape for matrix in device.matrices}
    for function in filter(attributes.uses_cooperative_matrices, descendants(variant, {"func.func"})):
        for operation in descendants(function):
            if "lowering_config" in operation.attributes and linalg.isa_contraction_op(operation):
                _reshape(operation, shapes.get(str(operation.operands[2].type.element_type)))


def _reshape(contraction: ir.Operation, shape: tuple[int, ...] | None) -> None:
    *outer, native = attributes.tile_sizes(contraction.attributes["lowering_config"])
    loops = linalg.infer_contraction_dimensions(contraction)
    for size, role in zip(shape or (), (loops.m, loops.n, loops.k), strict=False):
        for loop in role:
            if loop < len(native) and native[loop] > size:
                native[loop] = size
    contraction.attributes["lowering_config"] = attributes.lowering_config([*outer, native])
