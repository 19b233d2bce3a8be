"""Runs what Compose and Kubernetes would run in containers as plain processes.

Commands, variables and probes are those of the files. Only places change: each mount becomes a folder of
the test's, and each host and port a loopback port.
"""

import base64
import os
import re
import subprocess
import sys
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from tests.support.processes import Server, free_port

REDIS_PORT, GRPC_PORT, ADMIN_PORT = "6379", "7411", "7412"
SEAWEED_PORTS = ("9333", "19333", "8080", "18080", "8888", "18888", "8333", "18333")


@dataclass
class Container:
    command: list
    environment: dict
    # By folder in the container, the files that are mounted in it, or the name of its volume.
    mounts: dict
    # Each a command, or a URL.
    probes: list


def from_compose(compose, name):
    service = compose["services"][name]
    folders = [*service["tmpfs"], *(volume["target"] for volume in service.get("volumes", ()))]
    mounts = {folder: {} for folder in folders}
    # A named volume is one folder for all who mount it.
    mounts |= {each["target"]: each["source"] for each in service.get("volumes", ()) if "source" in each}
    for secret in service.get("secrets", ()):
        target = Path("/run/secrets", secret["target"])
        data = Path(compose["secrets"][secret["source"]]["file"]).read_bytes()
        mounts.setdefault(str(target.parent), {})[target.name] = data
    form, *probe = service["healthcheck"]["test"]
    assert form == "CMD"
    return Container(service["command"], service["environment"], mounts, [probe])


def from_kubernetes(objects, name):
    workload = objects.get(("Deployment", name)) or objects["StatefulSet", name]
    pod = workload["spec"]["template"]["spec"]
    [container] = pod["containers"]

    def secret(name):
        return {key: base64.b64decode(value) for key, value in objects["Secret", name]["data"].items()}

    environment = {}
    for source in container["envFrom"]:
        environment |= {key: value.decode() for key, value in secret(source["secretRef"]["name"]).items()}
    environment |= {each["name"]: each["value"] for each in container.get("env", ())}
    volumes = {claim["metadata"]["name"]: {} for claim in workload["spec"].get("volumeClaimTemplates", ())}
    for volume in pod["volumes"]:
        volumes[volume["name"]] = secret(volume["secret"]["secretName"]) if "secret" in volume else {}
    ports = {port["name"]: port["containerPort"] for port in container.get("ports", ())}
    probes = []
    for probe in (container["readinessProbe"], container["livenessProbe"]):
        if "httpGet" in probe:
            probes.append(f"http://127.0.0.1:{ports[probe['httpGet']['port']]}{probe['httpGet']['path']}")
        elif "exec" in probe:
            probes.append(probe["exec"]["command"])
    mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
    return Container(container.get("command") or container["args"], environment, mounts, probes)


class Host:
    """The ports and folders that the containers of one deployment get."""

    def __init__(self, folder):
        self.folder = folder
        self.ports = {port: str(free_port()) for port in (REDIS_PORT, GRPC_PORT, ADMIN_PORT, *SEAWEED_PORTS)}

    def start(self, name, container):
        return Running(self, self.folder / name, container)


class Running(Server):
    def __init__(self, host, root, container):
        self._host, self._root, self._container = host, root, container
        for folder, files in container.mounts.items():
            if isinstance(files, str):
                (volume := host.folder / f"volume-{files}").mkdir(exist_ok=True)
                (root / folder[1:]).symlink_to(volume)
                continue
            (root / folder[1:]).mkdir(parents=True)
            for name, data in files.items():
                (root / folder[1:] / name).write_bytes(data)
        self._variables = {name: self._moved(value) for name, value in container.environment.items()}
        self._variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self._variables["TMPDIR"] = str(root / "tmp")
        super().__init__(map(self._moved, container.command), root / "log", self._variables)

    def probes(self):
        """Whether each probe passes."""
        return [self._passes(probe) for probe in self._container.probes]

    def _passes(self, probe):
        if isinstance(probe, str):
            return get(self._moved(probe)) is not None
        command = list(map(self._moved, probe))
        return subprocess.run(command, env=self._variables, capture_output=True).returncode == 0

    def _moved(self, text):
        text = re.sub(rf"\b({'|'.join(self._host.ports)})\b", lambda port: self._host.ports[port[0]], text)
        text = text.replace("0.0.0.0", "127.0.0.1").replace("@redis:", "@127.0.0.1:")
        text = text.replace("//blobs:", "//127.0.0.1:")

        def moved_path(path):
            # The root file system is read-only and holds no settings, so any other path is a mistake.
            assert any(Path(path[0]).is_relative_to(folder) for folder in self._container.mounts), path[0]
            return f"{self._root}{path[0]}"

        return re.sub(r"(?<![^ ])/\S+", moved_path, text)


def get(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as answer:
            return answer.read().decode()
    except OSError:
        return None
