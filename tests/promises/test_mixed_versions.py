"""A release's client and command line on today's farm, and today's on the release's farm."""

import json
from contextlib import ExitStack

import pytest

from tests.promises.installs import HERE
from tests.support.redis import RedisServer


@pytest.fixture(scope="module", params=["released client", "released farm"])
def pair(request, release, today):
    """Yield one version's install, and the variables that lead it to the other version's farm."""
    caller, servers = (release, today) if request.param == "released client" else (today, release)
    with ExitStack() as stack:
        redis = stack.enter_context(RedisServer())
        servers.worker(stack, redis)
        yield caller, {"HINTFARM_SERVER": servers.gateway(stack, redis)}


def test_every_call_of_the_client_works(pair, release):
    caller, farm = pair
    assert caller.python(HERE / "programs" / "caller.py", release.inputs, **farm) == "all calls answered\n"


def test_the_commands_work_and_keep_their_exit_statuses(pair, release, tmp_path):
    caller, farm = pair
    dispatch, target = release.inputs / "dispatch.mlir", ("-t", "gfx942")
    caller.cli("compile", dispatch, *target, "-o", tmp_path, **farm)
    [kernel] = json.loads((tmp_path / "gfx942" / "report.json").read_text())["kernels"]
    assert (tmp_path / "gfx942" / kernel["artifact"]).read_bytes().startswith(b"\x7fELF")
    assert kernel["name"] in caller.cli("report", tmp_path)
    assert "gfx942" in caller.cli("targets", **farm)
    assert json.loads(caller.cli("status", "--json", **farm))["workers"][0]["name"] == "worker"

    arms = ("--pipeline", "stock", "--pipeline", "ranges")
    assert len(json.loads(caller.cli("compare", dispatch, *target, *arms, "--json", **farm))["results"]) == 2

    manifest = tmp_path / "build.toml"
    manifest.write_text('format_version = 1\n[[build]]\nsources = ["*.mlir"]\ntargets = ["gfx942"]\n')
    (tmp_path / "kernel.mlir").write_bytes(dispatch.read_bytes())
    caller.cli("build", manifest, "-o", tmp_path / "built", "--check", status=1, **farm)
    caller.cli("build", manifest, "-o", tmp_path / "built", **farm)
    assert (tmp_path / "built" / "kernel" / "gfx942" / kernel["artifact"]).exists()

    caller.cli("compile", release.inputs / "broken.mlir", *target, status=1, **farm)
    caller.cli("compile", dispatch, "-t", "no-such-gpu", status=2, **farm)
    caller.cli("compile", dispatch, *target, "--compiler-version", "1.0", status=2, **farm)


def test_preferences_are_refused_by_a_farm_that_would_ignore_them(pair, release, today, tmp_path):
    caller, farm = pair
    request = (release.inputs / "dispatch.mlir", "-t", "gfx942", "--json")
    status = 2 if caller is today else 0
    compiled = today.cli("compile", *request, "--prefer=const0=%128", "-o", tmp_path, status=status, **farm)
    compared = today.cli(
        "compare", *request, "--prefer-set=", "--prefer-set=const0=%128", status=status, **farm
    )
    assert ("double_preferred1" in compiled) == ("double_preferred1" in compared) == (status == 0)


def test_an_unreachable_farm_keeps_its_exit_status(today):
    assert today.cli("status", "--server", "unix:no-socket", status=3) == ""
