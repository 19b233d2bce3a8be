"""hintfarm-client installs alone."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = {"hintfarm", "hintfarm_cli", "hintfarm_core", "hintfarm_runtime"}
SCRIPT = """
import sys
sys.path.insert(0, sys.argv[1])
import hintfarm, hintfarm.v1.farm_pb2_grpc, hintfarm_cli, hintfarm_core, hintfarm_runtime
hintfarm.Client, hintfarm.AsyncClient
assert hintfarm_cli.run(["--help"]) == 0
ours = [module for name, module in sys.modules.items() if name.startswith("hintfarm")]
assert all(module.__file__.startswith(sys.argv[1]) for module in ours)
assert not {"iree", "celery"} & sys.modules.keys()
"""


def build(target, project, out):
    command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", out]
    subprocess.run(command, cwd=project, check=True, capture_output=True)
    [built] = out.iterdir()
    return built


@pytest.mark.parametrize("from_sdist", [False, True])
def test_the_wheel_runs_without_the_servers_packages(from_sdist, tmp_path):
    project = ROOT / "client"
    if from_sdist:
        shutil.unpack_archive(build("sdist", project, tmp_path / "sdist"), tmp_path / "source")
        [project] = (tmp_path / "source").iterdir()
    site = tmp_path / "site"
    with zipfile.ZipFile(build("wheel", project, tmp_path / "wheel")) as wheel:
        wheel.extractall(site)
    [metadata] = site.glob("*.dist-info")
    assert {path.name for path in site.iterdir()} == {*PACKAGES, metadata.name}
    assert "hintfarm = hintfarm_cli:main" in (metadata / "entry_points.txt").read_text()
    assert "Provides-Extra: run" in (metadata / "METADATA").read_text()
    assert (site / "hintfarm_cli/comparison/render/page/page.html").is_file()
    ran = subprocess.run([sys.executable, "-c", SCRIPT, site], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
