"""Carries launches and errors from the emulator's process, in a file, since a pipe could fill up."""

import os
import pickle
from typing import NamedTuple

from hintfarm_runtime.emulator import Counts, EmulatorError


class Launch(NamedTuple):
    kernel: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    counts: Counts


class Journal:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._offset = 0

    def append(self, entry: Launch | EmulatorError) -> None:
        data = pickle.dumps(entry)
        os.write(self.descriptor, len(data).to_bytes(8, "little") + data)

    def new_entries(self) -> list[Launch | EmulatorError]:
        entries = []
        while size := int.from_bytes(os.pread(self.descriptor, 8, self._offset), "little"):
            entries.append(pickle.loads(os.pread(self.descriptor, size, self._offset + 8)))
            self._offset += 8 + size
        return entries
