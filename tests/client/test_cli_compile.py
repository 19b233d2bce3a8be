"""`hintfarm compile` and the commands around it, against a real farm."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from hintfarm_cli import run
from hintfarm_core.targets import TARGETS
from tests.support.cli import COMMAND, DISPATCH, FAULTS, PROGRAM, environment, new_dispatch, run_cli
from tests.support.processes import free_port, wait_until

OUT = Path("hintfarm-out")


@pytest.fixture
def cli(farm, tmp_path, monkeypatch, capsys):
    """Run a command in this process, and give its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HINTFARM_SERVER", farm.address)
    monkeypatch.setenv("HINTFARM_HOME", str(tmp_path / "home"))
    return lambda *arguments: (run([str(word) for word in arguments]), *capsys.readouterr())


def suffixes(folder):
    return sorted(path.suffix for path in folder.iterdir())


def test_each_target_gets_a_folder_and_a_summary(cli):
    status, out, _ = cli("compile", PROGRAM, "-t", "gfx942", "-t", "vulkan", "--hint", "dim0=32..512%32")
    assert status == 0
    assert suffixes(OUT / "gfx942") == [".hsaco", ".json", ".vmfb"]
    assert suffixes(OUT / "vulkan") == [".json", ".spv", ".vmfb"]
    [kernel] = json.loads((OUT / "gfx942" / "report.json").read_text())["kernels"]
    row = next(line.split() for line in out.splitlines() if kernel["name"] in line)
    assert row[1] == str(kernel["rocdl"]["vgprs"])
    assert "-> hintfarm-out/vulkan/" in out
    assert "hints: 1 delivered" in out


def test_json_has_no_binaries_and_spells_out_false(cli):
    Path("new.mlir").write_text(new_dispatch())
    answers = [
        json.loads(cli("compile", "new.mlir", "-t", "gfx942", "--json", *more)[1])
        for more in (["--no-cache"], [])
    ]
    [cold], [warm] = (answer["results"] for answer in answers)
    assert (cold["target"], cold["cached"], warm["cached"]) == ("gfx942", False, True)
    assert [(kernel["name"], kernel["cached"]) for kernel in cold["kernels"]] == [("double", False)]
    assert [sorted(artifact) for artifact in cold["artifacts"]] == [["digest", "kind", "name"]]


def test_a_file_as_windows_saves_it_gives_the_same_binary(cli):
    Path("my models").mkdir()
    saved = Path("my models/Ünï code.MLIR")
    saved.write_text(DISPATCH.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert cli("compile", saved, "-t", " GFX942", "-o", "out put")[0] == 0
    assert cli("compile", DISPATCH, "-t", "gfx942")[0] == 0
    [odd], [clean] = (list((folder / "gfx942").glob("*.hsaco")) for folder in (Path("out put"), OUT))
    assert odd.read_bytes() == clean.read_bytes()


def test_a_later_run_leaves_nothing_of_an_earlier_one(cli):
    cli("compile", DISPATCH, "-t", "gfx942", "--intermediates")
    assert suffixes(OUT / "gfx942") == [".hsaco", ".json", ".ll", ".mlir", ".s"]
    cli("compile", DISPATCH, "-t", "gfx942")
    assert suffixes(OUT / "gfx942") == [".hsaco", ".json"]
    assert cli("compile", DISPATCH, "-t", "gfx942", "--hint", "const9=1")[0] == 1
    assert {path.name for path in (OUT / "gfx942").iterdir() if path.suffix != ".mlir"} == {"failure.json"}


def test_a_parse_error_is_shown_once_at_its_place_in_the_callers_file(cli):
    Path("bad.mlir").write_bytes(b"\xef\xbb\xbffunc.func @main() {\r\n  %x = arith.nothing : f32\r\n}\r\n")
    status, out, err = cli("compile", "bad.mlir", "-t", "gfx942", "-t", "vulkan")
    assert (status, out) == (1, "")
    assert err.startswith("gfx942, vulkan: failed: ")
    assert "bad.mlir:2:8: error: " in err
    assert "\n      %x = arith.nothing : f32\n           ^\n" in err


def test_a_failed_kernel_is_saved_as_a_reproducer_that_fails_alike(cli):
    status, _, err = cli("compile", FAULTS / "shared_memory_tuned_matmul.mlir", "-t", "gfx942")
    [reproducer] = (OUT / "gfx942").glob("*.mlir")
    assert status == 1
    assert f"reproducer: {reproducer}" in err
    status, _, err = cli("compile", reproducer, "-t", "gfx942", "-o", "again")
    assert status == 1
    assert "shared memory" in err


def test_a_source_in_its_own_output_folder_is_kept(cli):
    cli("compile", FAULTS / "shared_memory_tuned_matmul.mlir", "-t", "gfx942")
    [reproducer] = (OUT / "gfx942").glob("*.mlir")
    reproducer.write_text(repaired := DISPATCH.read_text())
    assert cli("compile", reproducer, "-t", "gfx942")[0] == 0
    assert reproducer.read_text() == repaired


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([DISPATCH], "--target"),
        (["absent.mlir", "-t", "gfx942"], "absent.mlir"),
        ([DISPATCH, "-t", "gfx943"], "nearest: gfx942"),
        ([DISPATCH, "-t", "gfx942", "--hint", "dim0=9..1"], "minimum 9"),
        ([DISPATCH, "-t", "gfx942", "--flag=--iree-hip-waves-per-eu=2"], "--iree-rocm-waves-per-eu"),
        ([DISPATCH, "-t", "gfx942", "--timeout", "nan"], "--timeout"),
        ([DISPATCH, "-t", "gfx942", "--compiler-version", "2.0"], "2.0"),
        ([DISPATCH, "-t", "gfx942", "-o", DISPATCH / "out"], "Not a directory"),
        ([DISPATCH, "-t", "gfx942", "--server", "farm:port"], "farm:port"),
    ],
)
def test_a_wrong_call_gives_status_2_and_its_cause(cli, arguments, words):
    status, out, err = cli("compile", *arguments)
    assert (status, out) == (2, "")
    assert words in err
    assert not OUT.exists()


