"""Reads and checks AMD code objects and SPIR-V modules, without the compiler."""

from hintfarm_core.targets import ROCDL, Target
from hintfarm_core.v1.kernel_report_pb2 import KernelReport
from hintfarm_pipelines.binaries import hsaco, spirv_assumptions, spirv_facts, spirv_repair
from hintfarm_pipelines.binaries.errors import BinaryError

__all__ = ["BinaryError", "finish", "for_iree_runtime", "read_kernel"]


def finish(target: Target, binary: bytes) -> bytes:
    """Return the bytes to ship for what the compiler wrote: a code object as it is, SPIR-V made valid."""
    return binary if target.backend == ROCDL else spirv_repair.repair(binary)


def for_iree_runtime(target: Target, binary: bytes) -> bytes:
    """Return the bytes to put in a module for a shipped binary."""
    return binary if target.backend == ROCDL else spirv_assumptions.without_assumptions(binary)


def read_kernel(target: Target, binary: bytes, name: str) -> KernelReport:
    """Read the part of one kernel's report that its binary holds."""
    if target.backend == ROCDL:
        return hsaco.read_kernel(binary, name, target.architecture)
    return spirv_facts.read_kernel(binary, name)
