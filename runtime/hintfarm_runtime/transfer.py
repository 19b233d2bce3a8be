"""Copies arguments to a device, and results back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from iree import runtime

from hintfarm_runtime.element_types import Array, Value, element_type
from hintfarm_runtime.errors import NotRunError


def to_device(device: Any, arguments: Sequence[Value]) -> Any:
    """Return a list of arguments for IREE's VM, with a copy of each array on the device."""
    values = runtime.VmVariantList(len(arguments))
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            values.push_ref(_upload(device, argument))
        elif isinstance(argument, runtime.HalBufferView):
            values.push_ref(argument)
        elif isinstance(number := _vm_scalar(argument), float):
            values.push_float(number)
        else:
            values.push_int(number)
    return values


def _vm_scalar(value: np.generic | int | float) -> int | float:
    """Return a scalar as the VM takes it: a float narrower than f32 goes as its bits."""
    if isinstance(value, np.generic):
        if value.itemsize < 4 and not element_type(value.dtype).is_integer:
            return int(value.view(f"u{value.itemsize}"))
        value = value.item()
    assert isinstance(value, int | float)
    return value if isinstance(value, float) else (value + 2**63) % 2**64 - 2**63


def to_host(device: Any, values: Any) -> list[Value]:
    """Copy the tensors and numbers in a list of the VM."""
    return [copy_entry(device, values, place) for place in range(len(values))]


def copy_entry(device: Any, values: Any, place: int) -> Value:
    if not isinstance(values.get_variant(place), runtime.VmRef):
        # Only this form keeps a number's type, as in {"type": "value", "i32": 7}.
        for name, number in values.get_serialized_trace_value(place).items():
            if name != "type":
                scalar: np.generic = element_type(name).dtype.type(number)
                return scalar
    view = buffer_view(values, place)
    if view is None:
        raise NotRunError(f"result {place} is neither a tensor nor a number")
    return read_view(device, view)


def read_view(device: Any, view: Any) -> Array:
    """Copy a tensor from the device."""
    kind = element_type(int(view.element_type))
    return kind.unpack(_read_buffer(device, view.get_buffer(), kind.byte_count(view.shape)), view.shape)


def buffer_view(values: Any, place: int) -> Any:
    """Return the tensor at a place in a list of the VM, or None if something else is there."""
    value = values.get_variant(place)
    return value.deref(runtime.HalBufferView, True) if isinstance(value, runtime.VmRef) else None


def _upload(device: Any, array: Array) -> Any:
    kind = element_type(array.dtype.newbyteorder("="))
    buffer = device.allocator.allocate_buffer_copy(
        int(runtime.MemoryType.DEVICE_LOCAL), int(runtime.BufferUsage.DEFAULT), device, kind.pack(array)
    )
    return runtime.HalBufferView(buffer, list(array.shape), kind.hal_type)


def _read_buffer(device: Any, buffer: Any, size: int) -> Array:
    """Work around DeviceArray.to_host, which lends the driver memory that may not be page-aligned."""
    if not size:
        return np.empty(0, np.uint8)
    memory = runtime.MemoryType.HOST_LOCAL | runtime.MemoryType.DEVICE_VISIBLE
    usage = runtime.BufferUsage.TRANSFER_TARGET | runtime.BufferUsage.MAPPING_SCOPED
    staging = device.allocator.allocate_buffer(int(memory), int(usage), buffer.byte_length())
    copied = device.create_semaphore(0)
    device.queue_copy(buffer, staging, [(copied, 0)], [(copied, 1)])
    runtime.HalFence.create_at(copied, 1).wait()
    return np.array(staging.map().asarray([size], np.dtype(np.uint8)))
