"""Large blobs, in a folder and in S3."""

import asyncio
import functools
import inspect
import uuid

import pytest

from hintfarm_core.content import digest_of
from hintfarm_store.blob_store import BlobStore, Location, object_name
from hintfarm_store.blobs import as_stream
from hintfarm_store.collector import Retention
from hintfarm_store.errors import (
    BlobStoreError,
    DamagedBlobError,
    MissingBlobError,
    PinError,
    WrongDigestError,
)
from hintfarm_store.objects import check_location
from hintfarm_store.schema import CHUNK_BYTES, PREFIX
from tests.store.rig import TENANT, Rig, blob
from tests.store.test_cache import in_pieces, noise
from tests.support.seaweed import Seaweed

LARGE = CHUNK_BYTES + 1


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    with Seaweed(tmp_path_factory.mktemp("s3") / "data") as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.variables.items():
            patch.setenv(name, value)
        yield server


@pytest.fixture(params=["folder", "s3"])
def place(request, tmp_path):
    if request.param == "s3":
        request.getfixturevalue("seaweed")
    return tmp_path if request.param == "folder" else f"s3://farm/{uuid.uuid4()}"


def with_store(test):
    @functools.wraps(test)
    def run(redis, place):
        async def body():
            retention = Retention(max_bytes=3 * LARGE, in_use_seconds=0)
            async with Rig(redis, blob_store=place, retention=retention) as rig, asyncio.timeout(60):
                rig.objects = rig.backend.blob_store.objects
                await test(rig)

        asyncio.run(body())

    run.__signature__ = inspect.signature(run, follow_wrapped=False)
    return run


async def stored(rig):
    return {each.name for each in await rig.objects.list("blobs")}


def name_of(data, tenant=TENANT):
    return object_name(tenant, digest_of(data))


@with_store
async def test_only_large_blobs_leave_redis_and_all_come_back(rig):
    source, medium, large = noise(LARGE), noise(2 * LARGE, 1), noise(12 * 2**20, 2)
    await rig.store.upload(TENANT, digest_of(source), in_pieces(source, 700_001))
    await rig.cache(source, b"small", medium, large, upload=True)
    assert await stored(rig) == {name_of(each) for each in (source, medium, large)}
    assert rig.redis.keys(f"{PREFIX}blob:*") == [blob(b"small").encode()]
    [hit] = await rig.call(source, upload=True)
    assert [each.data for each in hit.artifacts] == [b"small", medium, b""]
    assert await rig.store.get(TENANT, digest_of(large)) == large
    with pytest.raises(MissingBlobError):
        await rig.store.get("other", digest_of(large))
    with pytest.raises(MissingBlobError):
        await rig.submit(source, tenant="other", upload=True)


@with_store
async def test_bytes_that_do_not_match_their_digest_leave_nothing(rig):
    data = noise(6 * 2**20)
    for spoiled in (data[:-1], data + b"x", data[::-1]):
        with pytest.raises(WrongDigestError):
            await rig.store.upload(TENANT, digest_of(data), in_pieces(spoiled, 2**20))
    assert await stored(rig) == set()


@with_store
async def test_a_result_whose_blob_is_gone_or_damaged_is_a_miss(rig):
    data = noise(LARGE)
    await rig.cache("source", data)
    await rig.objects.delete(name_of(data))
    assert not await rig.is_hit("source", inline_bytes=0)
    await rig.cache("source", data)
    await rig.objects.put(name_of(data), data[::-1])
    with pytest.raises(DamagedBlobError):
        await rig.store.get(TENANT, digest_of(data))
    assert not await rig.is_hit("source", inline_bytes=0)


@with_store
async def test_a_collection_takes_the_least_recently_used_and_never_a_jobs_input(rig):
    for seed in range(3):
        await rig.cache(f"source {seed}", noise(LARGE, seed))
    await rig.submit(source := noise(LARGE, 9))
    for seed, score in ((0, 2), (1, 1)):
        rig.redis.zadd(
            f"{PREFIX}uses:artifacts", {blob(noise(LARGE, seed)): rig.redis.time()[0] * 1000 - 9000 * score}
        )
    assert await rig.is_hit("source 0", inline_bytes=0)
    await rig.store.collector.collect()
    assert await stored(rig) == {name_of(each) for each in (noise(LARGE, 0), noise(LARGE, 2), source)}
    assert (await rig.store.status()).cache.blob_store_bytes == 3 * LARGE


