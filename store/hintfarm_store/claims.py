"""A worker's side of the store: it registers, claims jobs, renews their leases and commits outcomes."""

import secrets
from collections import defaultdict
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from hintfarm_core.request import step_inputs
from hintfarm_core.steps import outcome_blobs, task_inputs
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_INTERNAL, TargetResult
from hintfarm_core.v1.status_pb2 import WorkerStatus
from hintfarm_core.v1.step_pb2 import STEP_KIND_KERNEL, Needs, Outcome, Step, Task
from hintfarm_store.backend import Backend
from hintfarm_store.blobs import Blobs, Prepared
from hintfarm_store.compression import decompress_result
from hintfarm_store.errors import MissingBlobError
from hintfarm_store.keys import key_of, key_table, kind_name, toolchain_of
from hintfarm_store.results import count_lookup
from hintfarm_store.schema import CHUNK_BYTES
from hintfarm_store.script_arguments import INPUT_LOST, completion_of, dependency_of, failed, input_keys

# A claimed job's next state (finish, wait or redo) with its data, for `Claims.commit`.
Transition = dict[str, Any]
# Yields the bytes of a blob that a step has written.
Reader = Callable[[Digest], AsyncIterable[bytes]]

_MAX_RESTARTS = 3
_EVICTED = f"its kernels left the cache {_MAX_RESTARTS + 1} times before use; Redis needs more memory"


@dataclass
class Claim:
    """The right to run one step of a job, for as long as its lease is renewed."""

    job: str
    # The job that first needed this one, if any. It links a kernel's log line to its request's.
    parent: str
    token: str
    tenant: str
    first: Step
    task: Task
    is_first_step: bool
    # A child ended without a result, having lost its input.
    child_lost: bool
    timeout_seconds: float
    # On Redis's clock. A job that skips the cache takes only results made since its request, so its
    # targets still share their front end.
    not_before: int
    stamp: int
    # What the job's earlier steps and its children have cost.
    seconds: float
    attempt: int
    redone: int
    counts: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))


def new_token() -> str:
    return secrets.token_hex(12)


