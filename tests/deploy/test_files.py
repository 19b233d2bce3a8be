"""The files of deploy/, checked by their own tools and against each other."""

import json
import re
import shutil
import subprocess
import tomllib

import kubernetes_validate
import pytest
import yaml

from hintfarm_cli import cli
from tests.deploy.conftest import ROOT, output_of
from tests.deploy.containers import from_compose, from_kubernetes

DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()


def of_kind(objects, *kinds):
    return {name: each for (kind, name), each in objects.items() if kind in kinds}


def pods(objects):
    return {
        name: each["spec"]["template"] for name, each in of_kind(objects, "Deployment", "StatefulSet").items()
    }


def selected(objects, selector):
    wanted = {key: [value] for key, value in selector.get("matchLabels", {}).items()}
    wanted |= {each["key"]: each["values"] for each in selector.get("matchExpressions", ())}
    return {
        name
        for name, pod in pods(objects).items()
        if all(pod["metadata"]["labels"].get(key) in values for key, values in wanted.items())
    }


def test_the_image_gets_every_package_and_no_secret():
    copied = {word for line in re.findall(r"^COPY ([^-].*) \S+$", DOCKERFILE, re.M) for word in line.split()}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert copied >= {package.partition("/")[0] for package in packages} | {project["project"]["readme"]}
    assert [name for name in copied if not (ROOT / name).exists()] == []
    ignored = (ROOT / "deploy/Dockerfile.dockerignore").read_text().splitlines()
    assert "*" in ignored
    assert {line[1:] for line in ignored if line.startswith("!")} == copied


def test_every_object_fits_the_kubernetes_schema(objects):
    for each in objects.values():
        kubernetes_validate.validate(each, "1.30", strict=True)
        assert each["metadata"].get("namespace", each["metadata"]["name"]) == "hintfarm"


def test_every_pod_runs_as_the_images_user_with_no_privilege(objects):
    [user] = re.findall(r"^USER (\d+)", DOCKERFILE, re.M)
    for pod in pods(objects).values():
        assert pod["spec"]["securityContext"]["runAsUser"] == int(user) > 0
        for container in pod["spec"]["containers"]:
            assert container["securityContext"] == {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            }
            assert container["resources"]["limits"]["memory"]


def test_each_selector_finds_its_own_pods_alone(objects):
    for name, each in of_kind(objects, "Deployment", "StatefulSet", "PodDisruptionBudget").items():
        assert selected(objects, each["spec"]["selector"]) == {name}
    for name, service in of_kind(objects, "Service").items():
        assert selected(objects, {"matchLabels": service["spec"]["selector"]}) == {name}
        [container], [port] = pods(objects)[name]["spec"]["containers"], service["spec"]["ports"]
        assert {"name": port["targetPort"], "containerPort": port["port"]} in container["ports"]


def test_only_gateways_and_workers_reach_the_stores_and_nothing_reaches_a_worker(objects):
    policies = [each["spec"] for each in of_kind(objects, "NetworkPolicy").values()]
    assert {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]} in policies

    def rules(name, direction):
        applying = [policy for policy in policies if name in selected(objects, policy["podSelector"])]
        return [rule for policy in applying for rule in policy.get(direction, ())]

    [to_redis] = rules("redis", "ingress")
    callers = selected(objects, to_redis["from"][0]["podSelector"])
    assert callers == {"gateway", "worker", "worker-3-13"}
    for name in callers:
        assert {port["port"] for rule in rules(name, "egress") for port in rule["ports"]} == {53, 6379, 8333}
        assert selected(objects, rules(name, "egress")[0]["to"][0]["podSelector"]) == {"redis"}
        # NodeLocal DNSCache is no pod.
        assert [rule.get("to") for rule in rules(name, "egress") if rule["ports"][0]["port"] == 53] == [None]
    assert rules("blobs", "ingress")[0]["from"] == to_redis["from"]
    assert rules("blobs", "egress") == rules("worker", "ingress") == rules("redis", "egress") == []


