"""Fetches what a claimed step reads, stores what it has written, and says what becomes of its job."""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Mapping

from hintfarm_core.request import step_inputs
from hintfarm_core.steps import outcome_blobs, task_inputs
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_INTERNAL, CacheKey, TargetResult
from hintfarm_core.v1.report_pb2 import Compiler
from hintfarm_core.v1.step_pb2 import STEP_KIND_KERNEL, Needs, Outcome, Step, StepKind
from hintfarm_store.backend import Backend
from hintfarm_store.blobs import Blobs
from hintfarm_store.claims import Claim, Transition
from hintfarm_store.errors import FullError, MissingBlobError
from hintfarm_store.keys import key_table, kind_name, toolchain_of
from hintfarm_store.redis_blobs import Prepared
from hintfarm_store.results import Hit, count_lookup
from hintfarm_store.schema import CHUNK_BYTES
from hintfarm_store.script_arguments import INPUT_LOST, completion_of, dependency_of, failed, input_keys

# Yields the bytes of a blob that a step has written.
Reader = Callable[[Digest], AsyncIterable[bytes]]

_MAX_RESTARTS = 3
_EVICTED = f"its kernels left the cache {_MAX_RESTARTS + 1} times before use; the cache needs more room"


class Outcomes:
    """Each method may raise UnavailableError, and is safe to call again with the same arguments."""

    def __init__(
        self, backend: Backend, compiler: Compiler, revisions: Mapping[StepKind.ValueType, str]
    ) -> None:
        """`revisions` takes the place of the pipeline revision in the keys of some kinds of step."""
        self._backend = backend
        self._results = backend.results
        self._compiler = compiler
        self._revisions = revisions
        # Toolchains share kernels through the cache, but a job runs on one.
        self._scope = f"@{toolchain_of(compiler)}"

    async def finish_from_cache(self, claim: Claim) -> Transition | None:
        """Return the transition that ends a job whose result was cached while it was queued, if it was."""
        if not claim.is_first_step:
            return None
        [hit] = await self._look_up(claim, [claim.first])
        return hit and {
            "transition": "finish",
            "completion": completion_of(hit.result, hit.seconds, hit.packed),
        }

    async def inputs(self, claim: Claim) -> AsyncIterator[tuple[Digest, AsyncIterator[bytes]]]:
        """Yield each blob that the step reads. Raises MissingBlobError, also in the middle of a blob."""
        if claim.child_lost:
            raise MissingBlobError("the input of one of its steps was damaged")
        own = _distinct(step_inputs(claim.task.step))
        async for blob in self._backend.inputs.read_each(claim.tenant, own):
            yield blob
        async for blob in self.artifacts(claim, claim.task.needed, own):
            yield blob

    def artifacts(
        self, claim: Claim, results: Iterable[TargetResult], without: Iterable[Digest] = ()
    ) -> AsyncIterator[tuple[Digest, AsyncIterator[bytes]]]:
        digests = _distinct((each.digest for result in results for each in result.artifacts), without)
        return self._results.blobs.read_each(claim.tenant, digests)

    async def reserve(self, claim: Claim, kernel: Step) -> bool:
        """Take the sole right to compile a kernel, until the claim ends. False: another job has it."""
        argument = {
            "token": claim.token,
            "key": self._key(claim, kernel).sha256 + self._scope,
            "label": kernel.label,
        }
        limits = {"timeout": repr(claim.timeout_seconds), "not_before": claim.not_before or None}
        return bool(await self._backend.run("reserve", argument | limits))

    async def find_needed(self, claim: Claim, steps: Iterable[Step]) -> list[Hit | None]:
        hits = await self._look_up(claim, steps := list(steps))
        for step, hit in zip(steps, hits, strict=True):
            count_lookup(claim.counts, kind_name(step), hit)
        return hits

    def on_missing_blob(self, claim: Claim) -> Transition:
        """Return the transition for a job that cannot read one of its blobs."""
        if claim.is_first_step:
            return {"transition": "finish", "completion": INPUT_LOST}
        if claim.redone < _MAX_RESTARTS:
            # What is still cached is not compiled again.
            return {"transition": "redo"}
        return self.internal_failure(_EVICTED)

    def internal_failure(self, message: str) -> Transition:
        return {"transition": "finish", "completion": completion_of(failed(FAILURE_KIND_INTERNAL, message))}

    def release(self, too_large: bool) -> Transition:
        """Return the transition that leaves a job to another worker."""
        return {"transition": "release", "too_large": int(too_large)}

    async def store(self, claim: Claim, outcome: Outcome, seconds: float, read: Reader) -> Transition:
        """Store a step's outputs, and return its job's transition. Raises FullError and TooLargeError."""
        if outcome.HasField("needs"):
            new = _distinct(outcome_blobs(outcome), self._already_stored(claim))
            blobs = await _prepare(self._backend.inputs, claim, new, read)
            return await self._wait(claim, outcome.needs) | {"blobs": blobs, "seconds": seconds}
        result, seconds = outcome.result, claim.seconds + seconds
        # Before the job ends, so that there is no moment when an equal request finds neither.
        had_room = await self.cache(claim, claim.first, result, seconds, read)
        return {
            "transition": "finish",
            "completion": completion_of(result, seconds) | {"redis_is_full": not had_room},
        }

    async def cache(
        self, claim: Claim, step: Step, result: TargetResult, seconds: float, read: Reader
    ) -> bool:
        """Give a result the key of its step, and store it with its artifacts. False means a full Redis."""
        self._count_stages(claim, step, result)
        result.target = step.target
        result.key.CopyFrom(self._key(claim, step))
        # A link's result repeats its kernels' artifacts, which have just been read or written.
        needed = [each.digest for kernel in claim.task.needed for each in kernel.artifacts]
        new = _distinct((each.digest for each in result.artifacts), needed)
        try:
            blobs = await _prepare(self._results.blobs, claim, new, read)
            await self._results.put(claim.tenant, result, blobs, seconds, claim.stamp)
        except FullError:
            # The job's waiters still get the result, though it is not cached.
            if await (store := self._backend.blob_store).obstacle():
                raise
            for digest in new:
                await store.write(claim.tenant, digest, read(digest), "artifacts")
            return False
        return True

    def _count_stages(self, claim: Claim, step: Step, result: TargetResult) -> None:
        if step.kind == STEP_KIND_KERNEL:
            stages = [stage for kernel in result.report.kernels for stage in kernel.stages]
        else:
            # A result repeats the stages of the steps that it needed, which were counted when they ran.
            earlier = [stage for each in claim.task.needed for stage in each.report.stages]
            stages = [stage for stage in result.report.stages if stage not in earlier]
        for stage in stages:
            claim.counts[f"stage_seconds|{stage.name}"] += stage.seconds

    async def _wait(self, claim: Claim, needs: Needs) -> Transition:
        hits = await self.find_needed(claim, needs.steps)
        return {
            "transition": "wait",
            "needs": [
                dependency_of(claim.tenant, step, self._key(claim, step).sha256, hit, self._scope)
                for step, hit in zip(needs.steps, hits, strict=True)
            ],
            "kernels": sum(step.kind == STEP_KIND_KERNEL for step in needs.steps),
            "step": needs.then.SerializeToString(),
            "inputs": input_keys(claim.tenant, needs.then),
        }

    async def _look_up(self, claim: Claim, steps: list[Step]) -> list[Hit | None]:
        keys = [self._key(claim, step).sha256 for step in steps]
        return await self._results.look_up(claim.tenant, keys, not_before=claim.not_before)

    def _key(self, claim: Claim, step: Step) -> CacheKey:
        own = self._compiler
        revision = self._revisions.get(step.kind, own.pipeline_revision)
        return key_table(
            claim.tenant, Compiler(version=own.version, build=own.build, pipeline_revision=revision), step
        )

    def _already_stored(self, claim: Claim) -> list[Digest]:
        """List the blobs that need not be sent to the jobs' Redis again."""
        held = [*step_inputs(claim.first), *step_inputs(claim.task.step)]
        if self._backend.cache is not self._backend.jobs:
            return held
        # These were just read, so LRU evicts them last. Sending weights a second time could evict them.
        return held + [digest for digest in task_inputs(claim.task) if digest.size > CHUNK_BYTES]


def _distinct(digests: Iterable[Digest], without: Iterable[Digest] = ()) -> list[Digest]:
    excluded = {digest.sha256 for digest in without}
    return list({digest.sha256: digest for digest in digests if digest.sha256 not in excluded}.values())


async def _prepare(blobs: Blobs, claim: Claim, digests: list[Digest], read: Reader) -> list[Prepared]:
    return [blob for digest in digests for blob in await blobs.prepare(claim.tenant, digest, read(digest))]
