"""Defines a loaded model."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hintfarm_core.errors import RequestError
from hintfarm_core.v1.report_pb2 import Report
from hintfarm_runtime.element_types import element_type
from hintfarm_runtime.errors import RUNTIME_ERRORS, CallError, describe_error
from hintfarm_runtime.loader.outputs import DeviceArray, Outputs
from hintfarm_runtime.loader.signature import Argument, Signature
from hintfarm_runtime.loader.specializer import Specializer
from hintfarm_runtime.program import Program
from hintfarm_runtime.transfer import buffer_view, copy_entry


class Model:
    """Runs one function of a module on a device. Threads may share it, and their calls run in turn."""

    def __init__(
        self,
        program: Program,
        signature: Signature,
        report: Report,
        rebuild: Callable[[Sequence[str]], Program] | None,
    ) -> None:
        self._program, self._signature, self._lock = program, signature, threading.Lock()
        self._specializer = Specializer(signature, rebuild, self._switch) if rebuild else None
        # Of the module that was loaded first.
        self.report = report
        self.device = program.device.name
        self.input_names = tuple(signature.inputs)

    def __repr__(self) -> str:
        return f"<hintfarm.Model {self._signature.function.name}{self._signature} on {self.device}>"

    def __call__(self, /, *inputs: Any, **named: Any) -> Outputs:
        """Take arrays by position or by name, and return NumPy arrays."""
        return self._call(inputs, named, on_device=False)

    def on_device(self, /, *inputs: Any, **named: Any) -> Outputs:
        """Do as a call does, and leave the results on the device."""
        return self._call(inputs, named, on_device=True)

    @property
    def specialized(self) -> list[str]:
        """List the shapes that have been given kernels of their own so far, as preferences."""
        return list(self._specializer.preferences) if self._specializer else []

    def wait_for_specialization(self, timeout: float | None = None) -> bool:
        """Wait until each shape that has become hot is served or given up. Return False after the timeout."""
        return self._specializer.wait(timeout) if self._specializer else True

    def _call(self, inputs: Sequence[Any], named: Mapping[str, Any], on_device: bool) -> Outputs:
        arguments, sizes = self._signature.bind(inputs, named)
        sample = self._specializer.sample(arguments, sizes) if self._specializer else None
        function = self._signature.function
        try:
            with self._lock:
                returned = self._program.bind(function.name, *map(self._for_vm, arguments))()
                results = [self._result(returned, place, on_device) for place in range(len(returned))]
        except RequestError:
            raise
        except RUNTIME_ERRORS as error:
            raise CallError(f"the call failed: {describe_error(error)}") from error
        if self._specializer and sample:
            self._specializer.submit(sample, results)
        names = [each.name for each in function.results] or [f"output_{n}" for n in range(len(results))]
        return Outputs(results, names)

    def _for_vm(self, argument: Argument) -> Any:
        if isinstance(argument, DeviceArray) and argument._device is not self._program.device.handle:
            raise RequestError(f"{argument} is on another device than {self.device}; give its numpy()")
        return argument._view if isinstance(argument, DeviceArray) else argument

    def _result(self, returned: Any, place: int, on_device: bool) -> Argument:
        device, declared = self._program.device.handle, self._signature.function.results[place:]
        if (view := buffer_view(returned, place)) is None:
            return copy_entry(device, returned, place)
        is_unsigned = declared and declared[0].element_type.startswith("ui")
        kind = element_type(declared[0].element_type if is_unsigned else int(view.element_type))
        array = DeviceArray(device, view, kind.dtype)
        return array if on_device else array.numpy()

    def _switch(self, program: Program) -> None:
        with self._lock:
            self._program = program
