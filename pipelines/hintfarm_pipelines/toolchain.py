"""Identifies the installed compiler and the code that drives it."""

import hashlib
import runpy
from importlib.metadata import distribution
from pathlib import Path

import hintfarm_core
from hintfarm_core.v1.report_pb2 import Compiler


def _identify() -> Compiler:
    iree = distribution("iree-base-compiler")
    # Importing this module by name would load NumPy and the compiler's tools into the worker.
    build = runpy.run_path(str(iree.locate_file("iree/compiler/version.py")))
    revision = hashlib.sha256()
    for package in (Path(__file__).parent, Path(hintfarm_core.__file__).parent):
        for path in sorted(package.rglob("*.py")):
            revision.update(hashlib.sha256(path.read_bytes()).digest())
    return Compiler(
        version=iree.version,
        build=f"{build['VERSION']} @ {build['REVISIONS']['IREE']}",
        pipeline_revision=revision.hexdigest()[:16],
    )


# Read at import, so that it describes the code that this process runs even after an upgrade on disk.
COMPILER = _identify()
