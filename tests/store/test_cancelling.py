"""What ends, and what is spared, when a job is cancelled or its callers leave."""

import pytest

from hintfarm.v1.compile_pb2 import (
    FAILURE_KIND_CANCELLED,
)
from hintfarm_store.errors import UnknownSubmissionError
from tests.store.rig import TENANT, with_rig


@with_rig
async def test_cancelling_ends_a_jobs_children_but_spares_shared_ones(rig):
    doomed = await rig.submit("doomed")
    await rig.submit("other")
    first, second = await rig.slot.take(), await rig.slot.take()
    await rig.slot.split(first, "running", "queued", "shared")
    await rig.slot.split(second, "shared")
    running = await rig.slot.take()
    await (await rig.add_gateway()).cancel(TENANT, doomed)
    assert (await rig.results(doomed))[0].failure.kind == FAILURE_KIND_CANCELLED
    assert not await rig.slot.claims.heartbeat(running)
    assert await rig.slot.drain() == ["shared", "other"]
    assert rig.leftovers() == set()


@with_rig
async def test_cancelling_spares_a_job_that_another_request_shares(rig):
    first, second = await rig.submit("source"), await rig.submit("source")
    await rig.store.cancel(TENANT, first)
    assert await rig.slot.drain() == ["source"]
    await rig.store.cancel(TENANT, second)
    assert not (await rig.results(second))[0].HasField("failure")


@with_rig
async def test_a_job_outlives_its_last_waiter_only_by_the_grace_unless_it_runs_alone(rig):
    call = rig.call("left")
    left = await rig.slot.take()
    await rig.submit("alone")
    unwatched = await rig.submit("unwatched", needs_watcher=True)
    call.cancel()
    await rig.reap()
    assert await rig.slot.claims.heartbeat(left)
    rig.expire("attended")
    await rig.reap()
    assert not await rig.slot.claims.heartbeat(left)
    assert await rig.slot.drain() == ["alone"]
    with pytest.raises(UnknownSubmissionError):
        await rig.results(unwatched)
    assert rig.leftovers() == set()


@with_rig
async def test_cancelling_a_job_answers_its_waiters_and_ends_its_kernels(rig):
    submission = await rig.submit("model")
    await rig.submit("theirs", tenant="other")
    model = await rig.slot.take()
    await rig.slot.split(model, "one", "two")
    listed = await rig.store.jobs(TENANT, 2)
    assert (listed.total, [(job.step, job.kernel) for job in listed.jobs]) == (
        3,
        [("link", ""), ("kernel", "one")],
    )
    assert listed.jobs[1].parent == model.job
    with pytest.raises(UnknownSubmissionError):
        await rig.store.cancel_job("other", model.job, "other")
    await rig.store.cancel_job(None, model.job, "admin")
    assert "cancelled by the tenant admin" in (await rig.results(submission))[0].failure.message
    assert await rig.slot.drain() == ["theirs"]
    assert rig.leftovers() == set()
