"""Spells a Vulkan device's features and limits as IREE's `#hal.device.target`."""

from collections.abc import Iterable, Mapping

from hintfarm_core.vulkan_device import Matrix, VulkanDevice

# IREE chooses tile sizes by how an architecture's name begins.
_ARCHITECTURES = {
    "": "device",
    "amd": "rdna_device",
    "apple": "apple_device",
    "arm": "arm_device",
    "broadcom": "videocore_device",
    "nvidia": "sm_device",
    "qualcomm": "adreno_device",
}
_COMPUTE = {"f64": "fp64", "f16": "fp16", "i64": "int64", "i16": "int16", "i8": "int8"}
_STORAGE = {"storage16": "b16", "storage8": "b8"}
_SUBGROUP = {"shuffle": "shuffle", "arithmetic": "arithmetic"}
_DOT = {"dot": "dp4xi8toi32"}


def spirv_features(version: str, assume: bool) -> str:
    return f"spirv:v{version},cap:Shader" + ",cap:ExpectAssumeKHR,ext:SPV_KHR_expect_assume" * assume


def device_attribute(device: VulkanDevice, assume: bool) -> str:
    def bits(names: Mapping[str, str], *always: str) -> str:
        return "|".join([*always, *(names[each] for each in names if each in device.features)]) or "none"

    # Only the rules for AMD and NVIDIA choose cooperative matrices.
    vendor = device.vendor or ("nvidia" if device.matrices else "")
    fields = {
        "compute": bits(_COMPUTE, "fp32", "int32"),
        "storage": bits(_STORAGE, "b32", *["b64"] * bool({"i64", "f64"} & device.features)),
        "subgroup": bits(_SUBGROUP),
        "dot": bits(_DOT),
        "mma": _list(map(_instruction, device.matrices)),
        "subgroup_size_choices": _list(device.subgroup),
        "max_workgroup_sizes": _list(device.size),
        "max_thread_count_per_workgroup": device.threads,
        "max_workgroup_memory_bytes": device.shared,
        "max_workgroup_counts": _list(device.groups),
    }
    listed = ", ".join(f"{name} = {value}" for name, value in fields.items() if value != "[]")
    features = spirv_features("1.6", assume)
    gpu = f'#iree_gpu.target<arch = "{_ARCHITECTURES[vendor]}", features = "{features}", wgp = <{listed}>>'
    code = f'#hal.executable.target<"vulkan-spirv", "vulkan-spirv-fb", {{iree_codegen.target_info = {gpu}}}>'
    return f'#hal.device.target<"vulkan", [{code}]> : !hal.device'


def _instruction(matrix: Matrix) -> str:
    """Name an instruction of IREE's closed list whose shape is a multiple of the device's."""
    if matrix.sum_type != "i32":
        return f"<WMMAR3_{matrix.sum_type.upper()}_16x16x16_F16>"
    return "<WMMAR3_I32_16x16x16_I8>" if matrix.shape[2] <= 16 else "<WMMA_I32_16x16x64_I8>"


def _list(values: Iterable[object]) -> str:
    return f"[{', '.join(map(str, values))}]"
