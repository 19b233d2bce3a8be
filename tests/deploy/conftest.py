import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]


def output_of(*command, cwd=None):
    run = subprocess.run(command, capture_output=True, text=True, cwd=cwd)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


@pytest.fixture(scope="session")
def deploy(tmp_path_factory):
    """A copy of deploy/ with secrets of its own."""
    folder = tmp_path_factory.mktemp("checkout") / "deploy"
    shutil.copytree(ROOT / "deploy", folder, ignore=shutil.ignore_patterns("generated"))
    output_of(folder / "secrets/create.sh", "farm.example.com")
    return folder


@pytest.fixture(scope="session")
def compose(deploy):
    """What Compose makes of the file, with every profile on."""
    command = [
        "docker-compose",
        "-f",
        deploy / "compose.yaml",
        "--profile",
        "*",
        "config",
        "--format",
        "json",
    ]
    return json.loads(output_of(*command))


@pytest.fixture(scope="session")
def objects(deploy):
    """What kustomize makes of the largest overlay, by kind and name."""
    built = yaml.safe_load_all(output_of("kustomize", "build", deploy / "kubernetes/two-compilers"))
    return {(each["kind"], each["metadata"]["name"]): each for each in built}
