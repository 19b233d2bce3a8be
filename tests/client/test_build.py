"""`hintfarm build` against a real farm."""

import hashlib
import json
import shutil
import signal
import subprocess
import sys
import tomllib
import tracemalloc
from contextlib import closing
from pathlib import Path

import pytest

from hintfarm import Client
from hintfarm._build import compiler
from hintfarm._build.journal import JOURNAL_FILE, Journal
from hintfarm._build.lock import Record, lock_text, read_lock
from hintfarm._build.manifest import read_manifest
from hintfarm._build.outputs import Output, Status
from hintfarm.v1.compile_pb2 import TargetResult
from hintfarm_cli import run
from hintfarm_cli.terminal.build_progress import BuildProgress
from tests.support.farm import Farm
from tests.support.processes import wait_until

ROOT = Path(__file__).parents[2]
FAULTS = ROOT / "tests/fixtures/faults"
DISPATCH = (FAULTS / "exe_hint_ok.mlir").read_text()
MANIFEST = """\
format_version = 1
[[build]]
sources = "sources/*.mlir"
targets = ["gfx942", "vulkan"]
"""


def program(operation):
    return f"""func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {{
  %y = arith.{operation} %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}}"""


class Project:
    def __init__(self, folder, address, capsys):
        self.folder, self.out, self.capsys = folder, folder / "out", capsys
        self.manifest, self.lock = folder / "build.toml", folder / "out/hintfarm.lock"
        self.arguments = ["build", str(self.manifest), "-o", str(self.out), "--server", address]
        (folder / "sources").mkdir(parents=True)
        self.manifest.write_text(MANIFEST)
        self.source("add").write_text(program("addf"))
        self.source("dispatch").write_text(DISPATCH)

    def source(self, name):
        return self.folder / f"sources/{name}.mlir"

    def run(self, *flags):
        """The exit status, and what was printed."""
        status = run([*self.arguments, *flags])
        return status, "".join(self.capsys.readouterr())

    def statuses(self, *flags, expect=0):
        assert run([*self.arguments, "--json", *flags]) == expect, self.capsys.readouterr().err
        self.json = json.loads(self.capsys.readouterr().out)
        return {result["folder"]: result["status"] for result in self.json["results"]}

    def changed(self, *flags, expect=0):
        """The outputs that were not up to date."""
        return {
            key: value for key, value in self.statuses(*flags, expect=expect).items() if value != "upToDate"
        }

    def files(self):
        return {str(p.relative_to(self.out)): p.read_bytes() for p in self.out.rglob("*") if p.is_file()}


@pytest.fixture
def project(tmp_path, farm, capsys):
    return Project(tmp_path / "a project", farm.address, capsys)


@pytest.fixture
def built(project):
    assert project.run()[0] == 0
    return project


def test_outputs_have_predictable_names_and_the_lock_file_has_their_digests(built):
    lock, files = tomllib.loads(built.lock.read_text()), built.files()
    folders = [f"{output['name']}/{output['target']}" for output in lock["output"]]
    assert folders == ["add/gfx942", "add/vulkan", "dispatch/gfx942", "dispatch/vulkan"]
    assert lock["format_version"] == 1
    assert "module.vmfb" in lock["output"][0]["artifacts"]
    for folder, output in zip(folders, lock["output"], strict=True):
        assert output["source"] == hashlib.sha256(built.source(output["name"]).read_bytes()).hexdigest()
        report = json.loads(files.pop(f"{folder}/report.json"))
        assert output["compiler_version"] == report["compiler"]["version"]
        for name, sha256 in output["artifacts"].items():
            assert hashlib.sha256(files.pop(f"{folder}/{name}")).hexdigest() == sha256
    assert list(files) == ["hintfarm.lock"]


def test_a_cold_build_in_another_folder_gives_the_same_bytes(built, tmp_path, farm, capsys):
    other = Project(tmp_path / "elsewhere/deeper", farm.address, capsys)
    assert set(other.statuses("--no-cache").values()) == {"compiled"}
    assert other.files() == built.files()


def test_a_second_run_does_nothing_and_a_fresh_folder_fills_from_the_cache(built):
    before = built.files()
    assert built.changed() == {}
    assert all(result["cached"] and result["kernels"][0]["cached"] for result in built.json["results"])
    shutil.rmtree(built.out)
    assert set(built.statuses().values()) == {"cached"}
    assert built.json["summary"]["cached"] == 4
    assert built.files() == before


def test_a_damaged_or_missing_file_is_restored(built):
    before = built.files()
    (built.out / "add/gfx942/module.vmfb").write_bytes(b"damaged")
    (built.out / "dispatch/vulkan/report.json").unlink()
    assert built.changed() == {"add/gfx942": "cached", "dispatch/vulkan": "cached"}
    assert built.files() == before


