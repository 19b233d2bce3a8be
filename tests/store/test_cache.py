import asyncio
import hashlib
import random
import tracemalloc

import pytest

from hintfarm.v1.blob_pb2 import Digest
from hintfarm.v1.compile_pb2 import FAILURE_KIND_INTERNAL
from hintfarm_core.content import digest_of
from hintfarm_store.blobs import as_stream
from hintfarm_store.compression import compress
from hintfarm_store.errors import (
    DamagedBlobError,
    FullError,
    MissingBlobError,
    TooLargeError,
    UnknownSubmissionError,
    WrongDigestError,
)
from hintfarm_store.schema import CHUNK_BYTES, PREFIX, result_key
from tests.store.rig import TENANT, Rig, blob, with_rig
from tests.support.processes import free_port, wait_until
from tests.support.redis import RedisServer


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


async def in_pieces(data, size):
    for start in range(0, len(data), size):
        yield data[start : start + size]


@pytest.mark.parametrize("size", [0, 1, CHUNK_BYTES, CHUNK_BYTES + 1, 3 * CHUNK_BYTES])
@with_rig
async def test_a_blob_comes_back_as_it_went_in(rig, size):
    data = noise(size)
    await rig.store.upload(TENANT, digest_of(data), in_pieces(data, 700_001))
    assert await rig.store.get(TENANT, digest_of(data)) == data
    await rig.cache("source", data)
    [hit] = await rig.call("source")
    assert hit.cached
    assert hit.artifacts[0].HasField("data")
    assert hit.artifacts[0].data == data


@with_rig
async def test_a_blob_is_stored_compressed(rig):
    data = b"arith.addf " * 300_000
    await rig.store.put(TENANT, data)
    assert rig.redis.memory_usage(blob(data), samples=0) < len(data) / 100


@with_rig
async def test_memory_stays_within_a_few_chunks_both_ways(rig):
    piece, count = noise(CHUNK_BYTES), 32
    digest = Digest(sha256=hashlib.sha256(piece * count).hexdigest(), size=CHUNK_BYTES * count)

    async def pieces():
        for _ in range(count):
            yield piece

    tracemalloc.start()
    try:
        await rig.store.upload(TENANT, digest, pieces())
        assert sum([len(chunk) async for chunk in rig.store.download(TENANT, digest)]) == digest.size
        assert tracemalloc.get_traced_memory()[1] < 16 * CHUNK_BYTES
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("size", [10, 2 * CHUNK_BYTES + 5])
@pytest.mark.parametrize("spoil", [lambda data: data[:-1], lambda data: data + b"x", lambda data: data[::-1]])
@with_rig
async def test_bytes_that_do_not_match_their_digest_leave_nothing(rig, size, spoil):
    data = noise(size)
    with pytest.raises(WrongDigestError):
        await rig.store.upload(TENANT, digest_of(data), in_pieces(spoil(data), 2**19))
    assert rig.redis.keys(f"{PREFIX}blob:*") + rig.redis.keys(f"{PREFIX}staging:*") == []


@with_rig
async def test_a_digest_with_a_wrong_size_finds_nothing_and_harms_nothing(rig):
    digest = await rig.store.put(TENANT, b"sound")
    with pytest.raises(MissingBlobError):
        await rig.store.get(TENANT, Digest(sha256=digest.sha256, size=4))
    assert await rig.store.get(TENANT, digest) == b"sound"


@pytest.mark.parametrize(
    "harm",
    [
        lambda redis, _: redis.delete(blob(b"binary")),
        lambda redis, _: redis.hset(blob(b"binary"), 0, b"garbage"),
        lambda redis, _: redis.hset(blob(b"binary"), 0, compress(b"BINARY")),
        lambda redis, key: redis.hset(key, "result", b"garbage"),
        lambda redis, key: redis.hset(key, "blobs", b"\xc1"),
    ],
)
@with_rig
async def test_a_missing_or_damaged_entry_is_a_miss_that_heals(rig, harm):
    first = await rig.cache("source", b"binary")
    harm(rig.redis, result_key(TENANT, first.key.sha256))
    again = await rig.cache("source", b"binary")
    assert (again.cached, again.artifacts[0].data) == (False, b"binary")
    assert await rig.is_hit("source")


