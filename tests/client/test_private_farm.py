"""The private farm, `hintfarm serve`, and doing without either."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

import hintfarm
from hintfarm._local_farm.directory import FarmDirectory
from hintfarm._local_farm.launcher import stop
from hintfarm_cli.in_process import InProcessClient
from tests.support.cli import DISPATCH, ROOT, environment, new_dispatch, run_cli
from tests.support.processes import hintfarm_server, is_running, wait_until


class User:
    """One who has a copy of the code that a test may change, and a home too long for a socket's path."""

    def __init__(self, folder):
        self.folder = folder
        self.code = folder / "code"
        for package in ROOT.glob("*/hintfarm*/py.typed"):
            shutil.copytree(package.parent, self.code / package.parent.name)
        home = folder / f"a home, 100% too l{'o' * 100}ng?"
        self.home = FarmDirectory(home / "private")
        self.variables = {
            "HINTFARM_HOME": home,
            "HINTFARM_SLOTS": 1,
            # Meant for other farms.
            "HINTFARM_CACHE_REDIS": "unix:///nonexistent",
            "HINTFARM_TENANTS": "/nonexistent",
            "PYTHONPATH": self.code,
            "PYTHONDONTWRITEBYTECODE": "",
        }

    def run(self, *arguments, stdin=None):
        return run_cli(*arguments, cwd=self.folder, stdin=stdin, **self.variables)

    def compile(self):
        ran = self.run("compile", DISPATCH, "-t", "gfx942", "--json")
        assert ran.returncode == 0, ran.stderr
        return json.loads(ran.stdout)["results"][0]

    def processes(self):
        supervisor = psutil.Process(self.home.supervisor_pid() or pytest.fail("no farm runs"))
        return [supervisor, *supervisor.children(recursive=True)]


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("user"))
    yield user
    stop(user.home)
    with suppress(FileNotFoundError):
        user.home.gateway_socket.parent.unlink()


def test_two_calls_at_once_start_one_farm_and_stop_leaves_no_process(user):
    stop(user.home)
    user.home.log.unlink(missing_ok=True)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: user.compile(), range(2)))
    assert user.home.log.read_text().count('"listening"') == 1
    assert not user.home.log.with_suffix(".log.1").exists()
    assert stat.S_IMODE(user.home.folder.stat().st_mode) == 0o700
    assert (user.home.folder / "gateway.sock").is_socket()
    assert len(json.loads(user.run("status", "--json").stdout)["workers"]) == 1

    processes = user.processes()
    assert user.run("stop").stdout == "stopped the private farm\n"
    assert not any(map(is_running, processes[1:]))
    wait_until(lambda: not is_running(processes[0]))
    assert "not running" in user.run("status").stdout
    assert user.home.supervisor_pid() is None


def test_a_killed_farm_leaves_no_process_and_comes_back_with_its_cache(user):
    user.compile()
    processes = user.processes()
    processes[0].kill()
    wait_until(lambda: not any(map(is_running, processes)), "the farm's processes to end")
    assert user.compile()["cached"]


def test_a_killed_child_is_started_again(user):
    user.compile()
    supervisor = user.processes()[0]
    for child in supervisor.children():
        child.kill()
    assert user.run("compile", "-", "-t", "gfx942", stdin=new_dispatch()).returncode == 0
    assert user.home.supervisor_pid() == supervisor.pid


@pytest.mark.slow
def test_changed_code_replaces_the_farm(user):
    before, processes = user.compile(), user.processes()
    with (user.code / "hintfarm_pipelines" / "steps.py").open("a") as module:
        module.write("CHANGED = True\n")
    after = user.compile()
    assert not after["cached"]
    assert after["report"]["compiler"]["pipelineRevision"] != before["report"]["compiler"]["pipelineRevision"]
    assert not any(map(is_running, processes[1:]))


@pytest.mark.slow
def test_an_idle_farm_exits_and_a_client_that_outlives_it_starts_it_again(user):
    script = """
import sys, hintfarm
with hintfarm.Client() as client:
    for _ in sys.stdin:
        print(client.compile(sys.argv[1], ["gfx942"]).ok, flush=True)
"""
    env = environment(**user.variables, HINTFARM_EXIT_WHEN_IDLE=2)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", script, DISPATCH.read_text()], env=env, **pipes) as caller:
        caller.stdin.write("\n")
        assert caller.stdout.readline() == "True\n"
        wait_until(lambda: user.home.supervisor_pid() is None, "the idle farm to exit")
        assert caller.communicate("\n")[0] == "True\n"


