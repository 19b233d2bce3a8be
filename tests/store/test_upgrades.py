"""Jobs whose toolchain leaves the farm."""

import pytest

from hintfarm.v1.compile_pb2 import FAILURE_KIND_INTERNAL
from hintfarm_store.schema import PREFIX
from tests.store.rig import FROZEN, with_rig


def key_part(result, name):
    return next(part.value for part in result.key.parts if part.name == name)


async def upgrade(rig, version="3.14.0", **timing):
    """Replace the rig's worker, as if it had been killed."""
    await rig.slot.claims.unregister()
    rig.expire("leases:*")
    new = await rig.add_worker("new", version, revision="b")
    await rig.retire_absent_toolchains(**timing)
    return new


@pytest.mark.parametrize("version", ["3.14.0", "3.15.0"])
@pytest.mark.parametrize("moves", range(10))
@with_rig
async def test_a_job_restarts_from_any_point_of_its_step_graph(rig, moves, version):
    submission = await rig.submit("model")
    # Each step is claimed and then committed. The second has a child of its own.
    for move, children in zip(range(0, moves, 2), (["front"], ["kernel"], None, None, None), strict=False):
        claim = await rig.slot.take()
        if move + 1 < moves:
            await (rig.slot.split(claim, *children) if children else rig.slot.finish(claim, b"old"))
    new = await upgrade(rig, version)
    first = await new.take()
    assert (first.name, first.is_first_step, list(first.task.needed)) == ("model", True, [])
    await new.split(first, "kernel")
    # A kernel's key holds only the kernels' code, which this upgrade leaves as it is.
    is_kept = moves >= 6 and version == "3.14.0"
    assert await new.drain() == ["kernel", "model"][is_kept:]
    [result] = await rig.results(submission)
    assert result.artifacts[0].data == b"model!"
    assert (key_part(result, "compiler version"), key_part(result, "pipeline revision")) == (version, "b")
    await rig.reap()
    assert rig.redis.scard(f"{PREFIX}toolchains") == 1
    assert rig.leftovers() == set()


@with_rig
async def test_jobs_that_share_a_kernel_all_restart(rig):
    for name in ("one", "two"):
        await rig.submit(name)
    for claim in (await rig.slot.take(), await rig.slot.take()):
        await rig.slot.split(claim, "shared")
    assert await (await upgrade(rig)).drain() == ["one", "two"]
    assert rig.leftovers() == set()


@with_rig
async def test_each_submission_of_a_shared_job_keeps_its_own_pin(rig):
    free, major, minor = [await rig.submit("source", version=pin) for pin in ("", "3", "3.14")]
    assert await (await upgrade(rig, "3.15.0")).drain() == ["source"]
    for submission in (free, major):
        assert key_part((await rig.results(submission))[0], "compiler version") == "3.15.0"
    [result] = await rig.results(minor)
    assert result.failure.kind == FAILURE_KIND_INTERNAL
    assert "left the farm" in result.failure.message
    assert rig.leftovers() == set()


@pytest.mark.parametrize(("version", "served"), [("3.14.1", ["free", "pinned"]), ("3.15.0", ["free"])])
@with_rig
async def test_a_submission_without_a_stored_pin_has_that_of_its_job(rig, version, served):
    await rig.submit("free")
    await rig.submit("pinned", version="3.14")
    for key in rig.redis.keys(f"{PREFIX}submission:*"):
        assert rig.redis.hdel(key, "pin")
    assert await (await upgrade(rig, version)).drain() == served
    assert rig.leftovers() == set()


@with_rig
async def test_a_job_stays_on_its_version_and_moves_before_an_older_reaper_would_fail_it(rig):
    await rig.submit("source")
    newer = await rig.add_worker("newer", "3.15.0")
    same = await upgrade(rig, absent_seconds=0.6 * FROZEN.replaced)
    assert not any(rig.redis.hexists(key, "retired") for key in rig.redis.keys(f"{PREFIX}toolchain:*"))
    assert (await newer.drain(), await same.drain()) == ([], ["source"])


@with_rig
async def test_after_a_rollback_no_request_joins_a_job_that_has_moved(rig):
    await rig.submit("source")
    new = await upgrade(rig)
    await new.claims.unregister()
    await rig.slot.claims.register()
    rig.store = await rig.add_gateway()
    submission = await rig.submit("source")
    assert await rig.slot.drain() == ["source"]
    assert key_part((await rig.results(submission))[0], "pipeline revision") == "a"