def test_each_compilers_workers_scale_on_its_own_backlog(objects, deploy):
    [adapter] = yaml.safe_load((deploy / "monitoring/prometheus-adapter.yaml").read_text())["rules"][
        "external"
    ]
    assert f"record: {adapter['seriesQuery']}\n" in (deploy / "monitoring/rules.yaml").read_text()
    releases = {}
    for scaler in of_kind(objects, "HorizontalPodAutoscaler").values():
        pod = pods(objects)[scaler["spec"]["scaleTargetRef"]["name"]]
        metric = scaler["spec"]["metrics"][0]["external"]["metric"]
        assert metric["name"] == adapter["name"]["as"]
        assert metric["selector"]["matchLabels"] == {"iree": pod["metadata"]["labels"]["hintfarm/iree"]}
        releases[pod["spec"]["containers"][0]["image"]] = metric["selector"]["matchLabels"]["iree"]
    [locked] = re.findall(r"^iree-base-compiler==(\d+\.\d+)", (ROOT / "requirements.lock").read_text(), re.M)
    assert releases == {"hintfarm": locked, "hintfarm-iree-3.13": "3.13"}


def test_a_gateway_has_time_to_drain(objects, compose):
    drain = float(from_kubernetes(objects, "gateway").environment["HINTFARM_DRAIN_SECONDS"])
    assert drain < pods(objects)["gateway"]["spec"]["terminationGracePeriodSeconds"]
    service = compose["services"]["gateway"]
    assert float(service["environment"]["HINTFARM_DRAIN_SECONDS"]) < float(service["stop_grace_period"][:-1])


@pytest.mark.parametrize("name", ["gateway", "worker", "worker-3-13"])
def test_every_variable_is_a_setting_of_its_command(objects, compose, name):
    for container in (from_compose(compose, name), from_kubernetes(objects, name)):
        settings = {option.envvar for option in cli.get_command(None, container.command[1]).params}
        others = {name for name in container.environment.keys() - settings if not name.startswith("AWS_")}
        assert others == {"REDISCLI_AUTH"}


def test_compose_publishes_only_on_loopback_and_keeps_workers_inside(compose):
    services = compose["services"]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    for name in ("redis", "worker", "worker-3-13"):
        assert all(compose["networks"][network].get("internal") for network in services[name]["networks"])


def test_secrets_are_private_and_never_replaced_by_accident(deploy):
    generated = deploy / "secrets/generated"
    token = (generated / "token").read_text()
    assert subprocess.run([deploy / "secrets/create.sh"], capture_output=True).returncode == 1
    assert (generated / "token").read_text() == token
    assert generated.stat().st_mode & 0o777 == 0o700
    assert "DNS:farm.example.com" in output_of("openssl", "x509", "-in", generated / "tls.crt", "-text")


def test_an_upgrade_adds_the_blob_stores_keys_to_the_other_secrets(deploy, tmp_path):
    generated = shutil.copytree(deploy / "secrets", tmp_path / "secrets") / "generated"
    (generated / "blob-store.env").unlink()
    output_of(tmp_path / "secrets/create.sh")
    assert (generated / "token").read_text() == (deploy / "secrets/generated/token").read_text()
    output_of("kustomize", "build", tmp_path / "secrets")


def test_every_alert_has_a_unit_test_that_passes(deploy):
    monitoring = deploy / "monitoring"
    output_of("promtool", "check", "config", "prometheus.yaml", cwd=monitoring)
    output_of("promtool", "test", "rules", "rules_test.yaml", cwd=monitoring)
    tests = yaml.safe_load((monitoring / "rules_test.yaml").read_text())["tests"]
    fired = {
        case["alertname"] for test in tests for case in test.get("alert_rule_test", ()) if case["exp_alerts"]
    }
    assert fired == set(re.findall(r"alert: (\w+)", (monitoring / "rules.yaml").read_text()))


def test_every_dashboard_query_is_valid_promql(deploy, tmp_path):
    panels = json.loads((deploy / "monitoring/grafana/dashboards/hintfarm.json").read_text())["panels"]
    queries = [re.sub(r"\$__\w+", "5m", target["expr"]) for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"{len(queries)} rules found" in output_of("promtool", "check", "rules", tmp_path / "rules.yaml")
