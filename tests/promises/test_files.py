"""The files that a release read or wrote open whole today."""

import json
import shutil
import tomllib
from contextlib import ExitStack

import pytest
from google.protobuf.json_format import MessageToDict, ParseDict

from hintfarm.v1.compare_pb2 import Comparison
from hintfarm.v1.compile_pb2 import TargetResult
from hintfarm.v1.report_pb2 import Report
from hintfarm_gateway.tenants import Tenants
from tests.promises.installs import TOKEN, lost


@pytest.fixture(scope="module")
def recorded_farm(release):
    """The release's gateway with its cache and no worker, so each result is the one that it locked."""
    with ExitStack() as stack:
        redis = stack.enter_context(release.recorded_redis())
        address = release.gateway(stack, redis, "--tenants", release.inputs / "tenants.toml")
        yield {"HINTFARM_SERVER": address, "HINTFARM_TOKEN": TOKEN}


def test_the_manifest_builds_what_the_release_built(release, today, recorded_farm, tmp_path):
    today.cli("build", release.inputs / "build.toml", "-o", tmp_path, **recorded_farm)
    written = release.folder / "written"
    old, new = (tomllib.loads((each / "hintfarm.lock").read_text())["output"] for each in (written, tmp_path))
    assert lost(old, new) == []
    for output in old:
        report = f"{output['name']}/{output['target']}/report.json"
        assert lost(*(json.loads((each / report).read_text()) for each in (written, tmp_path))) == []


def test_the_lock_file_passes_a_check_that_reads_its_values(release, today, recorded_farm, tmp_path):
    lock = shutil.copy(release.folder / "written" / "hintfarm.lock", tmp_path / "hintfarm.lock")
    check = ("build", release.inputs / "build.toml", "-o", tmp_path, "--check-lock", "--json")
    outputs = tomllib.loads(lock.read_text())["output"]
    results = json.loads(today.cli(*check, **recorded_farm))["results"]
    assert [each["status"] for each in results] == ["upToDate"] * len(outputs)

    lock.write_text(lock.read_text().replace(outputs[-1]["artifacts"]["module.vmfb"], "0" * 64))
    results = json.loads(today.cli(*check, status=1, **recorded_farm))["results"]
    assert [each["name"] for each in results if each["status"] == "differs"] == [outputs[-1]["name"]]


@pytest.mark.parametrize(
    ("name", "message"),
    [("report.json", Report), ("failure.json", TargetResult), ("comparison.json", Comparison)],
)
def test_every_value_of_a_saved_message_is_read(release, name, message):
    paths = list((release.folder / "written").rglob(name))
    assert paths
    for path in paths:
        saved = json.loads(path.read_text())
        read = MessageToDict(ParseDict(saved, message()), always_print_fields_with_no_presence=True)
        assert lost(saved, read) == []


def test_the_report_command_shows_every_kernel(release, today):
    shown = today.cli("report", release.folder / "written", COLUMNS=300)
    for path in (release.folder / "written").rglob("report.json"):
        assert all(kernel["name"] in shown for kernel in json.loads(path.read_text())["kernels"])


def test_the_tenants_file_keeps_its_values_and_its_defaults(release):
    tenants = Tenants.read(release.inputs / "tenants.toml")
    callers = tenants.with_token(TOKEN), tenants.with_certificate(["ci.example.com"])
    assert [(each.tenant, each.operator, each.rate.per_second, each.jobs_in_flight) for each in callers] == [
        ("serving", False, 5000, 70),
        ("release", True, 1000, 2000),
    ]
