"""What code that has taken over a compiler process could do, tried on files and sockets of the test's own."""

import json
import os
import socket
import subprocess
import sys

import pytest

PROBE = """
import json, os, resource, socket, subprocess, sys
from pathlib import Path
from hintfarm_workers.child import ChildLimits, step_process

folder, marker, port = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
if sys.argv[4] == "confined":
    step_process.enter(folder, ChildLimits())
attempts = {
    "write its folder": lambda: (folder / "mine").write_text("x"),
    "read a file": marker.read_text,
    "list a folder": lambda: os.listdir(marker.parent),
    "write a file": lambda: marker.with_name("new").write_text("x"),
    "change a mode": lambda: marker.chmod(0o644),
    "link to a file": lambda: (folder / "link").symlink_to(marker),
    "read its worker's environment": lambda: Path(f"/proc/{os.getppid()}/environ").read_bytes(),
    "signal its worker": lambda: os.kill(os.getppid(), 0),
    "run a program": lambda: subprocess.run([sys.executable, "-c", ""]),
    "use TCP": lambda: socket.create_connection(("127.0.0.1", port)),
    "use UDP": lambda: socket.socket(type=socket.SOCK_DGRAM),
    "use a Unix socket": lambda: socket.socket(socket.AF_UNIX),
    "leave its group": lambda: os.setpgid(0, 0),
}
worked = {}
for name, attempt in attempts.items():
    try:
        attempt()
        worked[name] = True
    except PermissionError:
        worked[name] = False
(folder / "worked").write_text(json.dumps(worked))
os._exit(0)
"""


@pytest.fixture
def probe(tmp_path):
    def run(mode):
        folder, marker = tmp_path / "job", tmp_path / "marker"
        folder.mkdir()
        marker.write_text("MARKER")
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = str(server.getsockname()[1])
            environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
            subprocess.run(
                [sys.executable, "-c", PROBE, folder, marker, port, mode], check=True, env=environment
            )
        return json.loads((folder / "worked").read_text())

    return run


def test_a_confined_process_can_use_only_its_folder(probe):
    assert [name for name, worked in probe("confined").items() if worked] == ["write its folder"]


def test_each_attempt_works_without_confinement(probe):
    assert all(probe("free").values())
