"""Explains the failures whose diagnostic shows only a symptom deep in IREE's lowering."""

from hintfarm_core.targets import ROCDL, Target


def find(message: str, target: Target) -> str:
    """Return the cause of the compiler's message, or nothing if it is not known."""
    if target.backend != ROCDL and "attention' op result" in message:
        return "IREE's SPIR-V backend cannot compile attention; the default pipeline can"
    return ""
