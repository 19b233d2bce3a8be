"""Loads a module on a device, and calls its functions with NumPy values."""

from collections.abc import Sequence
from typing import Any

from iree import runtime

from hintfarm_core.errors import RequestError
from hintfarm_core.v1.report_pb2 import Function, Report
from hintfarm_runtime.devices import Device
from hintfarm_runtime.element_types import Value
from hintfarm_runtime.errors import RUNTIME_ERRORS, NotRunError, describe_error
from hintfarm_runtime.transfer import to_device, to_host
from hintfarm_runtime.weights import Weights


def choose_function(report: Report, name: str, option: str) -> Function:
    """Return the function of a name, or else the only one or `main`. `option` is how the caller names one."""
    functions = {each.name: each for each in report.functions if not each.name.endswith("$async")}
    name = name.removeprefix("@") or (next(iter(functions)) if len(functions) == 1 else "main")
    if name not in functions:
        raise RequestError(f"there is no function {name!r}; {option} can be {', '.join(functions) or 'none'}")
    return functions[name]


class Call:
    """A function with its own copy of some arguments, which are on the device before it is timed."""

    def __init__(self, device: Device, context: Any, function: Any, arguments: tuple[Value, ...]) -> None:
        self._device, self._context, self._function = device, context, function
        self.arguments = to_device(device.handle, arguments)

    def __call__(self) -> Any:
        """Run the function until the device has finished, and return the VM's list of results.

        A broken hint raises ValueError.
        """
        returned = runtime.VmVariantList(1)
        with self._device.faults():
            self._context.invoke(self._function, self.arguments, returned)
        return returned

    def results(self) -> list[Value]:
        """Run the function, and copy its results from the device."""
        return to_host(self._device.handle, self())


class Program:
    """A module that is loaded on a device."""

    def __init__(
        self, module: bytes, device: Device, weights: Weights | None = None, more: Sequence[Any] = ()
    ) -> None:
        """`more` has further VM modules that the module imports from."""
        self.device = device
        instance = runtime.VmInstance()
        try:
            self._module = runtime.VmModule.copy_buffer(instance, module)
            imports = [
                runtime.create_hal_module(instance, device.handle),
                runtime.create_io_parameters_module(instance, *(weights or Weights()).providers()),
            ]
            with device.faults():
                self._context = runtime.VmContext(instance, [*imports, *more, self._module])
        except RUNTIME_ERRORS as error:
            raise NotRunError(f"the runtime refused the module: {describe_error(error)}") from error

    @property
    def functions(self) -> list[str]:
        """The public functions. IREE's own begin with two underscores."""
        return [name for name in self._module.function_names if not name.startswith("__")]

    def bind(self, function: str, *arguments: Value) -> Call:
        found = self._module.lookup_function(function)
        if found is None:
            raise NotRunError(f"the module has no public function {function!r}")
        return Call(self.device, self._context, found, arguments)

    def call(self, function: str, *arguments: Value) -> list[Value]:
        return self.bind(function, *arguments).results()
