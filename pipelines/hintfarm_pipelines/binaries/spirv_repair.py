"""Make IREE's SPIR-V valid without changing what it computes.

Each repair acts only on a module that breaks the rule that it restores, so a valid module keeps its bytes.
"""

from hintfarm_pipelines.binaries import spirv
from hintfarm_pipelines.binaries.spirv_matrix_operands import multiply_narrow_matrices
from hintfarm_pipelines.binaries.spirv_memory_model import adopt_vulkan_memory_model

_WRAP_DECORATIONS = (spirv.NO_SIGNED_WRAP, spirv.NO_UNSIGNED_WRAP)


def repair(binary: bytes) -> bytes:
    with spirv.reading(binary) as module:
        changes = [
            each(module) for each in (_raise_version, adopt_vulkan_memory_model, multiply_narrow_matrices)
        ]
        return module.to_bytes() if any(changes) else binary


def _raise_version(module: spirv.Module) -> bool:
    """State version 1.4 where the module relies on it.

    IREE writes for its target's version, but works the header's out from the opcodes alone. That misses two
    things that came with 1.4: buffers in an entry point's interface, and no-wrap decorations.
    """
    if module.version >= (1, 4):
        return False
    storage = {each[2]: each[3] for each in module.declared(spirv.VARIABLE)}
    lists_buffers = any(
        storage[variable] not in (spirv.INPUT, spirv.OUTPUT)
        for entry in module.declared(spirv.ENTRY_POINT)
        for variable in entry[spirv.read_string(entry, 3)[1] :]
    )
    wraps = "SPV_KHR_no_integer_wrap_decoration" not in module.extensions() and any(
        each[2] in _WRAP_DECORATIONS for each in module.declared(spirv.DECORATE)
    )
    if lists_buffers or wraps:
        module.version = (1, 4)
    return lists_buffers or wraps
