"""The store on a real Redis, with the test in the worker's place so that it decides what happens when."""

import asyncio
import functools
import inspect
import tempfile
from contextlib import AsyncExitStack

from hintfarm.v1.blob_pb2 import Artifact
from hintfarm.v1.compile_pb2 import CompileOptions, Failure, TargetResult
from hintfarm.v1.report_pb2 import Compiler
from hintfarm.v1.status_pb2 import WorkerStatus
from hintfarm.v1.step_pb2 import STEP_KIND_COMPILE, STEP_KIND_KERNEL, STEP_KIND_LINK, Needs, Outcome, Step
from hintfarm_core.content import digest_of
from hintfarm_store.backend import Backend
from hintfarm_store.blob_store import Location
from hintfarm_store.blobs import as_stream
from hintfarm_store.claims import Claims, new_token
from hintfarm_store.collector import Retention
from hintfarm_store.errors import MissingBlobError
from hintfarm_store.keys import kind_name
from hintfarm_store.metrics import observe
from hintfarm_store.outcomes import Outcomes
from hintfarm_store.request import CheckedRequest
from hintfarm_store.schema import PREFIX, Timing, blob_key
from hintfarm_store.store import Store

# Nothing runs out by itself, and no poll covers for a lost wake-up. Tests age things with `expire`.
FROZEN = Timing(tick=1000, lease=4000, grace=4000, replaced=4000, absent=8000)
RETENTION = Retention(in_use_seconds=0)
TENANT = "tenant"


def with_rig(test):
    """Run a coroutine as a test, with a Rig in place of the `redis` fixture. It has one worker."""

    @functools.wraps(test)
    def run(redis, **parameters):
        async def body():
            async with Rig(redis) as rig, asyncio.timeout(60):
                await test(rig, **parameters)

        asyncio.run(body())

    first, *rest = inspect.signature(test).parameters.values()
    run.__signature__ = inspect.Signature([first.replace(name="redis"), *rest])
    return run


def request_for(name, *, tenant=TENANT, targets=("gfx942",), version="", upload=False, **fields):
    """A request whose source is its name."""
    source = name if isinstance(name, bytes) else name.encode()
    digest, options = digest_of(source), CompileOptions(compiler_version=version)
    steps = [
        Step(kind=STEP_KIND_COMPILE, target=target, options=options, inputs={"source": digest}, label=target)
        for target in targets
    ]
    contents = {} if upload else {digest.sha256: source}
    return CheckedRequest(
        tenant, steps, **{"timeout_seconds": 60, "inline_bytes": 2**22, "contents": contents} | fields
    )


def blob(data, tenant=TENANT):
    return blob_key(tenant, digest_of(data))


async def until(condition):
    while not (value := await condition()):
        await asyncio.sleep(0.005)
    return value


class ManualSlot:
    """A worker's slot, driven step by step by the test."""

    def __init__(self, backend, name, compiler):
        self.claims = Claims(backend, WorkerStatus(name=name, slots=2, compiler=compiler))
        self.outcomes = Outcomes(backend, compiler, {STEP_KIND_KERNEL: "kernels"})

    async def claim(self):
        """The next job, with its blobs in `.blobs` and its source in `.name`."""
        [claim] = await self.claims.claim([new_token()]) or [None]
        if claim:
            claim.blobs, claim.lost = {}, False
            try:
                async for digest, chunks in self.outcomes.inputs(claim):
                    claim.blobs[digest.sha256] = b"".join([chunk async for chunk in chunks])
            except MissingBlobError:
                claim.lost = True
            claim.name = claim.blobs.get(claim.first.inputs["source"].sha256, b"").decode(errors="replace")
        return claim

    async def take(self):
        return await until(self.claim)

    async def finish(self, claim, *outputs, seconds=1):
        artifacts = [Artifact(name=str(index), digest=digest_of(data)) for index, data in enumerate(outputs)]
        return await self._answer(claim, Outcome(result=TargetResult(artifacts=artifacts)), outputs, seconds)

    async def fail(self, claim, kind):
        return await self._answer(
            claim, Outcome(result=TargetResult(failure=Failure(kind=kind, message="no")))
        )

    async def split(self, claim, *names):
        """Need a kernel for each name, and then link."""
        steps = [
            Step(kind=STEP_KIND_KERNEL, label=name, inputs={"source": digest_of(name.encode())})
            for name in names
        ]
        needs = Needs(steps=steps, then=Step(kind=STEP_KIND_LINK, inputs=claim.first.inputs))
        return await self._answer(claim, Outcome(needs=needs), [name.encode() for name in names])

    async def commit(self, claim, transition):
        return await self.claims.commit(claim, transition)

    async def drain(self):
        """Finish every job with its name as its artifact, and give the names in the order served."""
        names = []
        while claim := await self.claim():
            names.append(claim.name)
            await self.finish(claim, f"{claim.name}!".encode())
        return names

    async def _answer(self, claim, outcome, outputs=(), seconds=1):
        blobs = {digest_of(data).sha256: data for data in outputs}
        observe(claim.counts, f"step_seconds|{kind_name(claim.task.step)}", seconds)
        transition = await self.outcomes.store(
            claim, outcome, seconds, lambda digest: as_stream(blobs[digest.sha256])
        )
        return await self.commit(claim, transition)


