"""One dispatch for one target: lower it, run the range stages, and emit a binary with its report."""

from hintfarm_pipelines.kernel.emit import LINKABLE
from hintfarm_pipelines.kernel.stages import DISPATCH, compile_kernel

__all__ = ["DISPATCH", "LINKABLE", "compile_kernel"]
