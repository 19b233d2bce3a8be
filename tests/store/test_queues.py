import asyncio

import pytest

from hintfarm_store.errors import FullError, UnknownCompilerError
from hintfarm_store.request import Quota
from hintfarm_store.schema import BATCH_PASSES, PREFIX
from tests.store.rig import TENANT, with_rig


@with_rig
async def test_every_step_of_an_interactive_request_overtakes_a_backlog(rig):
    for number in range(40):
        await rig.submit(f"batch {number}", interactive=False, targets=map(str, range(50)))
    [queue] = (await rig.store.status()).queues
    assert (queue.compiler_version, queue.interactive, queue.batch) == ("3.14.0", 0, 2000)
    await rig.submit("urgent")
    await rig.slot.split(await rig.slot.take(), "kernel")
    for name in ("kernel", "urgent", "batch 0"):
        claim = await rig.slot.take()
        assert claim.name == name
        await rig.slot.finish(claim)


@with_rig
async def test_an_interactive_request_promotes_an_equal_job_and_its_children(rig):
    for name in ("first", "begun", "queued"):
        await rig.submit(name, interactive=False)
    first, begun = await rig.slot.take(), await rig.slot.take()
    await rig.slot.split(first, "first's kernel")
    await rig.slot.split(begun, "kernel")
    for name in ("begun", "queued"):
        await rig.submit(name)
    assert await rig.slot.drain() == ["kernel", "begun", "queued", "first's kernel", "first"]
    assert rig.leftovers() == set()


@with_rig
async def test_batch_work_advances_under_interactive_load(rig):
    for number in range(3 * BATCH_PASSES):
        await rig.submit(f"interactive {number}")
    for name in ("one", "two"):
        await rig.submit(name, interactive=False)
    served = await rig.slot.drain()
    assert (served.index("one"), served.index("two")) == (BATCH_PASSES, 2 * BATCH_PASSES + 1)


@with_rig
async def test_what_has_begun_goes_before_what_is_new_in_the_order_given(rig):
    kernels = [f"kernel {number}" for number in range(12, 0, -1)]
    for name in ("begun", "new"):
        await rig.submit(name, interactive=False)
    await rig.slot.split(await rig.slot.take(), *kernels)
    assert await rig.slot.drain() == [*kernels, "begun", "new"]


@with_rig
async def test_tenants_take_turns(rig):
    for tenant, count in (("a", 4), ("b", 2)):
        for number in range(count):
            await rig.submit(f"{tenant}{number}", tenant=tenant)
    assert await rig.slot.drain() == ["a0", "b0", "a1", "b1", "a2", "a3"]


@with_rig
async def test_quotas_refuse_only_new_jobs_of_their_own_priority(rig):
    quota = Quota(farm=3, tenant=2)
    await rig.cache("cached")
    await rig.submit("one", quota=quota)
    with pytest.raises(FullError, match="tenant"):
        await rig.submit("too many targets", quota=quota, targets=["gfx942", "gfx950"])
    await rig.submit("two", quota=quota)
    await rig.submit("three", quota=quota, tenant="other")
    with pytest.raises(FullError, match="queue is full"):
        await rig.submit("four", quota=quota, tenant="third")
    for name, fields in (("one", {}), ("cached", {}), ("batch", {"interactive": False})):
        await rig.submit(name, quota=quota, **fields)
    assert sorted(await rig.slot.drain()) == ["batch", "one", "three", "two"]
    await rig.submit("larger than the quota", quota=quota, targets=["gfx942", "gfx950", "gfx1100"])


@with_rig
async def test_no_more_slots_are_woken_than_are_idle_and_a_lost_token_only_delays(rig):
    await rig.submit("source", targets=map(str, range(10)))
    [tokens] = rig.redis.keys(f"{PREFIX}wake:*")
    assert rig.redis.llen(tokens) == 2
    rig.redis.delete(tokens)
    await rig.slot.claims.wait_for_jobs()
    assert await rig.slot.claim()


@with_rig
async def test_a_version_is_resolved_and_its_jobs_go_only_to_its_workers(rig):
    old = await rig.add_worker("old", "3.9.0")
    await rig.add_worker("nightly", "3.14.0rc20260101")
    assert [each.version for each in await rig.store.compilers()] == ["3.14.0", "3.14.0rc20260101", "3.9.0"]
    for wish, version in (("", "3.14.0"), ("3", "3.14.0"), ("3.9", "3.9.0"), ("3.9.0", "3.9.0")):
        assert (await rig.store.compiler(wish)).version == version
    with pytest.raises(UnknownCompilerError, match=r"'3\.1'; available: 3\.14\.0, .*3\.9\.0"):
        await rig.submit("source", version="3.1")
    await rig.submit("pinned", version="3.9")
    await rig.submit("default")
    assert (await old.drain(), await rig.slot.drain()) == (["pinned"], ["default"])


@with_rig
async def test_with_no_worker_alive_hits_are_served_and_jobs_wait(rig):
    await rig.cache("cached", b"binary")
    rig.expire("workers")
    await rig.retire_absent_toolchains()
    rig.store = await rig.add_gateway()
    assert (await rig.store.status()).workers == []
    assert (await rig.call("cached"))[0].cached
    await rig.submit("source")
    await rig.retire_absent_toolchains()
    assert await (await rig.add_worker("second")).drain() == ["source"]


@with_rig
async def test_an_upgrade_moves_calls_and_submissions_to_the_new_build(rig):
    submission, call = await rig.submit("submitted"), rig.call("called")
    await rig.slot.split(await rig.slot.take(), "kernel")
    while sum(queue.interactive for queue in (await rig.store.status()).queues) < 2:
        await asyncio.sleep(0.005)
    await rig.slot.claims.unregister()
    new = await rig.add_worker("new", revision="b")
    await rig.retire_absent_toolchains()
    assert await new.drain() == ["submitted", "called"]
    assert (await rig.results(submission, TENANT))[0].artifacts[0].data == b"submitted!"
    assert (await call)[0].artifacts[0].data == b"called!"
    assert rig.leftovers() == set()


@with_rig
async def test_a_retired_version_is_refused_also_by_a_gateway_that_has_not_heard(rig):
    old = await rig.add_worker("old", "3.13.0")
    await rig.store.compiler("3.13")
    await old.claims.unregister()
    await rig.retire_absent_toolchains()
    with pytest.raises(UnknownCompilerError, match=r"available: 3\.14\.0$"):
        await rig.call("source", version="3.13")


@with_rig
async def test_of_two_builds_of_a_version_the_live_one_that_joined_last_is_chosen(rig):
    await asyncio.sleep(0.002)  # Redis's clock counts milliseconds.
    new = await rig.add_worker("new", revision="b")
    assert [each.pipeline_revision for each in await rig.store.compilers()] == ["b"]
    await new.claims.unregister()
    assert [each.pipeline_revision for each in await rig.store.compilers()] == ["a"]
