"""Read a kernel's metrics from its SPIR-V module. IREE writes one entry point to a module."""

import hashlib
from collections import Counter
from dataclasses import replace

from hintfarm_core.v1.kernel_report_pb2 import FlagCounts, InstructionMix, KernelReport, SpirvResources
from hintfarm_pipelines.binaries import spirv
from hintfarm_pipelines.binaries.errors import BinaryError

_LOCAL_SIZE = 17
# OpName, OpMemberName, OpString
_NAMES = (5, 6, 7)

# Those that a Vulkan compute shader can declare. Any other is reported by its number.
_CAPABILITIES = {
    0: "Matrix",
    1: "Shader",
    9: "Float16",
    10: "Float64",
    11: "Int64",
    12: "Int64Atomics",
    22: "Int16",
    39: "Int8",
    61: "GroupNonUniform",
    62: "GroupNonUniformVote",
    63: "GroupNonUniformArithmetic",
    64: "GroupNonUniformBallot",
    65: "GroupNonUniformShuffle",
    66: "GroupNonUniformShuffleRelative",
    67: "GroupNonUniformClustered",
    68: "GroupNonUniformQuad",
    4433: "StorageBuffer16BitAccess",
    4434: "UniformAndStorageBuffer16BitAccess",
    4435: "StoragePushConstant16",
    4441: "VariablePointersStorageBuffer",
    4442: "VariablePointers",
    4448: "StorageBuffer8BitAccess",
    4449: "UniformAndStorageBuffer8BitAccess",
    4450: "StoragePushConstant8",
    5116: "BFloat16TypeKHR",
    5117: "BFloat16DotProductKHR",
    5118: "BFloat16CooperativeMatrixKHR",
    5345: "VulkanMemoryModel",
    5346: "VulkanMemoryModelDeviceScope",
    5347: "PhysicalStorageBufferAddresses",
    5629: "ExpectAssumeKHR",
    6016: "DotProductInputAll",
    6017: "DotProductInput4x8Bit",
    6018: "DotProductInput4x8BitPacked",
    6019: "DotProduct",
    6022: "CooperativeMatrixKHR",
    6026: "GroupNonUniformRotateKHR",
    6033: "AtomicFloat32AddEXT",
}

_CLASS_OPCODES = {
    "matrix": {spirv.COOPERATIVE_MUL_ADD},
    # OpBranch, OpBranchConditional, OpSwitch
    "branch": {249, 250, 251},
    "memory": {spirv.LOAD, spirv.STORE, 63, spirv.COOPERATIVE_LOAD, spirv.COOPERATIVE_STORE, *spirv.ATOMICS},
    "address": {*range(65, 69)},
    "composite": {*range(77, 85)},
    "conversion": {*range(109, 125)},
    # OpExtInst is GLSL's mathematics; the last range holds the integer dot products.
    "arithmetic": {12, *range(126, 153), *range(4450, 4456)},
    "logic": {*range(154, 206)},
    "barrier": {spirv.CONTROL_BARRIER, spirv.MEMORY_BARRIER},
    "subgroup": {*range(333, 367), 4431},
    "assume": {5630, 5631},
    # OpFunctionCall, OpPhi, OpReturn, OpReturnValue, OpUnreachable
    "control": {57, 245, 253, 254, 255},
}
_CLASSES = {opcode: name for name, opcodes in _CLASS_OPCODES.items() for opcode in opcodes}
# These give a function its form and do nothing: lines, its frame, variables, merges and labels.
_STRUCTURE = frozenset((8, 317, spirv.FUNCTION, 55, spirv.FUNCTION_END, spirv.VARIABLE, 246, 247, 248))


def read_kernel(binary: bytes, name: str) -> KernelReport:
    with spirv.reading(binary) as module:
        entries = {spirv.read_string(each, 3)[0]: each[2] for each in module.declared(spirv.ENTRY_POINT)}
        if name not in entries:
            raise BinaryError(
                f"the SPIR-V module has no entry point {name!r}; it has {', '.join(entries) or 'none'}"
            )
        modes = {(each[1], each[2]): each[3:] for each in module.declared(spirv.EXECUTION_MODE)}
        decorations = Counter(each[2] for each in module.declared(spirv.DECORATE))
        return KernelReport(
            name=name,
            workgroup_size=modes.get((entries[name], _LOCAL_SIZE)),
            code_size=len(binary),
            code_sha256=_code_hash(module),
            flags=FlagCounts(nuw=decorations[spirv.NO_UNSIGNED_WRAP], nsw=decorations[spirv.NO_SIGNED_WRAP]),
            instructions=_instruction_mix(module),
            spirv=SpirvResources(
                version="{}.{}".format(*module.version),
                capabilities=[_CAPABILITIES.get(each, str(each)) for each in module.capabilities()],
                extensions=module.extensions(),
                workgroup_memory_bytes=_workgroup_memory(module),
            ),
        )


def _code_hash(module: spirv.Module) -> str:
    nameless = [
        each[:3] + each[spirv.read_string(each, 3)[1] :] if each[0] == spirv.ENTRY_POINT else each
        for each in module.declarations
        if each[0] not in _NAMES
    ]
    return hashlib.sha256(replace(module, declarations=nameless).to_bytes()).hexdigest()


def _instruction_mix(module: spirv.Module) -> InstructionMix:
    classes = Counter(_CLASSES.get(each[0], "other") for each in module.code if each[0] not in _STRUCTURE)
    return InstructionMix(
        total=classes.total(), matrix=classes["matrix"], branches=classes["branch"], classes=classes
    )


def _workgroup_memory(module: spirv.Module) -> int:
    """Sum the sizes of the workgroup's variables. Any padding between them is the driver's choice."""
    # A type's bytes, the bytes that a pointer type points to, or a constant's value.
    numbers: dict[int, int] = {}
    total = 0
    for opcode, *operands in module.declarations:
        if opcode == spirv.TYPE_BOOL:
            numbers[operands[0]] = 4
        elif opcode in (spirv.TYPE_INT, spirv.TYPE_FLOAT):
            numbers[operands[0]] = operands[1] // 8
        elif opcode in (spirv.TYPE_VECTOR, spirv.TYPE_MATRIX):
            numbers[operands[0]] = numbers[operands[1]] * operands[2]
        elif opcode == spirv.TYPE_ARRAY:
            numbers[operands[0]] = min(numbers.get(operands[1], 0) * numbers[operands[2]], 1 << 32)
        elif opcode == spirv.TYPE_STRUCT:
            numbers[operands[0]] = sum(numbers.get(member, 0) for member in operands[1:])
        elif opcode == spirv.TYPE_POINTER:
            numbers[operands[0]] = numbers.get(operands[2], 0)
        elif opcode == spirv.CONSTANT:
            numbers[operands[1]] = operands[2]
        elif opcode == spirv.VARIABLE and operands[2] == spirv.WORKGROUP:
            total += numbers[operands[0]]
    return total
