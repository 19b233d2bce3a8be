"""What a launch did."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Counts:
    """Instructions count once for each wave that runs them, and bytes once for each lane that moves them."""

    workgroups: int = 0
    waves: int = 0
    # The classes are control, scalar, scalar_memory, vector, matrix, lds, scratch and global.
    by_class: Counter[str] = field(default_factory=Counter)
    by_opcode: Counter[str] = field(default_factory=Counter)
    # The spaces are global, lds and scratch.
    bytes_read: Counter[str] = field(default_factory=Counter)
    bytes_written: Counter[str] = field(default_factory=Counter)

    @property
    def instructions(self) -> int:
        return self.by_class.total()

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(**{name: value + getattr(other, name) for name, value in vars(self).items()})
