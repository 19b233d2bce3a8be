"""Answers the relayed HIP calls, in a process of its own.

IREE's Python bindings hold the GIL while they wait for the driver's threads, for instance while a module
loads its constants. A thread that called back into the same interpreter would never return.
"""

import inspect
import itertools
import json
import math
import mmap
import os
import select
import signal
import socket
import struct
import sys
import threading
import traceback
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from hintfarm_runtime.emulator import CodeObject, EmulatorError, Kernel, Memory, launch
from hintfarm_runtime.emulator.hip import api
from hintfarm_runtime.emulator.hip.journal import Journal, Launch

_MOST_THREADS = 1024
_LDS_BYTES = 65536
# By hipDeviceAttribute_t: the block's three dimensions, and its shared memory. Every other attribute is 0.
_ATTRIBUTES = {26: _MOST_THREADS, 27: _MOST_THREADS, 28: _MOST_THREADS, 74: _LDS_BYTES}
_LOW_WORD = 2**32 - 1
_COPY_BYTES = 2**26


class Settings(NamedTuple):
    architecture: str
    launch_seconds: float
    in_turn: bool
    # Where the caller has mapped the device's memory, and where the stand-in keeps its error message.
    memory_address: int
    message_address: int
    # Inherited descriptors.
    socket: int
    memory: int
    caller_memory: int
    journal: int


