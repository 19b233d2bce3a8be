"""A job's way to its result: sharing, children, reserved kernels, progress and counts."""

import asyncio

import pytest

from hintfarm.v1.compile_pb2 import (
    FAILURE_KIND_CRASH,
    FAILURE_KIND_INTERNAL,
    FAILURE_KIND_TIMEOUT,
    TargetResult,
)
from hintfarm.v1.farm_pb2 import STATE_DONE, STATE_QUEUED, STATE_RUNNING
from hintfarm.v1.step_pb2 import STEP_KIND_KERNEL, STEP_KIND_LINK, Step
from hintfarm_core.content import digest_of
from hintfarm_store.schema import PREFIX
from tests.store.rig import TENANT, blob, request_for, until, with_rig


async def joined(rig, count):
    async def reached():
        return (await rig.store.metrics()).jobs.get("joined") == count

    await until(reached)


@with_rig
async def test_equal_requests_through_two_gateways_share_one_job(rig):
    gateways = [rig.store, await rig.add_gateway()]
    calls = asyncio.gather(*(gateways[index % 2].compile(request_for("source")) for index in range(64)))
    await joined(rig, 63)
    assert await rig.slot.drain() == ["source"]
    assert {(result.cached, result.artifacts[0].data) for [result] in await calls} == {(False, b"source!")}
    assert rig.leftovers() == set()


@with_rig
async def test_a_failure_reaches_every_waiter_and_is_not_cached(rig):
    calls = asyncio.gather(rig.call("source"), rig.call("source"))
    await joined(rig, 1)
    await rig.slot.fail(await rig.slot.take(), FAILURE_KIND_CRASH)
    assert [result.failure.kind for [result] in await calls] == [FAILURE_KIND_CRASH] * 2
    assert not await rig.is_hit("source")
    assert (await rig.store.metrics()).failures == {"crash": 1}


@with_rig
async def test_hits_and_misses_of_one_request_keep_their_order(rig):
    await rig.cache("source", b"binary", targets=["gfx950"])
    call = rig.call("source", targets=["gfx942", "gfx950"])
    await rig.slot.finish(await rig.slot.take(), b"other")
    results = [(result.target, result.cached, result.artifacts[0].data) for result in await call]
    assert results == [("gfx942", False, b"other"), ("gfx950", True, b"binary")]


@with_rig
async def test_no_one_gets_the_time_out_of_another_limit(rig):
    hasty, patient = await rig.submit("source", timeout_seconds=1), await rig.submit("source")
    first, second = await rig.slot.take(), await rig.slot.take()
    assert (first.timeout_seconds, second.timeout_seconds) == (1, 60)
    await rig.slot.fail(first, FAILURE_KIND_TIMEOUT)
    await rig.slot.finish(second)
    assert (await rig.results(hasty))[0].failure.kind == FAILURE_KIND_TIMEOUT
    assert not (await rig.results(patient))[0].HasField("failure")


@with_rig
async def test_a_job_whose_result_was_cached_while_it_queued_is_not_run(rig):
    await rig.submit("source", timeout_seconds=1)
    later = await rig.submit("source")
    first = await rig.slot.take()
    assert await rig.slot.outcomes.finish_from_cache(first) is None
    await rig.slot.finish(first, b"binary")
    second = await rig.slot.take()
    await rig.slot.commit(second, await rig.slot.outcomes.finish_from_cache(second))
    [result] = await rig.results(later)
    assert (result.cached, result.artifacts[0].data) == (True, b"binary")


