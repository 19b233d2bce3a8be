"""The deployments' own commands, settings and probes, through to a compile."""

import json
import re
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
import redis
import yaml
from prometheus_client.parser import text_string_to_metric_families

import hintfarm
from tests.deploy.containers import (
    ADMIN_PORT,
    GRPC_PORT,
    REDIS_PORT,
    Host,
    from_compose,
    from_kubernetes,
    get,
)
from tests.support.processes import wait_until

DISPATCH = Path(__file__).parents[1] / "fixtures/faults/exe_hint_ok.mlir"


@pytest.fixture(scope="module", params=["compose", "kubernetes"])
def running(request, deploy, compose, objects, tmp_path_factory):
    read, files = (from_compose, compose) if request.param == "compose" else (from_kubernetes, objects)
    host = Host(tmp_path_factory.mktemp(request.param))
    secrets = deploy / "secrets/generated"
    with ExitStack() as stack:
        # All at once, since Kubernetes knows no order.
        servers = {
            name: stack.enter_context(host.start(name, read(files, name)))
            for name in ("gateway", "worker", "redis", *["blobs"] * (files is objects))
        }
        for name, server in servers.items():
            server.wait_until(lambda server=server: all(server.probes()), f"the probes of {name}")

        def connect(token=None):
            token = token or (secrets / "token").read_text()
            address = f"grpcs://127.0.0.1:{host.ports[GRPC_PORT]}"
            return stack.enter_context(hintfarm.Client(address, token=token, tls_ca=secrets / "tls.crt"))

        yield SimpleNamespace(**servers, ports=host.ports, connect=connect, secrets=secrets)


def test_a_caller_with_the_token_compiles(running):
    client = running.connect()
    assert client.compile(DISPATCH, ["gfx942"])[0].binary().startswith(b"\x7fELF")
    assert client.compile(DISPATCH, ["gfx942"])[0].cached


def test_the_farm_finds_no_unsafe_setting(running):
    client = running.connect()
    wait_until(lambda: not client.status().warnings, "the blob store to be found")
    assert [worker.slots for worker in client.status().workers] == [2]
    assert client.compile(DISPATCH.read_text() + "/" * 2**21, ["gfx942"]).ok
    assert "blob store" in [part.place for part in client.status(usage=True).cache.usage]


def test_gateway_and_redis_refuse_a_caller_without_the_secret(running):
    with pytest.raises(hintfarm.AccessError):
        running.connect(token="wrong").status()
    with (
        redis.Redis("127.0.0.1", running.ports[REDIS_PORT]) as client,
        pytest.raises(redis.AuthenticationError),
    ):
        client.ping()


def queries(deploy):
    rules = yaml.safe_load((deploy / "monitoring/rules.yaml").read_text())["groups"][0]["rules"]
    dashboard = json.loads((deploy / "monitoring/grafana/dashboards/hintfarm.json").read_text())
    return [
        each["expr"] for each in (*rules, *(t for panel in dashboard["panels"] for t in panel["targets"]))
    ]


def test_every_metric_and_label_in_rules_and_dashboard_is_exported(running, deploy):
    client = running.connect()
    program = "func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {\n%y = math.absf %x : tensor<8xf32>\n"
    for ending in (
        "return %y : tensor<8xf32>}",
        "return %y : tensor<8xf32>}",
        "return %y : tensor<8xf32> }",
        "}",
    ):
        client.compile(program + ending, ["gfx942"])
    scraped = get(f"http://127.0.0.1:{running.ports[ADMIN_PORT]}/metrics")
    samples = [sample for family in text_string_to_metric_families(scraped) for sample in family.samples]
    for query in queries(deploy):
        labels = {"namespace", "iree"}
        for name, selector in re.findall(r"(hintfarm_\w+)(?:\{(.*?)\})?", query):
            found = [sample.labels for sample in samples if sample.name == name]
            assert found, name
            labels.update(*found)
            for label, values in re.findall(r'(\w+)=~?"([\w|]+)"', selector):
                assert set(values.split("|")) <= {each[label] for each in found}, name
        assert set(re.findall(r"\w+", " ".join(re.findall(r"(?:by|on) \((.*?)\)", query)))) <= labels, query


def test_sigterm_ends_each_server_cleanly_with_no_secret_in_its_log(running):
    secrets = [(running.secrets / "token").read_text(), running.redis.env["REDISCLI_AUTH"]]
    assert running.worker.stop() == running.redis.stop() == 0
    assert not running.redis.probes()[0]
    running.gateway.wait_until(lambda: not running.gateway.probes()[0], "the gateway to miss Redis")
    assert all(running.gateway.probes()[1:])
    assert running.gateway.stop() == 0
    for server in (running.gateway, running.worker):
        assert all("event" in json.loads(line) for line in server.output().splitlines())
        assert not any(secret in server.output() for secret in secrets)
