"""Move a module with cooperative matrices from the GLSL450 memory model to Vulkan's, which they require.

Changing the declaration alone would change the meaning. GLSL450 makes workgroup memory coherent by itself;
under the Vulkan model an access is private to its thread, and no barrier orders it, unless it says otherwise.
So each access to workgroup memory is marked as shared within the workgroup.
"""

from hintfarm_pipelines.binaries import spirv

_COOPERATIVE_MATRIX = 6022
_VULKAN_MEMORY_MODEL = 5345
_VULKAN = 3

# Scopes. What GLSL450 calls Device is QueueFamily in the Vulkan model.
_DEVICE = 1
_WORKGROUP = 2
_QUEUE_FAMILY = 5

# Memory operands.
_MAKE_AVAILABLE = 0x8
_MAKE_VISIBLE = 0x10
_NON_PRIVATE = 0x20

# For each access: the index of its pointer, the index of its memory operands, and the one that it needs.
_ACCESSES = {
    spirv.LOAD: (3, 4, _MAKE_VISIBLE),
    spirv.STORE: (1, 3, _MAKE_AVAILABLE),
    spirv.COOPERATIVE_LOAD: (3, 6, _MAKE_VISIBLE),
    spirv.COOPERATIVE_STORE: (1, 5, _MAKE_AVAILABLE),
}
# Parameters, calls, variables, loads, access chains, copies, bit casts, selects and phis.
_GIVES_POINTERS = frozenset((55, 57, spirv.VARIABLE, spirv.LOAD, 65, 66, 67, 83, 124, 169, 245))
# The index of each instruction's memory scope. OpAtomicStore has no result.
_MEMORY_SCOPES = dict.fromkeys(spirv.ATOMICS, 4) | {228: 2, spirv.CONTROL_BARRIER: 2, spirv.MEMORY_BARRIER: 1}


def adopt_vulkan_memory_model(module: spirv.Module) -> bool:
    capabilities = module.capabilities()
    if _COOPERATIVE_MATRIX not in capabilities or _VULKAN_MEMORY_MODEL in capabilities:
        return False
    # The model is part of SPIR-V from 1.5, which every device with cooperative matrices has.
    module.version = max(module.version, (1, 5))
    module.declarations.insert(len(capabilities), [spirv.CAPABILITY, _VULKAN_MEMORY_MODEL])
    module.declared(spirv.MEMORY_MODEL)[0][2] = _VULKAN
    _share_workgroup_memory(module)
    _rename_device_scope(module)
    return True


def _share_workgroup_memory(module: spirv.Module) -> None:
    types = {each[1] for each in module.declared(spirv.TYPE_POINTER) if each[2] == spirv.WORKGROUP}
    if not types:
        return
    pointers = {
        each[2]
        for each in module.declarations + module.code
        if each[0] in _GIVES_POINTERS and each[1] in types
    }
    scope = _constant(module, _WORKGROUP)
    for instruction in module.code:
        if instruction[0] in _ACCESSES:
            pointer, operands, needed = _ACCESSES[instruction[0]]
            if instruction[pointer] in pointers:
                if len(instruction) == operands:
                    instruction.append(0)
                instruction[operands] |= needed | _NON_PRIVATE
                # Arguments follow in the order of their bits, and only an alignment can be there already.
                instruction.append(scope)


def _rename_device_scope(module: spirv.Module) -> None:
    device = {each[2] for each in module.declared(spirv.CONSTANT) if each[3] == _DEVICE}
    scoped = [
        each for each in module.code if each[0] in _MEMORY_SCOPES and each[_MEMORY_SCOPES[each[0]]] in device
    ]
    if scoped:
        scope = _constant(module, _QUEUE_FAMILY)
        for instruction in scoped:
            instruction[_MEMORY_SCOPES[instruction[0]]] = scope


def _constant(module: spirv.Module, value: int) -> int:
    """Declare a 32-bit constant and return its id. The layouts of cooperative matrices are of this type."""
    words = [each[1] for each in module.declared(spirv.TYPE_INT) if each[2] == 32]
    module.declarations.append([spirv.CONSTANT, words[0], module.bound, value])
    module.bound += 1
    return module.bound - 1
