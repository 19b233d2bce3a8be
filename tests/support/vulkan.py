"""Runs modules on the Vulkan device, which in tests is llvmpipe."""

from functools import cache

import numpy as np
from iree import runtime

from hintfarm.v1.blob_pb2 import ARTIFACT_KIND_MODULE


@cache
def _device():
    return runtime.get_device("vulkan")


def load(module):
    """Load a vmfb's bytes, or a TargetResult's, and give `call(*arguments, function="main")`.

    A call returns a NumPy array, or a tuple of them. A broken hint raises ValueError.
    """
    if not isinstance(module, bytes):
        assert not module.HasField("failure"), module.failure
        module = next(each.data for each in module.artifacts if each.kind == ARTIFACT_KIND_MODULE)
    config = runtime.Config(device=_device())
    loaded = runtime.load_vm_module(runtime.VmModule.copy_buffer(config.vm_instance, module), config)

    def call(*arguments, function="main"):
        results = loaded[function](*arguments)
        return tuple(map(_to_host, results)) if isinstance(results, tuple) else _to_host(results)

    return call


def run(module, *arguments, function="main"):
    return load(module)(*arguments, function=function)


def _to_host(value):
    """DeviceArray.to_host fails on llvmpipe unless NumPy happens to align its memory to a page."""
    if not isinstance(value, runtime.DeviceArray):
        return value
    if not np.prod(value.shape):
        return np.empty(value.shape, value.dtype)
    source = value._buffer_view.get_buffer()
    staging = _device().allocator.allocate_buffer(
        int(runtime.MemoryType.HOST_LOCAL | runtime.MemoryType.DEVICE_VISIBLE),
        int(runtime.BufferUsage.TRANSFER_TARGET | runtime.BufferUsage.MAPPING_SCOPED),
        source.byte_length(),
    )
    semaphore = _device().create_semaphore(0)
    _device().queue_copy(source, staging, [(semaphore, 0)], [(semaphore, 1)])
    runtime.HalFence.create_at(semaphore, 1).wait()
    return np.array(staging.map().asarray(value.shape, value.dtype))
