"""Today's gateway and worker on the Redis that a release left behind."""

import asyncio
import hashlib
import tomllib
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from google.protobuf.json_format import ParseDict

import hintfarm
from hintfarm._saved import read_report
from hintfarm.v1.compile_pb2 import CompileResponse
from hintfarm_cli.comparison.revisions import read_built
from hintfarm_pipelines.toolchain import COMPILER
from hintfarm_store.backend import Backend
from hintfarm_store.blob_store import Location
from tests.promises.installs import TOKEN


@pytest.fixture(scope="module")
def upgraded(release, today):
    with ExitStack() as stack:
        redis = stack.enter_context(release.recorded_redis())
        address = today.gateway(stack, redis, "--tenants", release.inputs / "tenants.toml")
        today.worker(stack, redis)
        client = stack.enter_context(hintfarm.Client(address, token=TOKEN))
        yield SimpleNamespace(redis=redis, client=client)


@pytest.fixture
def finished(release):
    return ParseDict(release.recorded["response"], CompileResponse())


def cached_results(redis, keys):
    async def look_up():
        backend = Backend(redis.url, None, Location(str(redis.folder / "blobs")))
        try:
            return await backend.results.look_up("serving", keys, inline_bytes=2**22)
        finally:
            await backend.close()

    return asyncio.run(look_up())


def test_a_finished_submission_gives_the_same_response(release, upgraded, finished):
    assert upgraded.client.watch(release.recorded["finished"], deadline=60).proto == finished


def test_every_artifact_is_readable_by_its_digest(upgraded, finished):
    digests = [artifact.digest for result in finished.results for artifact in result.artifacts]
    assert digests
    for digest in digests:
        assert hashlib.sha256(upgraded.client.download(digest)).hexdigest() == digest.sha256


def test_a_lock_file_alone_finds_its_reports_on_the_farm(release, upgraded):
    revision = read_built(release.folder / "written" / "hintfarm.lock", lambda: upgraded.client)
    compiled = {name: each.result for name, each in revision.items() if each.result.ok}
    assert compiled
    for name, result in compiled.items():
        assert result.report.compiler.pipeline_revision != COMPILER.pipeline_revision
        saved = read_report(release.folder / "written" / name / "report.json")
        assert [each.rocdl for each in result.report.kernels] == [each.rocdl for each in saved.kernels]


def test_a_cached_result_is_found_under_its_key(upgraded, finished):
    hits = cached_results(upgraded.redis, [result.key.sha256 for result in finished.results])
    for old, hit in zip(finished.results, hits, strict=True):
        assert (hit.result.report, hit.result.key) == (old.report, old.key)
        assert hit.seconds > 0
        read = [hashlib.sha256(artifact.data).hexdigest() for artifact in hit.result.artifacts]
        assert read == [artifact.digest.sha256 for artifact in old.artifacts]


def test_the_counters_carry_on(release, upgraded):
    outputs = tomllib.loads((release.folder / "written" / "hintfarm.lock").read_text())["output"]
    assert upgraded.client.status().cache.steps_run["compile"] > len(outputs)


@pytest.mark.parametrize(
    ("state", "targets", "pipeline"),
    [
        ("between kernels", ["gfx90a"], "ranges"),
        ("queued", ["gfx1100", "vulkan"], "ranges"),
        ("pinned", ["gfx950"], "stock"),
    ],
)
def test_an_accepted_submission_gets_its_result_from_todays_worker(
    release, upgraded, state, targets, pipeline
):
    response = upgraded.client.watch(release.recorded["pending"][state], deadline=120)
    assert [result.target for result in response] == targets
    if state == "pinned" and not COMPILER.version.startswith(f"{release.recorded['pin']}."):
        assert "left the farm" in response[0].failure.message
        return
    for result in response:
        assert all(result.binary(kernel.name) for kernel in result.report.kernels)
        assert (result.ok, result.report.compiler, result.report.pipeline) == (True, COMPILER, pipeline)
        assert COMPILER.pipeline_revision in [part.value for part in result.key.parts]