@pytest.mark.slow
def test_a_cache_that_redis_cannot_load_is_dropped(user):
    stop(user.home)
    journal = user.home.folder / "redis" / "appendonlydir"
    journal.mkdir(parents=True, exist_ok=True)
    (journal / "appendonly.aof.manifest").write_text("damaged")
    assert not user.compile()["cached"]


def test_a_farm_that_cannot_start_says_why(tmp_path):
    ran = run_cli("compile", DISPATCH, "-t", "gfx942", cwd=tmp_path, HINTFARM_MEMORY_LIMIT="plenty")
    assert ran.returncode == 3
    assert "'plenty' is not a size" in ran.stderr
    wait_until(lambda: FarmDirectory(tmp_path / "home" / "private").supervisor_pid() is None)


def test_serve_runs_a_farm_with_its_roles_options_until_ctrl_c(tmp_path):
    flags = ("--listen", "127.0.0.1:0", "--slots", 1, "--memory-limit", "3GiB", "--cache-size", "64MiB")
    with hintfarm_server(
        "serve", *flags, log=tmp_path / "log", env={"HINTFARM_HOME": str(tmp_path)}
    ) as serve:
        announced = serve.wait_until(
            lambda: serve.output().partition("is serving on ")[2], "the farm to serve"
        )
        with hintfarm.Client(announced.split()[0], connect_timeout=0) as client:
            assert client.compile(DISPATCH, ["gfx942"]).ok
            status = client.status()
        assert (status.workers[0].slots, status.cache.max_bytes, status.warnings) == (1, 64 * 2**20, [])

        second = run_cli("serve", "--listen", "127.0.0.1:0", cwd=tmp_path, HINTFARM_HOME=tmp_path)
        assert second.returncode == 2
        assert "already runs" in second.stderr

        family = serve.family()
        serve.process.send_signal(signal.SIGINT)
        assert serve.process.wait(60) == 0
        assert not any(map(is_running, family))
    with suppress(OSError):
        FarmDirectory(tmp_path / "serve").gateway_socket.parent.unlink()


def test_without_redis_the_command_compiles_locally_and_says_so(tmp_path):
    # Another Python, since Redis may lie beside this one.
    python = tmp_path / "python"
    python.symlink_to(os.path.realpath(sys.executable))
    folders = [str(package.parent) for package in ROOT.glob("*/hintfarm*") if (package / "py.typed").exists()]
    path = os.pathsep.join([*folders, sysconfig.get_path("purelib")])
    env = environment(PATH=tmp_path, PYTHONPATH=path, HINTFARM_HOME=tmp_path)
    command = [python, "-m", "hintfarm", "compile", DISPATCH, "-t", "gfx942"]
    ran = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert ran.stderr == "no redis-server or valkey-server on PATH: compiling locally, with no cache\n"
    assert ran.returncode == 0
    assert len(list(tmp_path.glob("hintfarm-out/gfx942/*.hsaco"))) == 1


def test_the_local_fallback_runs_a_batch():
    requests = [
        hintfarm.Request(new_dispatch(padding=2**17), ["gfx942"]),
        hintfarm.Request(DISPATCH, ["gfx942"], download=False),
        hintfarm.Request(DISPATCH, ["gfx943"]),
    ]
    with InProcessClient() as client:
        large, kept, wrong = sorted(client.compile_batch(requests))
        assert client.download(kept.response[0].proto.artifacts[0].digest) == large.response[0].binary()
    assert isinstance(wrong.error, hintfarm.RequestError)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--help"], 0, "worker"),
        (["targets"], 0, "compilers: none"),
        (["serve"], 2, "install hintfarm in place"),
        (["worker"], 2, "install hintfarm in place"),
        (["compile", str(DISPATCH), "-t", "gfx942"], 3, "set HINTFARM_SERVER"),
    ],
)
def test_the_client_alone_says_what_to_install(arguments, status, words, tmp_path):
    script = """
import sys
sys.modules.update({f"hintfarm_{name}": None for name in ("gateway", "pipelines", "store", "workers")})
sys.modules.update(dict.fromkeys(["celery", "iree", "psutil", "redis", "structlog"]))
import hintfarm.__main__
"""
    env = environment(HINTFARM_HOME=tmp_path)
    ran = subprocess.run([sys.executable, "-c", script, *arguments], env=env, capture_output=True, text=True)
    assert ran.returncode == status
    assert words in ran.stdout + ran.stderr
