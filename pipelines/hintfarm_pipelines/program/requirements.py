"""Makes a Vulkan module refuse to load on a device that lacks what one of its kernels needs.

IREE's own module checks nothing. A driver may then accept the kernel and give wrong results.
"""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import arith

from hintfarm_core.v1.kernel_report_pb2 import KernelReport
from hintfarm_pipelines.analysis.integers import AXES
from hintfarm_pipelines.hints.guards import INCOMPATIBLE, require
from hintfarm_pipelines.iree import hal

_DEVICE, _FEATURE = "vulkan.device", "vulkan.feature"
# For each SPIR-V capability, the runtime's key and Vulkan's name for the feature behind it.
_FEATURES = {
    "Float16": ("shader_float16", "shaderFloat16"),
    "Float64": ("shader_float64", "shaderFloat64"),
    "Int8": ("shader_int8", "shaderInt8"),
    "Int16": ("shader_int16", "shaderInt16"),
    "Int64": ("shader_int64", "shaderInt64"),
    "StorageBuffer8BitAccess": ("storage_buffer_8bit_access", "storageBuffer8BitAccess"),
    "StorageBuffer16BitAccess": ("storage_buffer_16bit_access", "storageBuffer16BitAccess"),
    "BFloat16TypeKHR": ("shader_bfloat16_type", "shaderBFloat16Type"),
    "BFloat16DotProductKHR": ("shader_bfloat16_dot_product", "shaderBFloat16DotProduct"),
    "BFloat16CooperativeMatrixKHR": ("shader_bfloat16_cooperative_matrix", "shaderBFloat16CooperativeMatrix"),
    "DotProduct": ("shader_integer_dot_product", "shaderIntegerDotProduct"),
    "CooperativeMatrixKHR": ("cooperative_matrix_khr", "cooperativeMatrix"),
    "VulkanMemoryModel": ("vulkan_memory_model", "vulkanMemoryModel"),
    "VulkanMemoryModelDeviceScope": ("vulkan_memory_model_device_scope", "vulkanMemoryModelDeviceScope"),
    "PhysicalStorageBufferAddresses": ("buffer_device_address", "bufferDeviceAddress"),
}
# Every Vulkan device allows these.
_LEAST_THREADS, _LEAST_SIZES = 128, (128, 128, 64)


class _Need(NamedTuple):
    what: str
    category: str
    key: str
    value: int = 1


def state_requirements(variant: ir.Operation, kernels: Sequence[KernelReport], target: str) -> None:
    """Add the checks to a variant. The runtime checks the subgroup size, which the container states."""
    for kernel in kernels:
        for need in _needs(kernel):
            block = hal.load_condition(variant)
            with ir.InsertionPoint.at_block_terminator(block):
                offered = hal.query(block.arguments[0], need.category, need.key, need.value)
                require(
                    arith.cmpi(arith.CmpIPredicate.uge, offered, arith.constant(offered.type, need.value)),
                    f"this device lacks {need.what}, which the kernel {kernel.name} needs. The module was "
                    f"compiled for {target}; compile it for this device",
                    INCOMPATIBLE,
                )


def _needs(kernel: KernelReport) -> Iterator[_Need]:
    for capability in kernel.spirv.capabilities:
        if capability in _FEATURES:
            key, name = _FEATURES[capability]
            yield _Need(f"the Vulkan feature {name}", _FEATURE, key)
    if (threads := prod(kernel.workgroup_size)) > _LEAST_THREADS:
        yield _Need(f"workgroups of {threads} threads", _DEVICE, "max_compute_workgroup_invocations", threads)
    for axis, size, least in zip(AXES, kernel.workgroup_size, _LEAST_SIZES, strict=True):
        if size > least:
            what = f"workgroups of {size} threads along {axis}"
            yield _Need(what, _DEVICE, f"max_compute_workgroup_size_{axis}", size)