def test_a_wrong_call_starts_no_private_farm(cli, monkeypatch):
    monkeypatch.delenv("HINTFARM_SERVER")
    assert cli("compile", DISPATCH, "-t", "gfx943")[0] == 2
    assert not Path("home/private/farm.log").exists()


def test_a_wrong_address_gives_status_3(cli):
    address = f"127.0.0.1:{free_port()}"
    status, _, err = cli("compile", DISPATCH, "-t", "gfx942", "--server", address)
    assert status == 3
    assert address in err


def test_explain_shows_the_part_of_the_key_that_differs(cli):
    def parts(*more):
        out = cli("compile", DISPATCH, "-t", "gfx942", "--explain", *more)[1]
        return {line for line in out.partition("cache key\n")[2].splitlines() if line.startswith(" ")}

    assert sorted(line.split()[0] for line in parts("--hint", "const0=..128") - parts()) == ["hints", "key"]


def test_a_saved_report_prints_as_the_compile_printed_it(cli):
    compiled = cli("compile", DISPATCH, "-t", "gfx942", "--hint", "const0=1024..4096%1024", "--report")[1]
    status, saved, _ = cli("report", OUT)
    assert status == 0
    assert saved in compiled
    hint = next(line.split(maxsplit=3) for line in saved.splitlines() if "const0" in line)
    assert hint[:3] == ["const0", "1024..4096%1024", "caller"]
    assert hint[3].startswith("delivered as range")
    assert cli("report", OUT, "--kernel", "nothing")[0] == 2


def test_targets_are_the_same_from_a_server_and_without_one(cli, monkeypatch):
    served = cli("targets"), cli("targets", "--flags")
    monkeypatch.delenv("HINTFARM_SERVER")
    assert (cli("targets"), cli("targets", "--flags")) == served
    assert set(served[0][1].replace(",", " ").split()) >= set(TARGETS)
    assert "--iree-opt-level" in served[1][1].splitlines()


def test_status_shows_the_workers(cli, farm):
    assert farm.workers[0].name in cli("status")[1]
    assert json.loads(cli("status", "--json")[1])["workers"][0]["slots"] == 2


def test_purge_drops_the_named_result_and_needs_to_be_told_which(cli):
    Path("new.mlir").write_text(new_dispatch())
    [result] = json.loads(cli("compile", "new.mlir", "-t", "gfx942", "--json")[1])["results"]
    assert cli("purge")[0] == 2
    assert cli("purge", result["key"]["sha256"])[:2] == (0, "purged 1 result\n")


def test_standard_input_is_a_source(farm, tmp_path):
    ran = run_cli("compile", "-", "-t", "gfx942", "--server", farm.address, cwd=tmp_path, stdin="\n  oops")
    assert ran.returncode == 1
    assert "<stdin>:2:3: error: " in ran.stderr


def test_a_cache_hit_loads_nothing_heavy(cli, farm, tmp_path):
    cli("compile", DISPATCH, "-t", "gfx942")
    ran = run_cli(
        "compile", DISPATCH, "-t", "gfx942", "--server", farm.address, cwd=tmp_path, PYTHONPROFILEIMPORTTIME=1
    )
    assert "gfx942: cached" in ran.stdout
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "hintfarm._grpc" in loaded
    assert not loaded & {
        "celery",
        "importlib.metadata",
        "iree",
        "jinja2",
        "numpy",
        "psutil",
        "redis",
        "rich",
    }


def test_every_public_name_loads_without_the_farms_packages():
    script = "import sys; from hintfarm import *; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert {name for name in loaded if name.startswith(("hintfarm", "iree", "celery", "redis"))} == {
        "hintfarm",
        "hintfarm_core",
    }


def test_a_terminal_shows_progress_and_ctrl_c_withdraws_the_compile(farm, tmp_path):
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def shows(text):
        with suppress(OSError):
            shown.extend(os.read(screen, 2**16))
        return text in shown

    command = [
        *COMMAND,
        "compile",
        FAULTS / "slow_tuned_matmul.mlir",
        "-t",
        "gfx942",
        "--server",
        farm.address,
    ]
    with subprocess.Popen(command, cwd=tmp_path, env=environment(TERM="xterm"), stderr=terminal) as process:
        try:
            wait_until(lambda: shows(b"0/1 kernels"), "progress")
        finally:
            process.send_signal(signal.SIGINT)
        wait_until(lambda: shows(b"\x1b[?25h"), "the cursor to be shown again")
        assert process.wait() == -signal.SIGINT
    assert not shows(b"Traceback")
    wait_until(lambda: not any(worker.running for worker in farm.status().workers), "the compile to end")
    os.close(screen)
    os.close(terminal)
