"""Faults of disks, Redis's settings and proxies. Each must name itself, and cost no job."""

import grp
import os
import pwd
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import hintfarm
from hintfarm import Client
from hintfarm.v1.compile_pb2 import FAILURE_KIND_TIMEOUT
from hintfarm_store.server import ACL
from tests.deploy.containers import get
from tests.faults.work import SLOW, TARGETS, counter, events, tiny
from tests.support.cli import DISPATCH, PROGRAM, ROOT, run_cli
from tests.support.disks import SmallDisk
from tests.support.farm import Farm
from tests.support.processes import Server, free_port, hintfarm_server, wait_until
from tests.support.redis import RedisServer

MIB = 2**20


def padded(number, megabytes):
    return f"{tiny(number)}// {os.urandom(megabytes * MIB // 2).hex()}\n"


def problems(client):
    return {each.name: each.problem for each in client.status().workers if each.problem}


def test_a_worker_with_a_full_disk_says_so_and_leaves_the_jobs_to_others(tmp_path):
    with SmallDisk(tmp_path / "disk", 40) as disk, Farm(tmp_path, workers=0, slots=1) as farm:
        health = tmp_path / "health"
        sick = farm.add_worker("--scratch", disk.path, "--health-file", health)
        with Client(farm.address, retry_timeout=1) as client:
            # Nearly full: the worker takes the job, and the job's own files fill the rest.
            disk.fill(leave=18 * MIB)
            submission = client.submit(padded(0, 4), TARGETS)
            assert "scratch disk" in wait_until(lambda: problems(client))[sick.name]
            disk.fill()
            touched = health.stat().st_mtime
            with pytest.raises(
                hintfarm.UnavailableError, match=f"no worker can take jobs; {sick.name}.*scratch disk"
            ):
                client.compile(tiny(1), TARGETS)
            assert health.stat().st_mtime == touched

            healthy = farm.add_worker()
            with ThreadPoolExecutor(4) as pool:
                assert all(pool.map(lambda number: client.compile(tiny(number), TARGETS).ok, range(2, 8)))
            assert client.watch(submission).ok
            assert counter(farm.redis, "jobs|released") == 1
            farm.remove(healthy)
            disk.free()
            wait_until(lambda: not problems(client), "the worker to recover")
            assert client.compile(tiny(9), TARGETS).ok


def test_a_full_disk_of_the_private_farm_or_of_the_output_is_named(tmp_path, farm):
    with SmallDisk(tmp_path / "disk", 20) as disk:
        disk.fill()
        done = run_cli("compile", DISPATCH, "-t", "gfx942", cwd=tmp_path, HINTFARM_HOME=disk.path)
        assert (done.returncode, f"disk is full: {disk.path}" in done.stderr) == (3, True)
        commands = (["compile", PROGRAM, "-t", "gfx942"], ["build", ROOT / "examples/build.toml"])
        for command in commands:
            done = run_cli(*command, "-o", disk.path / "out", "--server", farm.address, cwd=tmp_path)
            assert done.returncode == 2
            assert done.stderr.startswith(f"error: {disk.path}/out")
            assert "No space" in done.stderr or "full" in done.stderr


@pytest.mark.slow
def test_a_private_farm_whose_disk_fills_says_so(tmp_path):
    with SmallDisk(tmp_path / "disk", 40) as disk:
        try:
            assert (
                run_cli("compile", DISPATCH, "-t", "gfx942", cwd=tmp_path, HINTFARM_HOME=disk.path).returncode
                == 0
            )
            disk.fill()
            done = run_cli("compile", DISPATCH, "-t", "gfx90a", cwd=tmp_path, HINTFARM_HOME=disk.path)
            assert (done.returncode, "disk is full" in done.stderr) == (3, True)
        finally:
            run_cli("stop", cwd=tmp_path, HINTFARM_HOME=disk.path)


@pytest.mark.parametrize(
    ("settings", "query", "cause"),
    [
        ((), "?db=16", "no database with the number"),
        (("--cluster-enabled", "yes", "--port", "FREE", "--cluster-port", "FREE"), "", "cluster mode"),
        (("--requirepass", "right"), "?password=wrong", "refuses the user or the password"),
        (("--user", "default", "on", "nopass", "~other:*", "+@all"), "", "ACL denies"),
    ],
)
def test_a_redis_that_cannot_be_used_is_named_in_the_log_the_probe_and_the_call(
    tmp_path, settings, query, cause
):
    address, admin = f"unix:{tmp_path}/gateway", f"127.0.0.1:{free_port()}"
    with RedisServer(*(free_port() if each == "FREE" else each for each in settings)) as redis:
        flags = (
            "--redis",
            redis.url + query,
            "--blob-store",
            tmp_path,
            "--listen",
            address,
            "--admin-listen",
            admin,
        )
        with hintfarm_server("gateway", *flags, log=tmp_path / "log") as gateway:
            gateway.wait_until(lambda: "listening" in gateway.output(), "the gateway to listen")
            with (
                Client(address, retry_timeout=0.1) as client,
                pytest.raises(hintfarm.UnavailableError, match=cause),
            ):
                client.compile(tiny(0), TARGETS)
            assert get(f"http://{admin}/readyz") is None
    [outage] = [event for event in events(gateway) if event["level"] == "error"]
    assert cause in outage["event"]
    assert outage["cause"].partition(": ")[2]
    assert "Traceback" not in gateway.output()