class Claims:
    """Each method may raise UnavailableError, and is safe to call again with the same arguments."""

    def __init__(self, backend: Backend, worker: WorkerStatus) -> None:
        self._backend = backend
        self._results = backend.results
        self._worker = worker
        self._compiler = worker.compiler
        self._toolchain = toolchain_of(worker.compiler)

    async def register(self) -> None:
        """Add the worker and its toolchain to the registry, for the length of one lease."""
        worker = {"name": self._worker.name, "slots": self._worker.slots, "toolchain": self._toolchain}
        compiler = {"compiler": self._compiler.SerializeToString(), "version": self._compiler.version}
        await self._backend.run("register", worker | compiler | {"status": self._worker.SerializeToString()})

    async def unregister(self) -> None:
        await self._backend.run("unregister", {"name": self._worker.name})

    async def claim(self, token: str) -> Claim | None:
        return _claim(token, await self._backend.run("claim", self._slot(token)))

    async def heartbeat(self, claim: Claim) -> bool:
        """Renew a lease. False means that the job was cancelled or has gone to another worker."""
        return bool(await self._backend.run("heartbeat", self._slot(claim.token)))

    async def commit(
        self, claim: Claim, transition: Transition, next_token: str | None
    ) -> tuple[bool, Claim | None]:
        """Apply a transition. Return whether the lease still held and, given a token, the next claim."""
        argument = transition | {"token": claim.token, "toolchain": self._toolchain, "counts": claim.counts}
        if next_token:
            argument["next"] = self._slot(next_token)
        held, next_row = await self._backend.run("commit", argument)
        return bool(held), _claim(next_token or "", next_row)

    async def finish_from_cache(self, claim: Claim) -> Transition | None:
        """Return the transition that ends a job whose result was cached while it was queued, if it was."""
        if not claim.is_first_step:
            return None
        key = key_of(claim.tenant, self._compiler, claim.first)
        [hit] = await self._results.look_up(claim.tenant, [key], not_before=claim.not_before)
        return hit and {
            "transition": "finish",
            "completion": completion_of(hit.result, hit.seconds, hit.packed),
        }

    async def inputs(self, claim: Claim) -> AsyncIterator[tuple[Digest, AsyncIterator[bytes]]]:
        """Yield each blob that the step reads. Raises MissingBlobError, also in the middle of a blob."""
        if claim.child_lost:
            raise MissingBlobError("the input of one of its steps was damaged")
        own = _distinct(step_inputs(claim.task.step))
        needed = _distinct((each.digest for result in claim.task.needed for each in result.artifacts), own)
        for blobs, digests in ((self._backend.inputs, own), (self._results.blobs, needed)):
            async for blob in blobs.read_each(claim.tenant, digests):
                yield blob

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

    async def store_outcome(self, claim: Claim, outcome: Outcome, seconds: float, read: Reader) -> Transition:
        """Store a step's outputs, and return its transition. Raises FullError and TooLargeError."""
        if outcome.HasField("needs"):
            new = _distinct(outcome_blobs(outcome), self._already_stored(claim))
            blobs = await _prepare(self._backend.inputs, claim, new, read)
            transition = await self._wait(claim, outcome.needs) | {"blobs": blobs}
        else:
            blobs = await _prepare(self._results.blobs, claim, _distinct(outcome_blobs(outcome)), read)
            transition = await self._finish(claim, outcome.result, blobs, claim.seconds + seconds)
        return transition | {"ran": {"kind": kind_name(claim.task.step), "seconds": seconds}}

    async def _finish(
        self, claim: Claim, result: TargetResult, blobs: list[Prepared], seconds: float
    ) -> Transition:
        result.target = claim.first.target
        result.key.CopyFrom(key_table(claim.tenant, self._compiler, claim.first))
        # Before the job ends, so that there is no moment when an equal request finds neither.
        await self._results.put(claim.tenant, result, blobs, seconds, claim.stamp)
        report = result.report
        if claim.first.kind == STEP_KIND_KERNEL:
            stages = [stage for kernel in report.kernels for stage in kernel.stages]
        else:
            # A result repeats the stages of the steps that it needed, which were counted when they ran.
            earlier = [stage for needed in claim.task.needed for stage in needed.report.stages]
            stages = [stage for stage in report.stages if stage not in earlier]
        for stage in stages:
            claim.counts[f"stage_seconds|{stage.name}"] += stage.seconds
        return {"transition": "finish", "completion": completion_of(result, seconds)}

    async def _wait(self, claim: Claim, needs: Needs) -> Transition:
        keys = [key_of(claim.tenant, self._compiler, step) for step in needs.steps]
        hits = await self._results.look_up(claim.tenant, keys, not_before=claim.not_before)
        for step, hit in zip(needs.steps, hits, strict=True):
            count_lookup(claim.counts, kind_name(step), hit)
        return {
            "transition": "wait",
            "needs": [
                dependency_of(claim.tenant, *each) for each in zip(needs.steps, keys, hits, strict=True)
            ],
            "kernels": sum(step.kind == STEP_KIND_KERNEL for step in needs.steps),
            "step": needs.then.SerializeToString(),
            "inputs": input_keys(claim.tenant, needs.then),
        }

    def _already_stored(self, claim: Claim) -> list[Digest]:
        """List the blobs that need not be sent to the jobs' Redis again."""
        held = [*step_inputs(claim.first), *step_inputs(claim.task.step)]
        if self._backend.cache is not self._backend.jobs:
            return held
        # These were just read, so LRU evicts them last. Sending weights a second time could evict them.
        return held + [digest for digest in task_inputs(claim.task) if digest.size > CHUNK_BYTES]

    def _slot(self, token: str) -> dict[str, str]:
        return {"token": token, "worker": self._worker.name, "toolchain": self._toolchain}


def _claim(token: str, row: list[Any] | None) -> Claim | None:
    if not row:
        return None
    job, parent, tenant, first, step, timeout, not_before, seconds, attempt, redone, stamp, needed = row
    results = [decompress_result(each) for each in needed if each]
    return Claim(
        job=job.decode(),
        parent=parent.decode(),
        token=token,
        tenant=tenant.decode(),
        first=Step.FromString(first),
        task=Task(step=Step.FromString(step or first), needed=results),
        is_first_step=step is None,
        child_lost=not all(needed),
        timeout_seconds=float(timeout),
        not_before=int(not_before),
        stamp=stamp,
        seconds=float(seconds),
        attempt=int(attempt),
        redone=int(redone),
    )


def _distinct(digests: Iterable[Digest], without: Iterable[Digest] = ()) -> list[Digest]:
    excluded = {digest.sha256 for digest in without}
    return list({digest.sha256: digest for digest in digests if digest.sha256 not in excluded}.values())


async def _prepare(blobs: Blobs, claim: Claim, digests: list[Digest], read: Reader) -> list[Prepared]:
    return [await blobs.prepare(claim.tenant, digest, read(digest)) for digest in digests]
