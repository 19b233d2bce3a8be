"""Lost workers, lost answers and outages of Redis."""

import asyncio
import dataclasses

import pytest

from hintfarm.v1.compile_pb2 import (
    FAILURE_KIND_WORKER_LOST,
)
from hintfarm_store.blob_store import Location
from hintfarm_store.claims import new_token
from hintfarm_store.collector import Retention
from hintfarm_store.errors import UnavailableError
from hintfarm_store.schema import PREFIX, Timing
from hintfarm_store.store import Store
from tests.store.rig import FROZEN, Rig, until, with_rig


@with_rig
async def test_a_late_finisher_changes_neither_answer_nor_cache(rig):
    submission = await rig.submit("source")
    frozen = await rig.slot.take()
    await asyncio.sleep(0.002)  # Redis's clock counts milliseconds.
    rig.expire("leases:*")
    await rig.reap()
    successor = await rig.slot.take()
    assert (successor.job, successor.attempt) == (frozen.job, 2)
    assert not await rig.slot.claims.heartbeat(frozen)
    assert not await rig.slot.finish(frozen, b"early")
    assert await rig.slot.finish(successor, b"right")
    assert not await rig.slot.finish(frozen, b"late")
    for [result] in (await rig.results(submission), await rig.call("source")):
        assert result.artifacts[0].data == b"right"


@with_rig
async def test_a_renewed_lease_is_not_reaped(rig):
    await rig.submit("source")
    claim = await rig.slot.take()
    rig.expire("leases:*")
    assert await rig.slot.claims.heartbeat(claim)
    await rig.reap()
    assert await rig.slot.claim() is None


@with_rig
async def test_a_job_that_loses_three_workers_ends(rig):
    submission = await rig.submit("source")
    attempts = 0
    while await rig.slot.claim():
        attempts += 1
        rig.expire("leases:*")
        await rig.reap()
    [result] = await rig.results(submission)
    assert (attempts, result.target, result.failure.kind) == (3, "gfx942", FAILURE_KIND_WORKER_LOST)
    assert rig.leftovers() == set()


@with_rig
async def test_after_an_outage_the_reaper_waits_for_everyone_to_come_back(rig):
    await rig.submit("source", needs_watcher=True)
    claim = await rig.slot.take()
    for zset in ("leases:*", "attended", "workers"):
        rig.expire(zset)
    await rig.reap(gap=FROZEN.lease)
    await rig.reap(calm=True)
    assert await rig.slot.finish(claim)


@with_rig
async def test_a_claim_whose_answer_was_lost_is_given_again(rig):
    await rig.submit("one")
    await rig.submit("two")
    token = new_token()
    [first], [repeat] = await rig.slot.claims.claim([token]), await rig.slot.claims.claim([token])
    assert (repeat.job, repeat.attempt) == (first.job, 1)


def test_a_waiting_call_renews_its_grace_and_is_polled_when_the_notification_is_lost(redis):
    async def body():
        async with Rig(redis, timing=dataclasses.replace(FROZEN, tick=0.05)) as rig, asyncio.timeout(60):
            call = rig.call("source")
            await rig.slot.take()
            [(_, grace)] = rig.redis.zrange(f"{PREFIX}attended", 0, -1, withscores=True)

            async def renewed():
                return rig.redis.zcount(f"{PREFIX}attended", f"({grace}", "+inf")

            await until(renewed)
            # As after a failover to a replica that had not heard of the job. Nothing is published.
            rig.redis.flushall()
            await rig.slot.claims.register()
            await rig.slot.finish(await rig.slot.take(), b"binary")
            assert (await call)[0].artifacts[0].data == b"binary"

    asyncio.run(body())


def test_jobs_and_callers_ride_out_a_restart_of_redis(redis):
    async def body():
        async with Rig(redis, timing=dataclasses.replace(FROZEN, tick=0.05)) as rig, asyncio.timeout(60):
            call = rig.call("running")
            running, submission = await rig.slot.take(), await rig.submit("queued")
            redis.kill()
            with pytest.raises(UnavailableError):
                await rig.submit("refused")
            redis.start()
            assert await rig.slot.finish(running, b"binary")
            assert await rig.slot.drain() == ["queued"]
            assert (await call)[0].artifacts[0].data == b"binary"
            assert (await rig.results(submission))[0].artifacts[0].data == b"queued!"

    asyncio.run(body())


def test_health_follows_redis(redis, tmp_path):
    async def body():
        redis.kill()
        async with (
            Store(redis.url, None, Location(str(tmp_path)), Retention(), Timing(tick=0.05)) as store,
            asyncio.timeout(60),
        ):
            assert store.outage == "Redis cannot be reached"
            redis.start()

            async def healthy():
                return not store.outage

            await until(healthy)
            with pytest.raises(UnavailableError, match="no worker"):
                await store.compiler("")

    asyncio.run(body())


@with_rig
async def test_a_released_job_keeps_its_place_and_its_attempts(rig):
    await rig.submit("first")
    await rig.submit("second")
    for _ in range(5):
        claim = await rig.slot.take()
        assert (claim.name, claim.attempt) == ("first", 1)
        await rig.slot.commit(claim, rig.slot.outcomes.release(too_large=False))
