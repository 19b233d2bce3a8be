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
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from iree import runtime

from hintfarm_runtime.emulator import CHIPS, EmulatorError
from hintfarm_runtime.emulator.disassembly import objdump
from hintfarm_runtime.emulator.hip import relay, server
from hintfarm_runtime.emulator.hip.journal import Journal, Launch

_LIBRARY_VARIABLE = "IREE_HIP_DYLIB_PATH"
_ENDED = "the emulator's process has ended"
# The emulator makes many short-lived arrays and small products. Without these it waits for page faults and threads.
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

    A launch that faults, or takes more than `launch_seconds` of CPU time, fails the call that made it. As on
    a GPU, the device is lost after that, and the caller opens another. `in_turn` is as for `run_waves`.
    """

    def __init__(
        self,
        architecture: str,
        memory_bytes: int = 2**34,
        launch_seconds: float = 3600,
        in_turn: bool = False,
    ) -> None:
        if architecture not in CHIPS:
            raise EmulatorError(f"the emulator has no {architecture}, only {', '.join(CHIPS)}")
        objdump()
        self._launches: list[Launch] = []
        self._error: EmulatorError | None = None
        with ExitStack() as kept, tempfile.TemporaryDirectory(prefix="hintfarm-hip-") as folder:
            self._journal = Journal(os.memfd_create("journal"))
            kept.callback(os.close, self._journal.descriptor)
            # Each device loads a copy of the library, which has its own socket.
            path = Path(folder, "libamdhip64.so")
            path.write_bytes(relay.library())
            library = ctypes.CDLL(str(path))
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            descriptor = ctypes.c_int.in_dll(library, "relay_descriptor")
            descriptor.value = kept.enter_context(ours).fileno()
            kept.callback(setattr, descriptor, "value", -1)
            message = (ctypes.c_char * (len(_ENDED) + 1)).in_dll(library, "relay_message")
            message.value = _ENDED.encode()
            with theirs, os.fdopen(os.memfd_create("memory"), "r+b") as memory, _own_memory() as caller:
                memory.truncate(memory_bytes)
                _mappings.append(mapping := mmap.mmap(memory.fileno(), 0))
                addresses = map(ctypes.addressof, (ctypes.c_char.from_buffer(mapping), message))
                descriptors = theirs.fileno(), memory.fileno(), caller.fileno(), self._journal.descriptor
                settings = server.Settings(architecture, launch_seconds, in_turn, *addresses, *descriptors)
                command = [sys.executable, "-P", "-m", server.__name__, json.dumps(settings)]
                self._process = kept.enter_context(
                    subprocess.Popen(command, pass_fds=descriptors, env=os.environ | _TUNING)
                )
            kept.callback(self._process.kill)
            self._resources: ExitStack | None = kept
            with self.faults():
                self.device = _open(path)
            self._resources = kept.pop_all()

    @property
    def launches(self) -> list[Launch]:
        """The launches so far, in order. The caller may clear the list."""
        self._read_journal()
        return self._launches

    @property
    def error(self) -> EmulatorError | None:
        """The first fault, if there has been one."""
        self._read_journal()
        return self._error

    @contextmanager
    def faults(self) -> Iterator[None]:
        """Raise the emulator's own error in place of the status that IREE makes of it."""
        try:
            yield
        except Exception as status:
            if self.error is None or isinstance(status, EmulatorError):
                raise
            raise self.error from status
        if self.error:
            raise self.error

    def close(self) -> None:
        self._read_journal()
        if self._resources:
            self._resources.close()
            self._resources = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, status: BaseException | None, _traceback: object) -> None:
        self.close()
        if isinstance(status, Exception):
            with self.faults():
                raise status

    def _read_journal(self) -> None:
        if self._resources is None:
            return
        for entry in self._journal.new_entries():
            if isinstance(entry, Launch):
                self._launches.append(entry)
            else:
                self._error = self._error or entry
        if (status := self._process.poll()) is not None:
            self._error = self._error or EmulatorError(f"{_ENDED}, with status {status}")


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