@with_rig
async def test_a_job_goes_on_with_its_childrens_results_in_order(rig):
    await rig.submit("earlier model")
    await rig.slot.split(await rig.slot.take(), "shared")
    await rig.slot.drain()
    await rig.submit("model")
    await rig.slot.split(await rig.slot.take(), "good", "shared", "bad", "good")
    good, bad = await rig.slot.take(), await rig.slot.take()
    assert await rig.slot.claim() is None
    await rig.slot.fail(bad, FAILURE_KIND_CRASH)
    await rig.slot.finish(good, b"good!")
    link = await rig.slot.take()
    assert link.task.step.kind == STEP_KIND_LINK
    needed = [(result.cached, result.failure.kind) for result in link.task.needed]
    assert needed == [(False, 0), (True, 0), (False, FAILURE_KIND_CRASH), (False, 0)]
    assert len({result.key.sha256 for result in link.task.needed}) == 3
    assert set(link.blobs.values()) == {b"model", b"good!", b"shared!"}
    await rig.slot.finish(link)
    assert await rig.is_hit("model")
    assert rig.leftovers() == set()


@with_rig
async def test_a_job_may_need_nothing_and_may_need_again(rig):
    await rig.submit("model")
    await rig.slot.split(await rig.slot.take())
    await rig.slot.split(await rig.slot.take(), "kernel")
    assert await rig.slot.drain() == ["kernel", "model"]


@with_rig
async def test_skipping_the_cache_redoes_each_child_once_for_all_targets(rig):
    await rig.submit("model")
    await rig.slot.split(await rig.slot.take(), "front")
    await rig.slot.drain()
    await asyncio.sleep(0.002)  # Redis's clock counts milliseconds.
    await rig.submit("model", targets=["gfx942", "gfx950"], skip_cache=True)
    first, second = await rig.slot.take(), await rig.slot.take()
    await rig.slot.split(first, "front")
    assert await rig.slot.drain() == ["front", "model"]
    await rig.slot.split(second, "front")
    assert await rig.slot.drain() == ["model"]


@with_rig
async def test_a_kernel_that_vanishes_before_the_link_is_redone_alone(rig):
    submission = await rig.submit("model")
    await rig.slot.split(await rig.slot.take(), "kept", "evicted")
    for output in (b"kept!", b"evicted!"):
        await rig.slot.finish(await rig.slot.take(), output)
    rig.redis.delete(blob(b"evicted!"))
    link = await rig.slot.take()
    assert link.lost
    await rig.slot.commit(link, rig.slot.outcomes.on_missing_blob(link))
    await rig.slot.split(await rig.slot.take(), "kept", "evicted")
    assert await rig.slot.drain() == ["evicted", "model"]
    assert not (await rig.results(submission))[0].HasField("failure")
    assert rig.leftovers() == set()


@with_rig
async def test_a_kernel_that_always_vanishes_ends_the_job(rig):
    submission = await rig.submit("model")
    while first := await rig.slot.claim():
        await rig.slot.split(first, "kernel")
        await rig.slot.finish(await rig.slot.take(), b"binary")
        rig.redis.delete(blob(b"binary"))
        link = await rig.slot.take()
        await rig.slot.commit(link, rig.slot.outcomes.on_missing_blob(link))
    assert (await rig.results(submission))[0].failure.kind == FAILURE_KIND_INTERNAL


@with_rig
async def test_damaged_inputs_are_supplied_again_by_whoever_made_them(rig):
    call = rig.call("model")
    await rig.slot.split(await rig.slot.take(), "kernel")
    for data in (b"kernel", b"model"):
        rig.redis.hset(blob(data), 0, b"garbage")
    for _ in ("the kernel", "the link", "the first step again"):
        claim = await rig.slot.take()
        assert claim.lost
        await rig.slot.commit(claim, rig.slot.outcomes.on_missing_blob(claim))
    await rig.slot.split(await rig.slot.take(), "kernel")
    assert await rig.slot.drain() == ["kernel", "model"]
    assert (await call)[0].artifacts[0].data == b"model!"
    assert rig.leftovers() == set()


