"""Removes a module's assumptions, for a runtime that does not enable `VK_KHR_shader_expect_assume`."""

from hintfarm_pipelines.binaries import spirv

_CAPABILITY, _EXTENSION = 5629, "SPV_KHR_expect_assume"
_ASSUME_TRUE, _EXPECT, _COPY_OBJECT = 5630, 5631, 83


def without_assumptions(binary: bytes) -> bytes:
    """Return a module that computes the same. The driver drops the conditions, which are now unused."""
    with spirv.reading(binary) as module:
        if _CAPABILITY not in module.capabilities():
            return binary
        module.declarations = [each for each in module.declarations if not _declares_them(each)]
        module.code = [
            [_COPY_OBJECT, *each[1:4]] if each[0] == _EXPECT else each
            for each in module.code
            if each[0] != _ASSUME_TRUE
        ]
        return module.to_bytes()


def _declares_them(instruction: spirv.Instruction) -> bool:
    if instruction[0] == spirv.EXTENSION:
        return spirv.read_string(instruction, 1)[0] == _EXTENSION
    return instruction == [spirv.CAPABILITY, _CAPABILITY]
