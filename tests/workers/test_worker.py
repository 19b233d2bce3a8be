import os

import psutil
import pytest

from hintfarm_cli import run
from hintfarm_workers import confinement, worker
from hintfarm_workers.node import Node
from hintfarm_workers.scratch import scratch_folder
from hintfarm_workers.settings import slots_for

GIB = 2**30


@pytest.mark.parametrize(
    ("groups", "files", "slots"),
    [
        ("0::/", {}, 16),
        ("0::/pod/box", {"pod/box/memory.max": "max", "pod/box/cpu.max": "max 100000"}, 16),
        ("0::/pod/box", {"pod/box/cpu.max": "250000 100000"}, 3),
        ("0::/pod/box", {"pod/memory.max": 9 * GIB}, 4),
        ("0::/", {"memory.max": GIB}, 1),
        ("4:memory:/box", {"memory/memory.limit_in_bytes": 5 * GIB}, 2),
        ("3:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": 200, "cpu,cpuacct/cpu.cfs_period_us": 100}, 2),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, 16),
    ],
)
def test_slots_follow_cores_memory_and_cgroups(tmp_path, monkeypatch, groups, files, slots):
    memory = psutil.virtual_memory()._replace(total=64 * GIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    files = {f"sys/fs/cgroup/{name}": value for name, value in files.items()} | {"proc/self/cgroup": groups}
    for name, value in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert slots_for(2 * GIB, tmp_path) == slots
    assert slots_for(64 * GIB, tmp_path) == 1


def test_a_new_worker_removes_the_folders_of_dead_workers_and_nothing_else(tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "file").touch()
    with scratch_folder(tmp_path) as living:
        (tmp_path / "hintfarm-worker-dead" / "slot-0").mkdir(parents=True)
        (tmp_path / "hintfarm-worker-link").symlink_to(tmp_path / "other")
        with scratch_folder(tmp_path):
            assert living.exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["hintfarm-worker-link", "other"]
    assert (tmp_path / "other" / "file").exists()


@pytest.fixture
def start(monkeypatch, tmp_path):
    """Run `hintfarm worker` up to where it would connect. Gives its exit status."""
    monkeypatch.setattr(worker, "run_worker", lambda settings: Node(settings, 1).close())
    monkeypatch.setattr("hintfarm_cli.worker.configure_logging", lambda *_: None)
    return lambda *arguments: run(["worker", "--scratch", str(tmp_path), *arguments])


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["--redis", "redis://127.0.0.1"], 2),
        (["--redis", "redis://127.0.0.1", "--allow-unconfined"], 0),
        (["--redis", "unix:///socket"], 0),
    ],
)
def test_a_worker_with_no_confinement_says_so_and_serves_a_network_only_when_told(
    start, monkeypatch, capsys, arguments, status
):
    monkeypatch.setattr(confinement, "describe", lambda: confinement.NONE)
    assert start(*arguments) == status
    assert "cannot confine" in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("HINTFARM_SLOTS", "0", "--slots"),
        ("HINTFARM_MEMORY_LIMIT", "lots", "not a size"),
        ("HINTFARM_MEMORY_LIMIT", "10MiB", "at least"),
        ("HINTFARM_REDIS", "http://:secret@host", "must start with"),
        ("HINTFARM_REDIS", "rediss://:secret@host?ssl_ca_certs=/no/such/ca.pem", "/no/such/ca.pem"),
        ("HINTFARM_HEALTH_FILE", "/no/such/folder/health", "No such file"),
    ],
)
def test_a_wrong_setting_stops_the_worker_at_its_start(start, monkeypatch, capsys, name, value, cause):
    monkeypatch.setenv(name, value)
    assert start("--allow-unconfined") == 2
    message = capsys.readouterr().err
    assert cause in message
    assert "secret" not in message
