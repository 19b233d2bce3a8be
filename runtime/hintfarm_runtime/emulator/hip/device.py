"""Opens the emulator as a device of IREE's `hip` driver."""

import ctypes
import json
import mmap
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from iree import runtime

from hintfarm_runtime.emulator import CHIPS, EmulatorError
from hintfarm_runtime.emulator.disassembly import objdump
from hintfarm_runtime.emulator.hip import relay, server
from hintfarm_runtime.emulator.hip.journal import Journal, Launch

_LIBRARY_VARIABLE = "IREE_HIP_DYLIB_PATH"
_MEMORY_BYTES = 2**34
_ENDED = "the emulator's process has ended"
# The emulator makes many short-lived arrays and small products, which cost page faults and thread wake-ups.
_TUNING = {
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "OPENBLAS_NUM_THREADS": "1",
}
_environment = threading.Lock()
# NumPy arrays that IREE mapped may outlive their device, so its memory is never unmapped.
_mappings: list[mmap.mmap] = []


class EmulatedDevice:
    """An AMD GPU for `iree.runtime`, whose kernels run on the emulator.

    It lasts as long as this process, because IREE's driver hangs if it outlives its library. A launch that
    faults, or takes more than `launch_seconds` of CPU time, is reported by `faults`. `in_turn` is as for
    `run_waves`.
    """

    def __init__(self, architecture: str, launch_seconds: float = 3600, in_turn: bool = False) -> None:
        if architecture not in CHIPS:
            raise EmulatorError(f"the emulator has no {architecture}, only {', '.join(CHIPS)}")
        objdump()
        self._launches: list[Launch] = []
        self._journal = Journal(os.memfd_create("journal"))
        with tempfile.TemporaryDirectory(prefix="hintfarm-hip-") as folder:
            # Each device loads a copy of the library, which has its own socket.
            path = Path(folder, "libamdhip64.so")
            path.write_bytes(relay.library())
            library = ctypes.CDLL(str(path))
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            ctypes.c_int.in_dll(library, "relay_descriptor").value = ours.detach()
            message = (ctypes.c_char * (len(_ENDED) + 1)).in_dll(library, "relay_message")
            message.value = _ENDED.encode()
            with theirs, os.fdopen(os.memfd_create("memory"), "r+b") as memory, _own_memory() as caller:
                memory.truncate(_MEMORY_BYTES)
                _mappings.append(mapping := mmap.mmap(memory.fileno(), 0))
                addresses = ctypes.addressof(ctypes.c_char.from_buffer(mapping)), ctypes.addressof(message)
                descriptors = theirs.fileno(), memory.fileno(), caller.fileno(), self._journal.descriptor
                settings = server.Settings(architecture, launch_seconds, in_turn, *addresses, *descriptors)
                command = [sys.executable, "-P", "-m", server.__name__, json.dumps(settings)]
                self._process = subprocess.Popen(command, pass_fds=descriptors, env=os.environ | _TUNING)
            with self.faults():
                self.device = _open(path)

    def take_launches(self) -> list[Launch]:
        """Return, in order, the launches that `faults` has watched since the last call."""
        launches, self._launches = self._launches, []
        return launches

    @contextmanager
    def faults(self) -> Iterator[None]:
        """Raise the first fault of the work inside, also in place of the status that IREE makes of it."""
        try:
            yield
        finally:
            entries = self._journal.new_entries()
            self._launches += (each for each in entries if isinstance(each, Launch))
            for error in (each for each in entries if isinstance(each, EmulatorError)):
                raise error
            if (status := self._process.poll()) is not None:
                raise EmulatorError(f"{_ENDED}, with status {status}")


def _own_memory() -> Any:
    """Open this process's memory, through which the server follows the pointers in a call."""
    return Path("/proc/self/mem").open("r+b", buffering=0)


def _open(library: Path) -> Any:
    """Create a driver of our own, so that a real GPU can still be opened in this process."""
    with _environment:
        before = os.environ.get(_LIBRARY_VARIABLE)
        os.environ[_LIBRARY_VARIABLE] = f"file:{library}"
        try:
            driver = runtime._binding.create_hal_driver("hip")
        finally:
            del os.environ[_LIBRARY_VARIABLE]
            if before is not None:
                os.environ[_LIBRARY_VARIABLE] = before
    return driver.create_default_device()