class Server:
    """Each public method takes a HIP function's leading arguments, as 64-bit words."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        buffer = mmap.mmap(settings.memory, 0)
        self._memory = Memory(buffer, base=settings.memory_address)
        self._addresses = range(settings.memory_address, settings.memory_address + len(buffer))
        self._journal = Journal(settings.journal)
        self._handles = itertools.count(1)
        self._modules: dict[int, CodeObject] = {}
        self._functions: dict[int, tuple[int, str]] = {}

    def serve(self) -> None:
        methods = [getattr(self, name) for name in api.RELAYED.values()]
        counts = [len(inspect.signature(method).parameters) for method in methods]
        # The driver's threads may be in a call when their process exits.
        with socket.socket(fileno=self._settings.socket) as caller, suppress(ConnectionError):
            while request := caller.recv(8 * (api.MOST_ARGUMENTS + 1)):
                number, *words = memoryview(request).cast("Q")
                try:
                    methods[number](*words[: counts[number]])
                    status = api.SUCCESS
                except Exception as error:
                    self._report(error)
                    # IREE would give the device up after a failed launch. The journal reports it instead.
                    status = api.SUCCESS if methods[number] == self.launch else api.LAUNCH_FAILURE
                caller.send(struct.pack("i", status))

    def count_devices(self, result: int) -> None:
        self._write(result, struct.pack("i", 1))

    def get_device(self, result: int) -> None:
        self._write(result, struct.pack("i", 0))

    def get_name(self, result: int) -> None:
        self._write(result, f"{self._settings.architecture} emulator\0".encode())

    def get_uuid(self, result: int) -> None:
        self._write(result, bytes(16))

    def get_attribute(self, result: int, attribute: int) -> None:
        self._write(result, struct.pack("i", _ATTRIBUTES.get(attribute & _LOW_WORD, 0)))

    def allocate(self, result: int, size: int) -> None:
        self._write(result, struct.pack("Q", self._memory.allocate(size)))

    def free(self, address: int) -> None:
        if address:
            self._memory.free(address)

    def get_device_pointer(self, result: int, address: int) -> None:
        self._write(result, struct.pack("Q", address))

    def copy(self, target: int, source: int, size: int) -> None:
        for start in range(0, size, _COPY_BYTES):
            self._write(target + start, self._read(source + start, min(_COPY_BYTES, size - start)))

    def fill_bytes(self, target: int, value: int, count: int) -> None:
        self._fill(target, value, count, 1)

    def fill_halves(self, target: int, value: int, count: int) -> None:
        self._fill(target, value, count, 2)

    def fill_words(self, target: int, value: int, count: int) -> None:
        self._fill(target, value, count, 4)

    def load(self, result: int, image: int) -> None:
        # HIP is not told the image's length. An ELF file from lld ends with its section headers.
        offset, size, count = struct.unpack("<40xQ10xHH", self._read(image, 62))
        code = CodeObject(self._read(image, offset + size * count))
        if code.chip.name != self._settings.architecture:
            raise EmulatorError(
                f"the code is for {code.chip.name}, and the device is a {self._settings.architecture}"
            )
        self._modules[handle := next(self._handles)] = code
        self._write(result, struct.pack("Q", handle))

    def unload(self, module: int) -> None:
        del self._modules[module]
        self._functions = {handle: each for handle, each in self._functions.items() if each[0] != module}

    def get_function(self, result: int, module: int, name: int) -> None:
        self._functions[handle := next(self._handles)] = module, self._read_string(name)
        self._write(result, struct.pack("Q", handle))

    def get_function_attribute(self, result: int, _attribute: int, function: int) -> None:
        """Give the kernel's LDS size, which is the only attribute that the driver asks for."""
        self._write(result, struct.pack("i", self._kernel(function).lds_bytes))

    def launch(
        self, function: int, x: int, y: int, z: int, width: int, height: int, depth: int,
        shared_bytes: int, _stream: int, pointers: int,
    ) -> None:  # fmt: skip
        kernel = self._kernel(function)
        grid = x & _LOW_WORD, y & _LOW_WORD, z & _LOW_WORD
        block = width & _LOW_WORD, height & _LOW_WORD, depth & _LOW_WORD
        _check_limits(kernel.name, grid, block)

        def stop(*_: object) -> None:
            raise EmulatorError(f"{kernel.name}: still running after {self._settings.launch_seconds:g} s")

        signal.signal(signal.SIGPROF, stop)
        signal.setitimer(signal.ITIMER_PROF, self._settings.launch_seconds)
        try:
            arguments = self._pack(kernel, pointers)
            shared_bytes &= _LOW_WORD
            counts = launch(
                kernel, self._memory, grid, block, arguments, shared_bytes, self._settings.in_turn
            )
        except EmulatorError:
            raise
        except Exception as error:
            raise EmulatorError(f"{kernel.name}: the emulator failed\n{traceback.format_exc()}") from error
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        self._journal.append(Launch(kernel.name, grid, block, counts))

    def _kernel(self, function: int) -> Kernel:
        module, name = self._functions[function]
        return self._modules[module].kernel(name)

    def _pack(self, kernel: Kernel, pointers: int) -> bytes:
        packed = b""
        addresses = memoryview(self._read(pointers, 8 * len(kernel.arguments))).cast("Q")
        for argument, address in zip(kernel.arguments, addresses, strict=True):
            packed = packed.ljust(argument.offset, b"\0") + self._read(address, argument.size)
        return packed

    def _fill(self, target: int, value: int, count: int, width: int) -> None:
        if count:
            self._memory.view(target, count * width).view(f"u{width}")[:] = value % 256**width

    def _read(self, address: int, size: int) -> bytes:
        if address in self._addresses:
            return self._memory.view(address, size).tobytes()
        data = os.pread(self._settings.caller_memory, size, address)
        if len(data) < size:
            raise EmulatorError(f"the host has no {size} bytes at {address:#x}")
        return data

    def _read_string(self, address: int) -> str:
        text = b""
        while b"\0" not in text:
            text += self._read(address + len(text), mmap.PAGESIZE - (address + len(text)) % mmap.PAGESIZE)
        return text.partition(b"\0")[0].decode()

    def _write(self, address: int, data: bytes) -> None:
        if address in self._addresses:
            self._memory.view(address, len(data))[:] = np.frombuffer(data, np.uint8)
        elif os.pwrite(self._settings.caller_memory, data, address) < len(data):
            raise EmulatorError(f"the host has no {len(data)} bytes at {address:#x}")

    def _report(self, error: Exception) -> None:
        message = str(error) if isinstance(error, EmulatorError) else traceback.format_exc()
        self._journal.append(EmulatorError(message))
        # This write fails only when the caller has exited.
        with suppress(EmulatorError, OSError):
            self._write(self._settings.message_address, message.encode()[: api.MESSAGE_BYTES - 1] + b"\0")


def _check_limits(name: str, grid: tuple[int, ...], block: tuple[int, ...]) -> None:
    if not 0 < math.prod(block) <= _MOST_THREADS:
        raise EmulatorError(f"{name}: a workgroup of {block} is not within 1 to {_MOST_THREADS} threads")
    # A dispatch packet holds the grid in threads, in 32 bits.
    if any(not 0 < count * size <= _LOW_WORD for count, size in zip(grid, block, strict=True)):
        raise EmulatorError(f"{name}: {grid} workgroups of {block} threads do not fit a dispatch packet")


def _end_with_caller(descriptor: int) -> None:
    """A launch may take an hour, and does not read the socket meanwhile."""
    poll = select.poll()
    poll.register(descriptor, select.POLLHUP)
    poll.poll()
    os._exit(0)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    given = Settings(*json.loads(sys.argv[1]))
    threading.Thread(target=_end_with_caller, args=(given.socket,), daemon=True).start()
    Server(given).serve()