@with_rig
async def test_a_damaged_download_never_completes_and_makes_a_miss(rig):
    data = noise(2 * CHUNK_BYTES)
    await rig.cache("source", data, inline_bytes=0)
    rig.redis.hset(blob(data), 0, compress(noise(CHUNK_BYTES, seed=1)))
    received = 0
    with pytest.raises(DamagedBlobError):
        async for chunk in rig.store.download(TENANT, digest_of(data)):
            received += len(chunk)
    assert received < len(data)
    assert not await rig.is_hit("source", inline_bytes=0)


@with_rig
async def test_a_hit_is_one_command_and_writes_nothing(rig):
    await rig.cache("source", b"one", b"two")
    rig.redis.config_resetstat()
    changes = rig.redis.info()["rdb_changes_since_last_save"]
    [hit] = await rig.call("source")
    assert [artifact.data for artifact in hit.artifacts] == [b"one", b"two"]
    assert rig.redis.info("commandstats")["cmdstat_evalsha"]["calls"] == 1
    assert rig.redis.info()["rdb_changes_since_last_save"] == changes


@with_rig
async def test_only_the_artifacts_that_fit_come_inline(rig):
    missed = await rig.cache("source", b"a" * 6, b"b" * 6, b"c" * 4, inline_bytes=10)
    [hit] = await rig.call("source", inline_bytes=10)
    for result in (missed, hit):
        assert [artifact.HasField("data") for artifact in result.artifacts] == [True, False, True]


@with_rig
async def test_content_is_needed_only_on_a_miss(rig):
    with pytest.raises(MissingBlobError, match=digest_of(b"source").sha256):
        await rig.call("source", upload=True)
    await rig.store.upload(TENANT, digest_of(b"source"), as_stream(b"source"))
    await rig.cache("source", b"binary", upload=True)
    rig.redis.delete(blob(b"source"))
    assert (await rig.call("source", upload=True))[0].cached
    assert rig.leftovers() == set()


@with_rig
async def test_skipping_the_cache_replaces_the_result(rig):
    await rig.cache("source", b"old")
    assert not (await rig.cache("source", b"new", skip_cache=True)).cached
    assert (await rig.call("source"))[0].artifacts[0].data == b"new"


@with_rig
async def test_a_result_that_always_vanishes_ends_with_a_stated_error(rig):
    call, commit = rig.call("source"), rig.slot.commit

    async def evict_and_commit(claim, transition):
        rig.redis.delete(blob(b"binary"))
        await commit(claim, transition)

    rig.slot.commit = evict_and_commit
    for _ in range(3):
        await rig.slot.finish(await rig.slot.take(), b"binary")
    [result] = await call
    assert (result.target, result.failure.kind) == ("gfx942", FAILURE_KIND_INTERNAL)
    assert "more memory" in result.failure.message


@with_rig
async def test_a_watcher_whose_artifact_was_evicted_is_told_to_submit_again(rig):
    submission = await rig.submit("source")
    await rig.slot.drain()
    rig.redis.delete(blob(b"source!"))
    with pytest.raises(UnknownSubmissionError, match="again"):
        await rig.results(submission)


@with_rig
async def test_a_tenant_gets_nothing_of_another(rig):
    result = await rig.cache("source", b"binary")
    submission = await rig.submit("queued")
    for other in ("other", "*", f"{TENANT}:"):
        assert not await rig.is_hit("source", tenant=other)
        with pytest.raises(MissingBlobError):
            await rig.store.get(other, result.artifacts[0].digest)
        with pytest.raises(MissingBlobError):
            await rig.submit("queued", tenant=other, upload=True)
        with pytest.raises(UnknownSubmissionError):
            await rig.results(submission, other)
        with pytest.raises(UnknownSubmissionError):
            await rig.store.cancel(other, submission)
        assert await rig.store.purge(other, [result.key.sha256]) + await rig.store.purge(other, None) == 0
    assert await rig.is_hit("source")


@with_rig
async def test_purging_drops_results_and_blobs_but_no_input_of_a_job(rig):
    one = await rig.cache("one", b"1")
    await rig.cache("two", b"2")
    await rig.submit("queued")
    assert await rig.store.purge(TENANT, [one.key.sha256]) == 1
    assert [await rig.is_hit(name) for name in ("one", "two")] == [False, True]
    assert await rig.store.purge(TENANT, None) == 1
    assert rig.redis.keys(f"{PREFIX}blob:*") == [blob(b"queued").encode()]


