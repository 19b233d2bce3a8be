"""The body of a forked child: confines itself to its job's folder, runs the step, writes the outcome."""

import os
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from pathlib import Path

from iree.compiler import _mlir_libs

import hintfarm_core
import hintfarm_pipelines
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_core.v1.step_pb2 import STEP_KIND_KERNEL, Outcome, Task
from hintfarm_pipelines.errors import internal_failure
from hintfarm_pipelines.steps import may_share_process, run_task
from hintfarm_pipelines.workspace import Workspace
from hintfarm_workers import confinement
from hintfarm_workers.child.files import OUTCOME, STDERR, TASK
from hintfarm_workers.child.limits import ChildLimits

_IREE = Path(_mlir_libs.__path__[0])
# The toolchain: IREE, the Python that drives it, and the system's libraries, which the linker loads.
_READABLE = [
    path
    for path in (
        _IREE.parent,
        Path(sysconfig.get_path("stdlib")),
        *(Path(package.__path__[0]) for package in (hintfarm_core, hintfarm_pipelines)),
        *map(Path, ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", "/dev/urandom")),
    )
    if path.exists()
]
# IREE runs its linker for each ROCDL kernel, and through the shell when it evaluates constants. Linux runs
# the dynamic loader for both. They inherit the confinement.
_RUNNABLE = [_IREE / "iree-lld", Path("/bin/sh"), *Path("/").glob("lib*/ld-linux*")]


def enter(folder: Path, limits: ChildLimits) -> Workspace:
    """Confine this process to a job's folder."""
    os.setpgid(0, 0)
    stderr = os.open(folder / STDERR, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    os.dup2(stderr, sys.stdout.fileno())
    os.dup2(stderr, sys.stderr.fileno())
    workspace = Workspace(folder)
    os.chdir(workspace.scratch)
    tempfile.tempdir = os.environ["TMPDIR"] = str(workspace.scratch)
    limits.apply()
    confinement.confine(folder, _READABLE, _RUNNABLE)
    return workspace


def run(folder: Path, limits: ChildLimits, wait_for_next: Callable[[], bool]) -> None:
    """Run the step in the folder and then, if they may share this process, its kernel and its link."""
    enter(folder, limits)
    if may_share_process(*_run_step(folder)):
        while wait_for_next():
            task, _ = _run_step(folder)
            if task.step.kind != STEP_KIND_KERNEL:
                break


def _run_step(folder: Path) -> tuple[Task, Outcome]:
    task = Task.FromString((folder / TASK).read_bytes())
    try:
        outcome = run_task(task, Workspace(folder))
    except MemoryError:
        raise
    except Exception as error:
        outcome = Outcome(result=TargetResult(failure=internal_failure(error)))
    (folder / OUTCOME).write_bytes(outcome.SerializeToString())
    return task, outcome
