"""Identifies the installed compiler and the code that drives it."""

import runpy
from importlib.metadata import distribution

from hintfarm_core.v1.report_pb2 import Compiler
from hintfarm_core.v1.step_pb2 import STEP_KIND_FRONT, STEP_KIND_KERNEL
from hintfarm_pipelines.revisions import revision_of

_iree = distribution("iree-base-compiler")
# Importing this module by name would load NumPy and the compiler's tools into the worker.
_build = runpy.run_path(str(_iree.locate_file("iree/compiler/version.py")))

# Read at import, so that they describe the code that this process runs even after an upgrade on disk.
COMPILER = Compiler(
    version=_iree.version,
    build=f"{_build['VERSION']} @ {_build['REVISIONS']['IREE']}",
    pipeline_revision=revision_of("hintfarm_pipelines.steps"),
)
# For the steps that run only a part of the pipelines, and whose results outlive a change to the rest.
STEP_REVISIONS = {
    STEP_KIND_FRONT: revision_of("hintfarm_pipelines.program.front_step"),
    STEP_KIND_KERNEL: revision_of("hintfarm_pipelines.kernel.attempts"),
}
