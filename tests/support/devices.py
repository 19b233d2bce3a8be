"""Runs a result on llvmpipe or on the emulator, whichever its target needs."""

import numpy as np

from hintfarm import workgroup_count
from hintfarm.v1.blob_pb2 import ARTIFACT_KIND_MODULE
from hintfarm_core.targets import ROCDL, parse_target
from hintfarm_runtime.devices import emulated_device
from hintfarm_runtime.emulator import CodeObject, Memory, launch
from hintfarm_runtime.program import Program
from tests.support import vulkan


def device_for(result):
    """The emulator runs a workgroup's waves in turn, so that a missing barrier shows."""
    target = parse_target(result.target)
    return emulated_device(target.architecture, in_turn=True) if target.backend == ROCDL else vulkan.device()


def load(result):
    """Give `call(*arguments, function="main")`, which returns an array or a tuple of them."""
    assert not result.HasField("failure"), result.failure.message
    module = next(each.data for each in result.artifacts if each.kind == ARTIFACT_KIND_MODULE)
    return vulkan.caller(Program(module, device_for(result)))


def launch_raw(result, buffers, constants, workload=None):
    """Launch an AMD result's one kernel as its report says. Return the buffers and the counts."""
    (report,), memory = result.report.kernels, Memory()
    kernel = CodeObject(next(each.data for each in result.artifacts if each.name == report.artifact))
    addresses = [memory.allocate(each.nbytes) for each in buffers]
    views = [
        memory.view(address, each.nbytes).view(each.dtype)
        for address, each in zip(addresses, buffers, strict=True)
    ]
    for view, each in zip(views, buffers, strict=True):
        view[:] = each.ravel()
    arguments = np.uint64(addresses).tobytes() + np.uint32(constants).tobytes()
    grid = workgroup_count(report, constants, workload)
    return views, launch(kernel.kernel(report.name), memory, grid, report.workgroup_size, arguments)
