"""The errors of the emulator."""


class EmulatorError(RuntimeError):
    """A code object cannot be loaded, or a kernel did what the hardware or the emulator does not allow."""
