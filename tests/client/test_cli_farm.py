"""The commands with which an operator looks at a farm."""

import hashlib
import json
import re

import numpy as np
import pytest

import hintfarm
from hintfarm import Client, _blobs
from hintfarm.v1.blob_pb2 import Digest
from hintfarm.v1.compile_pb2 import FAILURE_KIND_CANCELLED
from hintfarm_cli import run
from tests.faults.work import SLOW, TARGETS, events, tiny
from tests.support.cli import DISPATCH
from tests.support.farm import Farm
from tests.support.processes import wait_until


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A farm with a small Redis. Its second gateway knows the tenants `ana`, `ben` and `admin`."""
    folder = tmp_path_factory.mktemp("small")
    tables = [
        f'[tenants.{name}]\ntoken_sha256 = ["{hashlib.sha256(name.encode()).hexdigest()}"]'
        for name in ("ana", "ben", "admin")
    ]
    (folder / "tenants").write_text("\n".join(["version = 1", *tables, "operator = true"]))
    with Farm(folder, slots=1, redis_settings=("--maxmemory", "8mb")) as farm:
        farm.add_gateway("--tenants", folder / "tenants")
        yield farm


@pytest.fixture
def cli(small, capsys, tmp_path, monkeypatch):
    def command(tenant, *arguments, status=0):
        options = ["--server", f"grpc://{small.addresses[1]}", "--token", tenant]
        assert run([*map(str, arguments), *options]) == status
        return "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    return command


def client_of(farm, tenant):
    return Client(f"grpc://{farm.addresses[1]}", token=tenant)


def test_a_tenant_sees_and_cancels_its_own_jobs_and_an_operator_anyones(small, cli):
    with client_of(small, "ana") as ana, client_of(small, "ben") as ben:
        running = ana.submit(SLOW, TARGETS)
        wait_until(lambda: ana.jobs().jobs[0].kernel)
        queued = ben.submit(tiny(1), ["gfx90a"], name="two\nlines\x1b[0m.mlir", priority="batch")
        first, second = cli("admin", "jobs").splitlines()[1:3]
        assert re.search(
            rf"running +0:00:\d\d +ana \S+@\S+ 127.0.0.1 +worker-0 +gfx942 +kernel +{SLOW}: ", first
        )
        assert re.search(r"queued \(batch\).* ben .*gfx90a +compile +two\\nlines\\x1b\[0m.mlir$", second)
        assert cli("ben", "jobs").splitlines()[2:] == ["1 job"]
        assert "1 of them not shown" in cli("admin", "jobs", "--limit", 1)

        logged = [event["job"] for event in events(small.gateways[1]) if event["event"] == "job accepted"]
        assert logged[-2] == first.split()[0]
        assert "there is no job" in cli("ben", "cancel", logged[-2], status=2)
        cli("ben", "cancel", queued)
        cli("admin", "cancel", logged[-2])
        assert (
            ana.watch(running)[0].failure.kind == ben.watch(queued)[0].failure.kind == FAILURE_KIND_CANCELLED
        )
    assert json.loads(cli("admin", "jobs", "--json"))["jobs"] == []


def test_explain_says_what_differs_from_the_sources_last_request(cli, tmp_path):
    def explained(*options):
        printed = cli("ana", "compile", "kernel.mlir", "-t", "gfx942", "--explain", *options)
        return [line.partition("miss: ")[2] for line in printed.splitlines() if "miss: " in line]

    (tmp_path / "kernel.mlir").write_text(tiny(2))
    assert "no earlier request" in explained()[0]
    assert explained("--pipeline", "stock") == [
        "pipeline differs from this source's last request: was ranges, is stock"
    ]
    assert explained() == []
    (tmp_path / "kernel.mlir").write_text(tiny(3))
    assert [line.partition(" differs")[0] for line in explained()] == ["input source"]


def test_weights_larger_than_redis_compile_for_four_targets_and_status_says_what_they_fill(
    small, cli, monkeypatch
):
    weights = np.random.default_rng(0).standard_normal(3 * 2**19, np.float32)
    kind = f"tensor<{weights.size}xf32>"
    body = (
        f'%w = arith.constant dense<"0x{weights.tobytes().hex()}"> : {kind}\n%y = arith.mulf %x, %w : {kind}'
    )
    source = f"func.func @scale(%x: {kind}) -> {kind} {{\n{body}\nreturn %y : {kind}\n}}"
    monkeypatch.setattr(_blobs, "_IN_MEMORY_BYTES", 2**20)
    with client_of(small, "ana") as client:
        response = client.compile(source, ["gfx942", "gfx90a", "gfx1100", "vulkan"])
        assert all(weights.tobytes() in result.module for result in response)
        assert response[0].save("saved")[-2].read_bytes() == response[0].module
        assert client.compile(source, TARGETS)[0].cached
    assert re.search(r"hit rate +\d+% of \d+ requests", shown := cli("admin", "status"))
    assert re.search(r"artifacts +blob store +ana +5 +30.\d MiB", shown)
    assert "ana" not in cli("ben", "status")


def test_a_build_pins_its_artifacts_whether_or_not_the_farm_still_has_them(small, cli, tmp_path):
    (tmp_path / "kernel.mlir").write_bytes(DISPATCH.read_bytes())
    (tmp_path / "build.toml").write_text(
        'format_version = 1\n[[build]]\nsources = "*.mlir"\ntargets = "gfx942"'
    )
    cli("ben", "build", "build.toml")
    cli("ben", "purge", "--all")
    assert "pinned 1 file as v1.0" in cli("ben", "build", "build.toml", "--pin", "v1.0")
    cli("ben", "purge", "--all")
    [data] = [path.read_bytes() for path in tmp_path.rglob("*.hsaco")]
    digest = Digest(sha256=hashlib.sha256(data).hexdigest(), size=len(data))
    with client_of(small, "ben") as client:
        assert client.download(digest) == data
        assert ("v1.0" in cli("ben", "pins"), cli("ana", "pins")) == (True, "0 pins\n")
        assert cli("ben", "pins", "--remove", "v1.0") == "0 pins\n"
        client.purge(everything=True)
        with pytest.raises(hintfarm.NotFoundError):
            client.download(digest)
    assert "pin's name" in cli("ben", "build", "build.toml", "--pin", "../up", status=2)


def test_a_name_with_control_characters_cannot_forge_a_line_of_a_failure(small):
    source = DISPATCH.read_text().replace("func.func @double", 'func.func @"a\\0Aok\\1B[2J"')
    with Client(small.address) as client, pytest.raises(hintfarm.CompileError) as raised:
        client.compile(source, TARGETS).raise_on_failure()
    assert "a\\nok\\x1b[2J" in str(raised.value)
    assert str(raised.value).isprintable()
