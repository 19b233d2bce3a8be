"""The errors of the emulator."""


class EmulatorError(Exception):
    """A code object cannot be loaded, or a kernel did what the hardware or the emulator does not allow."""