@pytest.mark.parametrize(
    ("acl", "warnings"), [(ACL, []), ("~hintfarm:* resetchannels +@all -@dangerous", ["INFO", "channels"])]
)
def test_a_farm_works_under_an_acl_and_says_what_it_lacks(tmp_path, acl, warnings):
    user = ("--user", "default", "on", "nopass", *acl.split())
    with Farm(tmp_path, slots=1, redis_settings=user) as farm, Client(farm.address) as client:
        assert client.compile(tiny(0), TARGETS, deadline=60).ok
        assert [warning.split()[3].rstrip(",") for warning in client.status().warnings] == warnings
        assert "ACL lacks &hintfarm:1:celery:/0.celery.pidbox" in farm.workers[0].output()
        assert "Traceback" not in farm.gateways[0].output() + farm.workers[0].output()


def test_a_worker_joins_a_full_redis_and_finishes_its_jobs(tmp_path):
    with Farm(tmp_path, slots=1) as farm, Client(farm.address) as client:
        assert farm.workers.pop().stop() == 0
        submission = client.submit(tiny(0), TARGETS)
        farm.redis.client.config_set("maxmemory", 1)
        worker = farm.add_worker()
        assert client.watch(submission, deadline=60)[0].binary().startswith(b"\x7fELF")
        assert "Traceback" not in worker.output()


def nginx(folder, upstream, *lines):
    """Serve the `location` block of docs/operations.md, with further lines."""
    documented = (ROOT / "docs/operations.md").read_text().partition("```nginx\n")[2].partition("```")[0]
    location = documented.replace("grpcs://gateway:7411", f"grpc://{upstream}")
    for line in lines:
        name = line.split()[0]
        location = "\n".join(line if name in each else each for each in location.splitlines())
    folder.mkdir()
    port, user = free_port(), f"{pwd.getpwuid(os.getuid()).pw_name} {grp.getgrgid(os.getgid()).gr_name}"
    places = "".join(
        f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    server = f"server {{ listen 127.0.0.1:{port}; http2 on;\n{location}\n}}"
    (folder / "conf").write_text(
        f"user {user}; daemon off; master_process off; pid {folder}/pid; error_log stderr; events {{}}\n"
        f"http {{ access_log off; {places} {server} }}"
    )
    # conda-forge's bin/nginx is a script that works only under its own path.
    program = Path(sys.executable).with_name("nginx").resolve()
    proxy = Server([program, "-c", folder / "conf", "-e", "stderr"], folder / "log")
    proxy.address = f"127.0.0.1:{port}"
    return proxy


def test_a_large_source_passes_the_documented_nginx_and_a_limit_is_named(tmp_path, farm):
    with nginx(tmp_path / "documented", farm.address) as proxy, Client(proxy.address) as client:
        assert client.compile(padded(1, 2), TARGETS).ok
    with (
        nginx(tmp_path / "default", farm.address, "client_max_body_size 1m;") as proxy,
        Client(proxy.address) as client,
        pytest.raises(hintfarm.RequestError, match=r"proxy.*client_max_body_size"),
    ):
        client.compile(padded(2, 2), TARGETS)


def test_a_call_that_nginx_times_out_is_no_outage(tmp_path, farm):
    def in_a_batch():
        return next(client.compile_batch([hintfarm.Request(SLOW, TARGETS, timeout=4)])).response

    with (
        nginx(tmp_path / "short", farm.address, "grpc_read_timeout 1s;") as proxy,
        Client(proxy.address, retry_timeout=1.5) as client,
        ThreadPoolExecutor() as pool,
    ):
        calls = [
            pool.submit(client.compile, SLOW, TARGETS, timeout=4, on_progress=each) for each in (None, id)
        ]
        for call in [*calls, pool.submit(in_a_batch)]:
            assert call.result()[0].failure.kind == FAILURE_KIND_TIMEOUT
        assert proxy.output().count("timed out") >= 6