@with_store
async def test_an_input_is_collected_after_an_hour_and_an_artifact_after_its_days(rig):
    artifact, source = noise(LARGE), noise(LARGE, 1)
    await rig.cache(source, artifact)
    for hours, left in ((0.9, [artifact, source]), (1.1, [artifact]), (91 * 24, [])):
        for uses in rig.redis.keys(f"{PREFIX}uses:*"):
            used = (rig.redis.time()[0] - hours * 3600) * 1000
            rig.redis.zadd(uses, dict.fromkeys(rig.redis.zrange(uses, 0, -1), used))
        await rig.store.collector.collect()
        assert await stored(rig) == set(map(name_of, left))


@with_store
async def test_pinned_blobs_outlive_collections_purges_and_redis(rig):
    async def pin(name, *blobs):
        read = functools.partial(rig.store.download, TENANT)
        return await rig.store.pins.add(TENANT, name, list(map(digest_of, blobs)), {}, read)

    large = noise(LARGE)
    await rig.cache("source", b"small", large, noise(LARGE, 1))
    assert await pin("v1", large, b"never seen") == [digest_of(b"never seen")]
    assert await rig.store.pins.summaries(TENANT) == []
    assert await pin("v1", b"small", large) == []
    with pytest.raises(PinError, match="pins would hold"):
        await pin("v2", noise(2 * LARGE))
    await rig.store.purge(TENANT, None)
    await rig.store.collector.collect(was_full=True)
    rig.redis.flushall()
    assert await stored(rig) == {name_of(b"small"), name_of(large)}
    assert await rig.store.get(TENANT, digest_of(b"small")) == b"small"
    assert [(each.name, each.blobs) for each in await rig.store.pins.summaries(TENANT)] == [("v1", 2)]
    assert await rig.store.pins.summaries("other") == []
    await rig.store.pins.remove(TENANT, "v1")
    await rig.store.purge(TENANT, None)
    assert await stored(rig) == set()


@with_store
async def test_an_accepted_job_ends_well_on_a_redis_with_no_memory(rig):
    submission = await rig.submit("source")
    rig.redis.config_set("maxmemory", 1)
    try:
        await rig.slot.finish(await rig.slot.take(), b"binary")
        assert (await rig.results(submission))[0].artifacts[0].data == b"binary"
    finally:
        rig.redis.config_set("maxmemory", "2gb")


@pytest.mark.parametrize("cause", ["different blob stores", "a release that has no blob store"])
def test_large_blobs_go_to_redis_while_some_process_could_not_read_them(redis, tmp_path, cause):
    async def body():
        async with Rig(redis, blob_store=tmp_path / "own") as rig:
            earlier = await rig.store.put(TENANT, noise(LARGE, 1))
            if "different" in cause:
                await BlobStore(Location(str(tmp_path / "other"), False), rig.backend.run).announce("worker")
            else:
                redis.client.hdel(*redis.client.keys(f"{PREFIX}toolchain:*"), "blob_store")
            await rig.store.upload(TENANT, digest_of(noise(LARGE)), as_stream(noise(LARGE)))
            assert redis.client.keys(f"{PREFIX}blob:*") == [blob(noise(LARGE)).encode()]
            assert await rig.store.get(TENANT, earlier) == noise(LARGE, 1)
            assert cause in (await rig.store.status()).warnings[0]

    asyncio.run(body())


def test_wrong_keys_are_named(redis, seaweed, monkeypatch):
    async def body():
        async with Rig(redis, blob_store="s3://farm/denied") as rig:
            with pytest.raises(BlobStoreError, match="denies access"):
                await rig.store.put(TENANT, noise(LARGE))
            assert (await rig.cache("small", b"binary")).artifacts[0].data == b"binary"
            assert (await rig.store.status()).warnings == ["the blob store denies access"]

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    asyncio.run(body())


@pytest.mark.parametrize(
    "location", ["gs://bucket", "s3://", "s3://key:secret@bucket", "https://host/bucket"]
)
def test_a_place_that_is_no_folder_and_no_bucket_is_refused(location):
    with pytest.raises(ValueError, match="folder or s3") as refusal:
        check_location(location)
    assert "secret" not in str(refusal.value)
