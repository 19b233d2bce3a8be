"""Opens a device for a long run."""

import os

import psutil

from hintfarm_core.v1.report_pb2 import Report
from hintfarm_runtime.devices import Device, find_device

# When IREE opens a Vulkan device, the last threads that it starts wait for its queues.
WAITING_THREADS = 2
# With much more, they are slow to notice that the work is done.
NICENESS = 8


def open_device(report: Report) -> Device:
    """On llvmpipe those threads poll, and would take two cores from the work. So they get a low priority."""
    before = {each.id for each in psutil.Process().threads()}
    device = find_device(report)
    started = sorted({each.id for each in psutil.Process().threads()} - before)
    for thread in started[-WAITING_THREADS:] if "llvmpipe" in device.name else ():
        os.setpriority(os.PRIO_PROCESS, thread, NICENESS)
    return device
