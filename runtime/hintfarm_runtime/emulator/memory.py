"""The device's memory: allocations in one flat buffer, and the check that an access stays inside one."""

import bisect
import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hintfarm_runtime.emulator.errors import EmulatorError

ALIGNMENT = 256
# Unused bytes follow each allocation, so an access that runs off its end does not land in the next one.
_GAP = 4096
_DEFAULT_SIZE = 2**30
# Addresses cross a multiple of 2**32 early, so a kernel that drops a carry goes wrong.
_DEFAULT_BASE = (0x7F01 << 32) - (1 << 16)


class Memory:
    """Hands out the bytes of `buffer`, whose first byte has the device address `base`."""

    def __init__(self, buffer: Any = None, base: int = _DEFAULT_BASE) -> None:
        if buffer is None:
            buffer = mmap.mmap(-1, _DEFAULT_SIZE)
        self.base = base
        self.bytes: NDArray[np.uint8] = np.frombuffer(buffer, np.uint8)
        self._starts: list[int] = []
        self._ends: list[int] = []

    def allocate(self, size: int) -> int:
        """Reserves `size` bytes in the first hole that fits them, and returns their address."""
        limits = [*self._starts, self.base + len(self.bytes)]
        for place, (used, limit) in enumerate(zip([self.base, *self._ends], limits, strict=True)):
            start = -(-(used + _GAP) // ALIGNMENT) * ALIGNMENT
            if start + size + _GAP <= limit:
                self._starts.insert(place, start)
                self._ends.insert(place, start + size)
                return start
        raise EmulatorError(f"the emulated device has no room for {size:,} more bytes")

    def free(self, address: int) -> None:
        """Gives back the allocation that starts at `address`."""
        place = bisect.bisect_left(self._starts, address)
        if self._starts[place : place + 1] != [address]:
            raise EmulatorError(f"no allocation starts at {address:#x}")
        del self._starts[place], self._ends[place]

    def view(self, address: int, size: int) -> NDArray[np.uint8]:
        """Returns `size` bytes of one allocation, without copying them."""
        if size and not self._holds(address, address + size):
            raise EmulatorError(self._describe(address, size))
        return self.bytes[address - self.base : address - self.base + size]

    def check(self, addresses: NDArray[np.int64], size: int) -> None:
        """Raises an error unless the `size` bytes at each address lie in one allocation."""
        if not addresses.size or self._holds(int(addresses.min()), int(addresses.max()) + size):
            return
        ends = np.array([np.iinfo(np.int64).min, *self._ends])
        outside = addresses > ends[np.searchsorted(self._starts, addresses, "right")] - size
        outside |= addresses < self.base
        if outside.any():
            raise EmulatorError(self._describe(int(addresses[outside][0]), size))

    def _holds(self, start: int, end: int) -> bool:
        place = bisect.bisect_right(self._starts, start)
        return place > 0 and end <= self._ends[place - 1]

    def _describe(self, address: int, size: int) -> str:
        access = f"an access of {size:,} bytes at {address:#x} is outside every allocation"
        place = bisect.bisect_right(self._starts, address) - 1
        if place < 0:
            return access
        start, end = self._starts[place], self._ends[place]
        return f"{access}: it is at offset {address - start:,} of one of {end - start:,} bytes"
