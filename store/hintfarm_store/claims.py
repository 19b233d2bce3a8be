"""A worker's side of the queue: it registers, claims jobs, renews their leases and commits transitions."""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgpack

from hintfarm_core.v1.status_pb2 import WorkerStatus
from hintfarm_core.v1.step_pb2 import Step, Task
from hintfarm_store.backend import Backend
from hintfarm_store.compression import decompress_result
from hintfarm_store.keys import toolchain_of
from hintfarm_store.metrics import observe
from hintfarm_store.schema import PREFIX

# A claimed job's next state (finish, wait, redo or release) with its data, for `Claims.commit`.
Transition = dict[str, Any]


@dataclass
class Claim:
    """The right to run a job's next step, for as long as its lease is renewed."""

    token: str
    job: str
    # The job that first needed this one, if any. It links a kernel's log line to its request's.
    parent: str
    tenant: str
    # What the caller calls the source.
    source: str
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
    # The number of times that its own files have filled a worker's disk.
    too_large: int
    counts: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))


def new_token() -> str:
    return secrets.token_hex(12)


class Claims:
    """Each method may raise UnavailableError, and is safe to call again with the same arguments."""

    def __init__(self, backend: Backend, worker: WorkerStatus) -> None:
        self._backend = backend
        self._worker = worker
        self._toolchain = toolchain_of(worker.compiler)

    async def register(self) -> None:
        """Add the worker and its toolchain to the registry, for the length of one lease."""
        worker, compiler = self._worker, self._worker.compiler
        fields = {
            "name": worker.name,
            "slots": worker.slots,
            "problem": worker.problem,
            "version": compiler.version,
        }
        messages = {"compiler": compiler.SerializeToString(), "status": worker.SerializeToString()}
        await self._backend.run("register", fields | messages | {"toolchain": self._toolchain})

    async def unregister(self) -> None:
        await self._backend.run("unregister", {"name": self._worker.name})

    async def claim(self, tokens: Sequence[str]) -> list[Claim]:
        """Claim the next jobs, at most one for each token."""
        argument = {"tokens": tokens, "worker": self._worker.name, "toolchain": self._toolchain}
        return [_claim(*row) for row in await self._backend.run("claim", argument)]

    async def wait_for_jobs(self) -> None:
        """Wait until there may be a job to claim, and no longer than a second in case a token was lost."""
        await self._backend.jobs.command("BLPOP", f"{PREFIX}wake:{self._toolchain}", 1)

    async def heartbeat(self, claim: Claim) -> bool:
        """Renew a lease. False means that the job was cancelled or has gone to another worker."""
        return bool(
            await self._backend.run("heartbeat", {"token": claim.token, "toolchain": self._toolchain})
        )

    async def commit(self, claim: Claim, transition: Transition) -> bool:
        """Apply a transition, and return whether the lease still held."""
        return bool(
            await self._backend.run(
                "commit", transition | {"token": claim.token, "counts": msgpack.packb(claim.counts)}
            )
        )


def _claim(token: bytes, job: bytes, parent: bytes, tenant: bytes, source: bytes, *rest: Any) -> Claim:
    (
        first,
        step,
        timeout,
        not_before,
        seconds,
        attempt,
        redone,
        too_large,
        stamp,
        priority,
        queued_at,
        needed,
    ) = rest
    claim = Claim(
        token=token.decode(),
        job=job.decode(),
        parent=parent.decode(),
        tenant=tenant.decode(),
        source=source.decode(),
        first=Step.FromString(first),
        task=Task(
            step=Step.FromString(step or first), needed=[decompress_result(each) for each in needed if each]
        ),
        is_first_step=step is None,
        child_lost=not all(needed),
        timeout_seconds=float(timeout),
        not_before=int(not_before),
        stamp=stamp,
        seconds=float(seconds),
        attempt=int(attempt),
        redone=int(redone),
        too_large=int(too_large),
    )
    observe(claim.counts, f"queue_wait_seconds|{priority.decode()}", max(stamp - int(queued_at), 0) / 1000)
    return claim
