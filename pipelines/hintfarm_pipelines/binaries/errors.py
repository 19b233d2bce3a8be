"""The one error of the binary readers."""


class BinaryError(Exception):
    """A binary is damaged, or lacks the kernel that was asked for."""