def test_a_changed_source_hint_or_compiler_is_built_again(built):
    built.source("add").write_text(program("mulf"))
    assert built.changed().keys() == {"add/gfx942", "add/vulkan"}
    built.manifest.write_text(MANIFEST.replace("*", "add") + 'hints = ["dim0=%64"]')
    assert built.statuses()["add/gfx942"] != "upToDate"
    assert json.loads((built.out / "add/gfx942/report.json").read_text())["inputHints"]
    built.lock.write_text(built.lock.read_text().replace('compiler_build = "', 'compiler_build = "older ', 1))
    assert built.changed() == {"add/gfx942": "cached"}


def test_a_build_goes_on_past_a_failure_and_leaves_no_stale_binary(built):
    built.source("add").write_text(program("nonsense"))
    built.source("later").write_text(DISPATCH)
    status, printed = built.run()
    assert status == 1
    assert "add.mlir:2:" in printed
    assert "failed: add/gfx942 (parse)" in printed
    assert "2 from the cache, 2 up to date, 2 failed" in printed
    assert [name for name in built.files() if name.startswith("add/gfx942")] == ["add/gfx942/failure.json"]
    assert [record.failure for record in read_lock(built.lock)] == ["parse"] * 2 + [""] * 4
    assert built.changed(expect=1) == {"add/gfx942": "failed", "add/vulkan": "failed"}
    assert {r["failure"]["kind"] for r in built.json["results"] if "failure" in r} == {"FAILURE_KIND_PARSE"}


def test_outputs_that_left_the_manifest_are_removed_and_other_files_kept(built):
    (built.out / "add/vulkan/notes.txt").write_text("mine")
    built.source("add").unlink()
    assert built.changed() == {"add/gfx942": "removed", "add/vulkan": "removed"}
    assert [path.name for path in (built.out / "add").rglob("*")] == ["vulkan", "notes.txt"]
    assert {record.name for record in read_lock(built.lock)} == {"dispatch"}


def rewrite(path, old, new):
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: p.source("add").write_text(program("mulf")), "add/gfx942: source changed"),
        (lambda p: p.source("new").write_text(DISPATCH), "new/vulkan: it is not in hintfarm.lock"),
        (lambda p: p.source("add").unlink(), "add/vulkan: it is no longer in the manifest"),
        (lambda p: rewrite(p.lock, 'vmfb" = "', 'vmfb" = "0'), "add/gfx942: module.vmfb would change"),
        (lambda p: rewrite(p.lock, '"ranges"', '"stock"'), "pipeline changed from stock to ranges"),
        (lambda p: (p.out / "add/vulkan/module.vmfb").write_text("x"), "module.vmfb has been changed"),
        (lambda p: (p.out / "add/vulkan/module.vmfb").unlink(), "module.vmfb is missing"),
        (lambda p: p.lock.unlink(), "does not exist; build first"),
    ],
)
def test_check_fails_when_a_rebuild_would_differ_and_writes_nothing(built, change, message):
    assert built.run("--check")[0] == 0
    change(built)
    before = built.files()
    status, printed = built.run("--check")
    assert (status, built.files()) == (1, before)
    assert message in printed