def test_a_full_cache_evicts_results_and_never_jobs_or_their_inputs():
    async def body(redis):
        async with Rig(redis) as rig:
            await rig.cache("old", b"binary")
            source = noise(CHUNK_BYTES + 1, seed=-1)
            submission = await rig.submit(source)
            for seed in range(100):
                await rig.store.put(TENANT, noise(300_000, seed))
            assert not await rig.is_hit("old")
            claim = await rig.slot.take()
            assert list(claim.blobs.values()) == [source]
            await rig.slot.finish(claim, b"binary")
            assert (await rig.results(submission))[0].artifacts[0].data == b"binary"
            redis.client.config_set("maxmemory", "32mb")
            with pytest.raises(TooLargeError, match="maxmemory"):
                await rig.store.put(TENANT, noise(20 * CHUNK_BYTES))

    with RedisServer("--maxmemory", "12mb") as redis:
        asyncio.run(body(redis))


def test_jobs_leave_room_for_results_and_a_backlog_for_interactive_requests():
    async def body(redis):
        async with Rig(redis) as rig:
            with pytest.raises(FullError, match="memory"):
                for seed in range(100):
                    await rig.submit(noise(300_000, seed), interactive=False)
            urgent = await rig.submit("urgent")
            await rig.slot.finish(await rig.slot.take(), b"binary")
            assert (await rig.results(urgent))[0].artifacts[0].data == b"binary"
            await rig.slot.finish(await rig.slot.take())
            await rig.submit("fits again", interactive=False)

    with RedisServer("--maxmemory", "12mb") as redis:
        asyncio.run(body(redis))


@with_rig
async def test_accepted_work_goes_on_when_redis_has_no_memory_at_all(rig):
    submission = await rig.submit("source")
    rig.redis.config_set("maxmemory", 1)
    try:
        with pytest.raises(FullError):
            await rig.submit("another")
        claim = await rig.slot.take()
        assert await rig.slot.claims.heartbeat(claim)
        await rig.store.cancel(TENANT, submission)
    finally:
        rig.redis.config_set("maxmemory", "2gb")
    assert rig.leftovers() == set()


def test_with_a_separate_cache_jobs_outlive_its_loss(redis, tmp_path):
    async def body(cache):
        async with Rig(redis, cache, blob_store=tmp_path) as rig:
            await rig.cache("cached", b"binary")
            assert redis.client.keys(f"{PREFIX}result:*") + redis.client.keys(blob(b"binary")) == []
            assert await rig.is_hit("cached")
            submission = await rig.submit("queued")
            cache.client.flushall()
            assert await rig.store.get(TENANT, digest_of(b"queued")) == b"queued"
            assert await rig.slot.drain() == ["queued"]
            assert (await rig.results(submission))[0].artifacts[0].data == b"queued!"
            assert (await rig.store.status()).warnings == []

    with RedisServer("--maxmemory-policy", "allkeys-lru", "--appendonly", "no") as cache:
        asyncio.run(body(cache))


@pytest.mark.parametrize(
    ("setting", "warning"),
    [
        (("--maxmemory-policy", "allkeys-lru"), "will evict jobs"),
        (("--maxmemory-policy", "noeviction"), "fail when it is full"),
        (("--maxmemory", "0"), "without limit"),
        (("--appendonly", "no"), "no AOF"),
    ],
)
def test_an_unsafe_setting_is_reported(setting, warning, tmp_path):
    async def body(redis):
        async with Rig(redis, blob_store=tmp_path) as rig:
            return (await rig.store.status()).warnings

    with RedisServer(*setting) as redis:
        [reported] = asyncio.run(body(redis))
    assert warning in reported


def test_a_redis_with_a_replica_needs_no_aof(tmp_path):
    async def body(redis):
        async with Rig(redis, blob_store=tmp_path) as rig:
            return (await rig.store.status()).warnings

    settings = ("--port", port := free_port(), "--appendonly", "no", "--repl-diskless-sync-delay", 0)
    with RedisServer(*settings) as redis, RedisServer("--replicaof", "127.0.0.1", port):
        wait_until(lambda: redis.client.info()["connected_slaves"])
        assert asyncio.run(body(redis)) == []


@with_rig
async def test_a_hit_that_is_not_downloaded_counts_as_a_use_of_its_blobs(rig):
    await rig.cache("source", b"binary")
    rig.redis.restore(blob(b"binary"), 10**9, rig.redis.dump(blob(b"binary")), replace=True, idletime=5000)
    assert rig.redis.object("idletime", blob(b"binary")) >= 5000
    assert await rig.is_hit("source", inline_bytes=0)
    assert rig.redis.object("idletime", blob(b"binary")) < 100
