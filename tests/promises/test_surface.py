"""Every public name, argument, option, variable and proto field of a release is still there."""

import json
import pickle
import subprocess

import pytest
from google.protobuf.json_format import ParseDict

from hintfarm.v1.compile_pb2 import CompileResponse
from tests.promises.installs import HERE, lost
from tests.support.cli import ROOT

PICKLE = """
import json, pickle, sys
from google.protobuf.json_format import ParseDict
from hintfarm.v1.compile_pb2 import CompileResponse
print(pickle.dumps(ParseDict(json.load(open(sys.argv[1]))["response"], CompileResponse())).hex())
"""


@pytest.fixture(scope="module")
def surfaces(release, today):
    return [json.loads(install.python(HERE / "programs" / "surface.py")) for install in (release, today)]


@pytest.mark.parametrize("part", ["python", "stubs", "cli", "variables"])
def test_the_public_surface_has_only_grown(surfaces, part):
    old, new = surfaces
    assert old[part]
    assert lost(old[part], new[part]) == []


def test_a_message_that_the_release_pickled_loads(release):
    data = bytes.fromhex(release.python("-c", PICKLE, release.folder / "redis.json"))
    assert pickle.loads(data) == ParseDict(release.recorded["response"], CompileResponse())


def test_buf_finds_no_breaking_change(release):
    command = ["buf", "breaking", ROOT / "proto", "--against", release.folder / "protos.binpb"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_comparison_allows_additions_and_nothing_else():
    old = {"kept": {"a": 1}, "changed": [1, 2], "longer": [1], "removed": None}
    new = {"kept": {"a": 1, "b": 2}, "changed": [1, 3], "longer": [1, 2], "added": None}
    assert [line.split()[0] for line in lost(old, new)] == ["/removed", "/changed/1", "/longer"]