def test_check_lock_needs_only_the_lock_file(built):
    for name in ("add", "dispatch"):
        shutil.rmtree(built.out / name)
    built.lock.write_bytes(built.lock.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert built.run("--check-lock")[0] == 0
    built.source("add").write_text(program("mulf"))
    assert built.run("--check-lock")[0] == 1


def test_after_ctrl_c_a_second_run_does_only_what_is_left(project):
    shutil.copy(FAULTS / "slow_tuned_matmul.mlir", project.folder / "slow.mlir")
    project.manifest.write_text(MANIFEST + '[[build]]\nsources = "slow.mlir"\ntargets = "gfx942"\n')
    with subprocess.Popen(
        [sys.executable, "-m", "hintfarm", *project.arguments], stderr=subprocess.PIPE
    ) as first:
        try:
            wait_until(lambda: len(list(project.out.glob("*/*/report.json"))) == 4)
        finally:
            first.send_signal(signal.SIGINT)
        assert b"build again for the rest" in first.communicate()[1]
    assert first.returncode == -signal.SIGINT
    assert not project.lock.exists()
    (project.folder / "slow.mlir").write_text(DISPATCH)
    left = project.changed()
    # The signal may have come between the fourth output's files and its record.
    assert "slow/gfx942" in left and len(left) <= 2
    assert len(list(read_lock(project.lock))) == 5
    assert not list(project.out.rglob(".*"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('compiler_version = "2.9"', "build[1].compiler_version: no worker has '2.9'; available: 3."),
        ("timeout = 1000000", "build[1].timeout: this farm allows at most"),
        ('hints = ["dim0=2..1"]', "build.toml:5: build[1].hints"),
    ],
)
def test_what_the_farm_cannot_build_is_refused_before_anything_is_written(project, line, message):
    project.manifest.write_text(MANIFEST + line)
    status, printed = project.run()
    assert (status, project.out.exists()) == (2, False)
    assert message in printed


def test_a_farm_that_gets_no_worker_counts_as_unreachable(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(compiler, "FIRST_WORKER_SECONDS", 0.1)
    with Farm(tmp_path, workers=0) as empty:
        status, printed = Project(tmp_path / "project", empty.address, capsys).run()
    assert status == 3
    assert "no worker has joined" in printed


def test_a_source_that_changes_or_vanishes_during_the_build_fails_alone(project, farm):
    project.source("gone").write_text(DISPATCH)
    manifest = read_manifest(project.manifest)
    project.source("gone").unlink()

    def edit_after_hashing(record):
        if record.name == "add":
            project.source("add").write_text(program("mulf"))
        return record.target == "gfx942"

    with Client(farm.address) as client:
        results = compiler.ManifestCompiler(client, manifest, cache=True).results(
            edit_after_hashing, download=False
        )
        messages = {record.name: result.proto.failure.message for record, _, result in results}
    assert "changed during the build" in messages["add"]
    assert "No such file" in messages["gone"]
    assert messages["dispatch"] == ""


def test_two_builds_do_not_write_to_one_folder(built):
    with closing(Journal(built.out / JOURNAL_FILE)):
        status, printed = built.run()
    assert status == 2
    assert "another build is writing" in printed


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("format_version = 1", "format_version = 2"),
        ('name = "add"', 'name = "../sources"'),
        ('artifacts."module.vmfb"', 'artifacts."../../../build.toml"'),
        ('name = "add"', "name = 1"),
        ("[[output]]", "<<<<<<< HEAD"),
    ],
)
def test_a_damaged_lock_file_is_refused_and_removes_nothing(built, old, new):
    rewrite(built.lock, old, new)
    built.source("add").unlink()
    before = built.files()
    status, printed = built.run()
    assert status == 2
    assert "delete it to build afresh" in printed
    assert built.files().items() >= before.items()


def test_any_text_survives_the_lock_file(tmp_path):
    records = [Record(name='é "q" 😀', target="gfx942", hints=["a\\b\x7f\n[[output]]\n"], no_guards=True)]
    (tmp_path / "lock").write_text("".join(lock_text(records)), encoding="utf-8")
    assert list(read_lock(tmp_path / "lock")) == records


def test_memory_does_not_grow_with_the_entries(project, farm):
    project.source("add").unlink()
    project.arguments[-1] = farm.add_gateway("--batch-window", "4").address

    def peak(hint_sets, flag_sets):
        hints, flags = ([f"s{number}" for number in range(count)] for count in (hint_sets, flag_sets))
        sets = [f"[{kind}]\n" + "".join(f"{n} = []\n" for n in hints) for kind in ("hint_sets", "flag_sets")]
        project.manifest.write_text(f"{MANIFEST}hint_sets = {hints}\nflag_sets = {flags}\n{''.join(sets)}")
        shutil.rmtree(project.out, ignore_errors=True)
        tracemalloc.start()
        try:
            assert project.run()[0] == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1, 1)
    small, large = peak(10, 2), peak(10, 10)
    farm.remove(farm.gateways[-1])
    # The manifest's own sets account for the rest. A result that was kept would weigh several KiB.
    assert (large - small) / (2 * 80) < 1024


def test_progress_counts_and_estimates_from_the_outputs_that_took_time(capsys):
    now = [0.0]
    display = BuildProgress(1000, clock=lambda: now[0])
    for _ in range(500):
        display.add(Output(Status.UP_TO_DATE, Record()))
    for _ in range(10):
        now[0] += 3
        display.add(Output(Status.COMPILED, Record(), Path(), TargetResult()))
    assert capsys.readouterr().err == "510/1,000  10 compiled, 500 up to date  0:24:30 left\n"


def test_the_example_manifest_builds(project):
    project.arguments[1] = str(ROOT / "examples/build.toml")
    status, listed = project.run("--list")
    assert (status, project.out.exists()) == (0, False)
    assert sorted(project.statuses()) == sorted(listed.split())
