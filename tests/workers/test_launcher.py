import os
import signal
import tempfile
from pathlib import Path

import psutil
import pytest

from hintfarm.v1 import compile_pb2
from hintfarm.v1.blob_pb2 import Content
from hintfarm.v1.compile_pb2 import CompileOptions, CompileRequest
from hintfarm.v1.step_pb2 import Task
from hintfarm_core.request import first_steps
from hintfarm_pipelines.workspace import Workspace
from hintfarm_workers.child import ChildLimits, Launcher, read_blob
from hintfarm_workers.local import LocalFarm
from tests.support.cli import DISPATCH, PROGRAM
from tests.support.processes import is_compiling, is_running

FAULTS = Path(__file__).parents[1] / "fixtures" / "faults"
LIMITS = ChildLimits(memory_bytes=2**30)


def request(name, timeout=0, **options):
    source = Content(data=(FAULTS / f"{name}.mlir").read_bytes())
    return CompileRequest(
        source=source, targets=["gfx942"], options=CompileOptions(**options), timeout_seconds=timeout
    )


@pytest.fixture(scope="module")
def farm():
    with LocalFarm(slots=1, limits=LIMITS) as farm:
        yield farm


def failure_then_success(farm, failing):
    failure = farm.compile(failing).results[0].failure
    assert not farm.compile(request("exe_hint_ok")).results[0].HasField("failure")
    return failure


def test_a_crash_names_its_signal_and_how_to_reproduce_it(farm):
    failure = failure_then_success(farm, request("crash_torch_i8_cast"))
    assert failure.kind == compile_pb2.FAILURE_KIND_CRASH
    assert "SIGSEGV" in failure.message
    assert failure.reproduce.startswith("iree-compile ")


def test_a_slow_compile_stops_at_the_time_limit(farm):
    failure = failure_then_success(farm, request("slow_tuned_matmul", timeout=1.5))
    assert failure.kind == compile_pb2.FAILURE_KIND_TIMEOUT
    assert "time limit of 1.5 s" in failure.message


def test_a_greedy_compile_stops_at_the_memory_limit(farm):
    failure = failure_then_success(farm, request("memory_const_iota"))
    assert failure.kind == compile_pb2.FAILURE_KIND_MEMORY
    assert "memory limit of 1024 MiB" in failure.message


def test_a_flag_that_the_compiler_refuses_is_named_and_does_not_reach_the_next_job(farm):
    failure = failure_then_success(farm, request("exe_hint_ok", flags=["--iree-rocm-waves-per-eu=many"]))
    assert failure.kind == compile_pb2.FAILURE_KIND_COMPILE
    assert "iree-rocm-waves-per-eu" in failure.message


def test_a_step_stops_at_the_output_limit():
    with LocalFarm(slots=1, limits=ChildLimits(output_bytes=1000)) as farm:
        failure = farm.compile(request("exe_hint_ok")).results[0].failure
    assert failure.kind == compile_pb2.FAILURE_KIND_OUTPUT_LIMIT


