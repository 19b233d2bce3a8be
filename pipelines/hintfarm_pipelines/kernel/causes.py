"""Explains the failures whose diagnostic shows only a symptom deep in IREE's lowering."""

from hintfarm_core.targets import ROCDL, Target


def explained(message: str, target: Target) -> str:
    """Return the compiler's message, followed by its cause where that is known."""
    if target.backend == ROCDL:
        return message
    if "attention' op result" in message:
        return (
            f"{message}. IREE's SPIR-V backend cannot compile attention: export it as matmuls and a softmax"
        )
    return message
