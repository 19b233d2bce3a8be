"""Runs modules on the Vulkan device, which in tests is llvmpipe."""

import numpy as np

from hintfarm.v1.blob_pb2 import ARTIFACT_KIND_MODULE
from hintfarm.v1.report_pb2 import Report
from hintfarm_runtime.devices import find_device
from hintfarm_runtime.program import Program


def device():
    return find_device(Report(target="vulkan"), "llvmpipe")


def load(module):
    """Load a vmfb's bytes, or a TargetResult's, and give `call(*arguments, function="main")`.

    A call returns a NumPy array, or a tuple of them. A broken hint raises ValueError.
    """
    if not isinstance(module, bytes):
        assert not module.HasField("failure"), module.failure
        module = next(each.data for each in module.artifacts if each.kind == ARTIFACT_KIND_MODULE)
    return caller(Program(module, device()))


def caller(program):
    def call(*arguments, function="main"):
        results = [np.asarray(each) for each in program.call(function, *arguments)]
        return results[0] if len(results) == 1 else tuple(results)

    return call


def run(module, *arguments, function="main"):
    return load(module)(*arguments, function=function)