class Rig:
    def __init__(self, redis, cache=None, timing=FROZEN, blob_store=None, retention=RETENTION):
        """Without a `blob_store`, no process is known to share one, so Redis takes every blob."""
        self.server = redis
        self.redis = redis.client
        self._stack = AsyncExitStack()
        location = Location(
            str(blob_store or self._stack.enter_context(tempfile.TemporaryDirectory())), bool(blob_store)
        )
        self._settings = (redis.url, cache and cache.url, location)
        self._timing, self._retention = timing, retention

    async def __aenter__(self):
        self.backend = Backend(*self._settings, self._timing)
        self._stack.push_async_callback(self.backend.close)
        self.slot = await self.add_worker("first")
        self.store = await self.add_gateway()
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    async def add_gateway(self):
        return await self._stack.enter_async_context(Store(*self._settings, self._retention, self._timing))

    async def add_worker(self, name, version="3.14.0", revision="a"):
        slot = ManualSlot(
            self.backend, name, Compiler(version=version, build="b", pipeline_revision=revision)
        )
        await slot.claims.register()
        return slot

    async def submit(self, name, needs_watcher=False, **fields):
        return await self.store.submit(request_for(name, **fields), needs_watcher)

    def call(self, name, **fields):
        return asyncio.create_task(self.store.compile(request_for(name, **fields)))

    async def results(self, submission, tenant=TENANT):
        return [event async for event in self.store.watch(tenant, submission)][-1].response.results

    async def cache(self, name, *outputs, **fields):
        """Compile something to `outputs`."""
        call = self.call(name, **fields)
        await self.slot.finish(await self.slot.take(), *outputs)
        return (await call)[0]

    async def is_hit(self, name, **fields):
        request = request_for(name, **fields)
        keys = request.keys(await self.store.compiler(""))
        return all(await self.backend.results.look_up(request.tenant, keys, request.inline_bytes))

    def expire(self, pattern):
        """Make each lease or grace in some sorted sets run out."""
        for key in self.redis.keys(PREFIX + pattern):
            self.redis.zadd(key, dict.fromkeys(self.redis.zrange(key, 0, -1), 0))

    async def reap(self, gap=FROZEN.tick, calm=False):
        """Run the reaper as if its last pass was `gap` seconds ago."""
        self.redis.hset(f"{PREFIX}reaper", "passed_at", int((self.redis.time()[0] - gap) * 1000))
        if not calm:
            self.redis.hdel(f"{PREFIX}reaper", "calm_until")
        await self.backend.run_reaper()

    async def retire_absent_toolchains(self, absent_seconds=FROZEN.absent + 1):
        """Run the reaper as if each toolchain without a worker had had none for some time."""
        await self.reap()
        for key in self.redis.keys(f"{PREFIX}toolchain:*"):
            if self.redis.hexists(key, "absent"):
                self.redis.hset(key, "absent", int((self.redis.time()[0] - absent_seconds) * 1000))
        await self.reap()

    def leftovers(self):
        """The keys that would stay for ever, besides those of a farm with no job."""
        lasting = {key.decode().split(":")[2] for key in self.redis.keys("*") if self.redis.ttl(key) == -1}
        if self.redis.hgetall(f"{PREFIX}held_bytes") == {b"all": b"0"}:
            lasting.remove("held_bytes")
        farm = {
            "blob_stores",
            "uncounted",
            "wake",
            "counters",
            "reaper",
            "sequence",
            "toolchain",
            "toolchains",
            "worker",
            "workers",
        }
        return lasting - farm