@pytest.fixture(scope="module")
def slot(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HINTFARM_REDIS", "MARKER")
        launcher = Launcher(LIMITS, scratch)
        yield launcher, scratch
    server = server_of(scratch)
    launcher.close()
    assert not server.is_running()


def server_of(scratch):
    (server,) = (
        each
        for each in psutil.Process().children()
        if each.status() != "zombie" and each.cwd() == str(scratch)
    )
    return server


def run_slow_kernel(slot, when_running):
    """Run a kernel that takes minutes, and cancel it once `when_running(child)` is true."""
    launcher, scratch = slot
    slow = request("slow_tuned_matmul")
    folder = Path(tempfile.mkdtemp(dir=scratch))
    Workspace(folder).write(slow.source.data)
    (kernel,) = launcher.run(Task(step=first_steps(slow)[0]), folder, 200).needs.steps
    launcher.dismiss()

    def stop():
        return any(map(when_running, filter(is_compiling, server_of(scratch).children())))

    return launcher.run(Task(step=kernel), folder, 200, stop).result.failure


def test_cancelling_ends_a_child_that_never_saw_the_workers_environment(slot):
    seen = []
    failure = run_slow_kernel(slot, lambda child: seen.append((child, child.environ())) or True)
    ((child, environment),) = seen
    assert failure.kind == compile_pb2.FAILURE_KIND_CANCELLED
    assert not child.is_running()
    assert "PYTHONPATH" in environment
    assert "MARKER" not in environment.values()


@pytest.mark.parametrize(("victim", "sent"), [("child", signal.SIGSTOP), ("server", signal.SIGKILL)])
def test_a_step_that_is_killed_or_frozen_from_outside_runs_again(slot, victim, sent):
    children = []

    def interfere(child):
        if not children:
            children.append(child)
            os.kill(child.pid if victim == "child" else child.ppid(), sent)
        return child != children[0]

    assert run_slow_kernel(slot, interfere).kind == compile_pb2.FAILURE_KIND_CANCELLED


@pytest.mark.parametrize("sent", [signal.SIGSTOP, signal.SIGKILL])
def test_a_spare_child_that_is_killed_or_frozen_costs_no_step(slot, sent):
    run_slow_kernel(slot, lambda _: True)
    (spare,) = filter(is_running, server_of(slot[1]).children())
    spare.send_signal(sent)
    assert run_slow_kernel(slot, lambda _: True).kind == compile_pb2.FAILURE_KIND_CANCELLED


def test_a_child_holds_no_socket_and_no_pipe_of_another_child(slot):
    held = []

    def look(child):
        held.extend(str(each.readlink()) for each in Path(f"/proc/{child.pid}/fd").iterdir())
        return True

    run_slow_kernel(slot, lambda child: child.cpu_times().user > 0.1 and look(child))
    # Both lead to the fork server.
    kinds = {each: each.partition(":")[0] for each in held if not each.startswith("/")}
    assert list(kinds.values()) == ["pipe"] * 2


def test_an_output_that_is_a_link_or_not_what_its_digest_says_is_refused(tmp_path):
    workspace = Workspace(tmp_path)
    digest = workspace.write(b"binary")
    assert read_blob(tmp_path, digest) == b"binary"
    workspace.path(digest).rename(tmp_path / "elsewhere")
    workspace.path(digest).symlink_to(tmp_path / "elsewhere")
    with pytest.raises(OSError, match="symbolic links"):
        read_blob(tmp_path, digest)
    workspace.path(digest).unlink()
    workspace.path(digest).write_bytes(b"forged")
    with pytest.raises(ValueError, match="does not match"):
        read_blob(tmp_path, digest)


@pytest.mark.parametrize(
    ("source", "target"), [(PROGRAM, "gfx942"), (PROGRAM, "vulkan"), (DISPATCH, "gfx1100")]
)
def test_a_lone_kernel_is_the_same_whether_or_not_it_shares_its_requests_process(slot, source, target):
    launcher, scratch = slot
    [first] = first_steps(CompileRequest(source=Content(data=source.read_bytes()), targets=[target]))

    def artifacts(between):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        Workspace(folder).write(source.read_bytes())
        needs = launcher.run(Task(step=first), folder, 200).needs
        assert launcher.is_waiting
        between()
        kernel = launcher.run(Task(step=needs.steps[0]), folder, 200).result
        between()
        linked = launcher.run(Task(step=needs.then, needed=[kernel]), folder, 200).result
        assert not launcher.is_waiting
        return [*kernel.artifacts, *linked.artifacts]

    assert artifacts(lambda: None) == artifacts(launcher.dismiss) != []


def test_a_kernel_with_other_flags_than_its_request_gets_a_process_of_its_own(slot):
    launcher, scratch = slot
    asked, folder = (
        request("exe_hint_ok", flags=["--iree-opt-const-eval=false"]),
        Path(tempfile.mkdtemp(dir=scratch)),
    )
    Workspace(folder).write(asked.source.data)
    assert len(launcher.run(Task(step=first_steps(asked)[0]), folder, 200).needs.steps) == 1
    assert not launcher.is_waiting
