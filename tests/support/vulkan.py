"""Runs modules on the Vulkan device, which in tests is llvmpipe."""

from functools import cache

from iree import runtime

from hintfarm.v1.blob_pb2 import ARTIFACT_KIND_MODULE
from hintfarm_runtime.program import to_host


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
        results = to_host(_device(), loaded[function](*arguments))
        return results[0] if len(results) == 1 else tuple(results)

    return call


def run(module, *arguments, function="main"):
    return load(module)(*arguments, function=function)
