"""Explains the failures whose diagnostic shows only a symptom deep in IREE's lowering."""

import re

from hintfarm_core.targets import ROCDL, Target

_NARROW_TYPE = re.compile(r"(?<![a-wyz\d])(b?f16|i8|i16)\b")


def explained(message: str, target: Target) -> str:
    """Return the compiler's message, followed by its cause where that is known."""
    if target.backend == ROCDL:
        return message
    if "attention' op result" in message:
        return (
            f"{message}. IREE's SPIR-V backend cannot compile attention: export it as matmuls and a softmax"
        )
    narrow = _NARROW_TYPE.search(message)
    if narrow and "failed to legalize" in message and target.name.partition("+")[0] == "vulkan":
        advice = "name the GPU, as in vulkan-rdna3"
        return f"{message}. The portable target has no {narrow[1]}, and IREE cannot emulate it here: {advice}"
    return message