@with_rig
async def test_progress_names_each_kernel_and_a_late_watcher_misses_none(rig):
    submission = await rig.submit("model")
    stream = rig.store.watch(TENANT, submission)

    async def update(stream=stream):
        progress = (await anext(stream)).progress
        kernels = [(kernel.name, kernel.failure.kind) for kernel in progress.kernels]
        return progress.state, progress.kernels_done, progress.kernels_total, kernels

    assert await update() == (STATE_QUEUED, 0, 0, [])
    first = await rig.slot.take()
    assert await update() == (STATE_RUNNING, 0, 0, [])
    await rig.slot.split(first, "a", "b")
    assert await update() == (STATE_RUNNING, 0, 2, [])
    await rig.slot.finish(await rig.slot.take())
    assert await update() == (STATE_RUNNING, 1, 2, [("a", 0)])
    await rig.slot.fail(await rig.slot.take(), FAILURE_KIND_CRASH)
    assert await update() == (STATE_RUNNING, 2, 2, [("b", FAILURE_KIND_CRASH)])
    late = (await rig.add_gateway()).watch(TENANT, submission)
    assert await update(late) == (STATE_RUNNING, 2, 2, [("a", 0), ("b", FAILURE_KIND_CRASH)])
    await rig.slot.drain()
    assert await update() == (STATE_DONE, 2, 2, [])
    assert (await anext(stream)).response.results[0].artifacts[0].data == b"model!"


@with_rig
async def test_metrics_count_steps_hits_and_the_time_they_saved(rig):
    await rig.submit("model")
    await rig.slot.split(await rig.slot.take(), "kernel")
    await rig.slot.finish(await rig.slot.take(), seconds=20)
    link = await rig.slot.take()
    assert [worker.running for worker in (await rig.store.status()).workers] == [1]
    await rig.slot.finish(link, seconds=2)
    await rig.call("model")
    metrics = await rig.store.metrics()
    assert metrics.steps_run == {"compile": 1, "kernel": 1, "link": 1}
    assert (metrics.hits, metrics.misses) == ({"compile": 1}, {"compile": 1, "kernel": 1})
    assert metrics.saved_seconds == {"compile": 23}
    buckets = dict(metrics.step_seconds["kernel"].buckets)
    assert (buckets["10"], buckets["30"], buckets["+Inf"]) == (0, 1, 1)
    assert metrics.queue_wait_seconds["interactive"].buckets[-1] == ("+Inf", 3)


KERNEL = Step(kind=STEP_KIND_KERNEL, label="kernel", inputs={"source": digest_of(b"kernel")})


@pytest.mark.parametrize("ending", ["caches it", "is cancelled", "is lost", "is reaped by the release"])
@with_rig
async def test_no_job_compiles_a_reserved_kernel_until_its_holder_has_ended(rig, ending):
    submission, _ = await rig.submit("holder"), await rig.submit("other")
    holder, other = await rig.slot.take(), await rig.slot.take()
    assert await rig.slot.outcomes.reserve(holder, KERNEL)
    assert not await rig.slot.outcomes.reserve(other, KERNEL)
    await rig.slot.split(other, "kernel")
    assert await rig.slot.claim() is None
    if ending == "caches it":
        await rig.slot.outcomes.cache(holder, KERNEL, TargetResult(), 1, None)
        await rig.slot.finish(holder)
    elif ending == "is lost":
        rig.expire("leases:*")
        await rig.reap()
        assert (await rig.slot.take()).name == "holder"
    else:
        if ending == "is reaped by the release":
            rig.redis.hdel(f"{PREFIX}job:{holder.job}", "reserved")
        await rig.store.cancel(TENANT, submission)
        await rig.reap()
    kernel = await rig.slot.take()
    assert kernel.name == "kernel"
    assert bool(await rig.slot.outcomes.finish_from_cache(kernel)) == (ending == "caches it")


@with_rig
async def test_a_kernel_that_is_a_job_already_cannot_be_reserved(rig):
    await rig.submit("first")
    await rig.submit("second")
    first, second = await rig.slot.take(), await rig.slot.take()
    await rig.slot.split(first, "kernel")
    assert not await rig.slot.outcomes.reserve(second, KERNEL)
