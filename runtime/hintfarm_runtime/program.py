"""Loads a module with its weights on a device, calls it, and copies its results back."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from iree import runtime

from hintfarm_core.v1.report_pb2 import Report
from hintfarm_runtime.devices import Device, NotRunError
from hintfarm_runtime.inputs import Array, make_parameter

# The runtime raises whichever of these is nearest to its status code.
RUNTIME_ERRORS = (RuntimeError, ValueError, IndexError, TypeError, NotImplementedError, MemoryError)


class Weights:
    """Holds the same parameters for every arm: from the files, or else made up."""

    def __init__(self, files: Sequence[tuple[str, Path]], reports: Sequence[Report]) -> None:
        needed = {(each.scope, each.key): each.type for report in reports for each in report.parameters}
        self._indexes = {scope: runtime.ParameterIndex() for scope, _ in needed}
        self.made_up = bool(needed) and not files
        if self.made_up:
            random = np.random.default_rng(1)
            for (scope, key), kind in needed.items():
                self._indexes[scope].add_buffer(key, make_parameter(random, kind))
            return
        for scope, index in self._indexes.items():
            for path in (path for named, path in files if named in ("", scope)):
                try:
                    index.load(str(path))
                except RUNTIME_ERRORS as error:
                    raise NotRunError(
                        f"{path} cannot be read as parameters: {describe_error(error)}"
                    ) from error
        present = {(scope, key) for scope, index in self._indexes.items() for key, _ in index.items()}
        if missing := sorted(needed.keys() - present):
            raise NotRunError(
                f"--parameters lacks {len(missing)} of the weights, such as {'::'.join(missing[0])}"
            )

    def providers(self) -> list[Any]:
        return [index.create_provider(scope=scope) for scope, index in self._indexes.items()]


class Program:
    def __init__(self, module: bytes, device: Device, weights: Weights) -> None:
        self.device = device
        instance = runtime.VmInstance()
        try:
            self._module = runtime.VmModule.copy_buffer(instance, module)
            imports = [
                runtime.create_hal_module(instance, device.handle),
                runtime.create_io_parameters_module(instance, *weights.providers()),
            ]
            self._context = runtime.VmContext(instance, [*imports, self._module])
        except RUNTIME_ERRORS as error:
            raise NotRunError(f"the runtime refused the module: {describe_error(error)}") from error

    def bind(self, function: str, arguments: Sequence[Array | int | float]) -> Callable[[], Any]:
        """Copy the arguments to the device, and return a call on them that can be timed."""
        handle = self.device.handle
        invoker = runtime.FunctionInvoker(self._context, handle, self._module.lookup_function(function))
        copies = [runtime.asdevicearray(handle, a) if isinstance(a, np.ndarray) else a for a in arguments]
        return lambda: invoker(*copies)


def to_host(device: Any, returned: Any) -> list[Array]:
    """Copy what a call on an IREE device returned into NumPy arrays."""
    values = returned if isinstance(returned, tuple) else [] if returned is None else [returned]
    return [_copy(device, v) if isinstance(v, runtime.DeviceArray) else np.array(v) for v in values]


def _copy(device: Any, array: Any) -> Array:
    """Work around DeviceArray.to_host, which lends the driver memory that may not be page-aligned."""
    if 0 in array.shape:
        return np.empty(array.shape, array.dtype)
    on_device = array._buffer_view.get_buffer()
    memory = runtime.MemoryType.HOST_LOCAL | runtime.MemoryType.DEVICE_VISIBLE
    usage = runtime.BufferUsage.TRANSFER_TARGET | runtime.BufferUsage.MAPPING_SCOPED
    mappable = device.allocator.allocate_buffer(int(memory), int(usage), on_device.byte_length())
    copied = device.create_semaphore(0)
    device.queue_copy(on_device, mappable, [(copied, 0)], [(copied, 1)])
    runtime.HalFence.create_at(copied, 1).wait()
    return np.array(mappable.map().asarray(array.shape, array.dtype))


def describe_error(error: Exception) -> str:
    return " ".join(str(error).split())[:400]
