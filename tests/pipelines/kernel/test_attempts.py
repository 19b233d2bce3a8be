"""The choice among a kernel's attempts, with made-up attempts in a confined process of its own."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import pytest

from hintfarm.v1.compile_pb2 import FAILURE_KIND_COMPILE, CompileOptions, TargetResult
from hintfarm.v1.step_pb2 import Step
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.kernel import fast_paths
from hintfarm_pipelines.kernel.attempts import compile_kernel
from hintfarm_pipelines.kernel.build import Attempt
from hintfarm_workers.child import ChildLimits, step_process
from tests.pipelines.program.sources import MATMUL


def refuse(build):
    build.executable.code.erase()
    raise StepError(FAILURE_KIND_COMPILE, "it has two loops")


ATTEMPTS = {
    "crashes": lambda _: os.abort(),
    "refuses": refuse,
    "raises": lambda _: {}["key"],
    "works": lambda _: None,
}


def compile_with(names, dispatch, folder):
    fast_paths.attempts = lambda _: [Attempt(name, ATTEMPTS[name]) for name in names]
    workspace = step_process.enter(folder, ChildLimits())
    inputs = {"dispatch": workspace.write(dispatch.encode())}
    step = Step(target="gfx942", options=CompileOptions(pipeline="ranges"), inputs=inputs)
    return compile_kernel(step, workspace).SerializeToString()


def kernel_after(names, split, folder):
    def run():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(compile_with, names, split(MATMUL).dispatches[0], folder).result()

    if names[0] == "crashes":
        # The first attempt has no process of its own. The worker then runs the step again.
        with pytest.raises(BrokenProcessPool):
            run()
    return TargetResult.FromString(run()).report.kernels[0]


@pytest.mark.slow
def test_failed_attempts_leave_irees_kernel_and_say_why(split, tmp_path):
    kernel = kernel_after(["crashes", "refuses", "raises"], split, tmp_path)
    assert (kernel.configuration, kernel.instructions.total > 0) == ("IREE", True)
    crashed, refused, raised = (each.reason for each in kernel.rejected)
    assert (crashed, refused) == ("the compiler crashed with SIGABRT", "it has two loops")
    assert "KeyError" in raised


def test_the_first_attempt_that_compiles_is_kept(split, tmp_path):
    kernel = kernel_after(["refuses", "works", "crashes"], split, tmp_path)
    assert (kernel.configuration, [each.name for each in kernel.rejected]) == ("works", ["refuses"])
    assert kernel.contraction
