"""Creates, reads and cancels submissions: the records through which any gateway can follow a request."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

import structlog

from hintfarm_core.request import step_inputs
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_CANCELLED, KernelResult, TargetResult
from hintfarm_core.v1.report_pb2 import Compiler
from hintfarm_store.backend import Backend
from hintfarm_store.blobs import as_stream
from hintfarm_store.compression import decompress_result
from hintfarm_store.errors import FullError, MissingBlobError, UnknownSubmissionError
from hintfarm_store.history import History
from hintfarm_store.keys import key_table, toolchain_of
from hintfarm_store.request import CheckedRequest
from hintfarm_store.results import Hit
from hintfarm_store.schema import CHUNK_BYTES, blob_key
from hintfarm_store.script_arguments import completion_of, dependency_of, failed

log = structlog.get_logger()

UNKNOWN = "no submitted compile has this id, or it has expired; submit it again"
_FULL = {
    "tenant": "this tenant already has its {quota.tenant} jobs in flight",
    "farm": "the farm's queue is full, at {quota.farm} jobs",
    "memory": "the farm's queue is full: its jobs and their inputs take their whole share of Redis's memory",
}
_CANCELLED = completion_of(failed(FAILURE_KIND_CANCELLED, "the compile was cancelled"))


class Mode(Enum):
    """Says how a submission is followed. Each value lists fields that are stored in its record."""

    # A Compile call's record is deleted once it is read. The others stay for `kept_ms` after the end.
    CALL = ()
    WATCHED = ("streamed", 1, "kept_ms", 60_000)
    DETACHED = ("streamed", 1, "kept_ms", 3_600_000)


@dataclass
class TargetState:
    """A snapshot of one target of a submission."""

    target: str
    ended: bool
    # None after the end means that an input was lost, and the request has to be made again.
    result: TargetResult | None = None
    # Where its job is, until it has ended.
    toolchain: str = ""
    begun: bool = False
    kernels_total: int = 0
    kernels_done: int = 0
    new_kernels: list[KernelResult] = field(default_factory=list)


class Asked(NamedTuple):
    request: CheckedRequest
    compiler: Compiler
    # Says who asks. A hit never needs that.
    caller: Callable[[], str]


def new_id() -> str:
    return secrets.token_hex(16)


async def submit(
    backend: Backend, history: History, key: str, asked: Asked, hits: Sequence[Hit | None], mode: Mode
) -> bool:
    """Join or queue a job for each target that missed. False means that the toolchain has been retired."""
    request, compiler, caller = asked
    fields = [
        "inline_bytes",
        request.inline_bytes,
        "pin",
        request.steps[0].options.compiler_version,
        *mode.value,
    ]
    needs = []
    for number, (step, hit) in enumerate(zip(request.steps, hits, strict=True), 1):
        previous = await history.previous(request, step) if request.explain and not hit else None
        own = key_table(request.tenant, compiler, step)
        needs.append(dependency_of(request.tenant, step, own.sha256, hit))
        placeholder = TargetResult(target=step.target, key=own, previous_key=previous)
        fields += [f"target:{number}", placeholder.SerializeToString()]
    missed = [step for step, hit in zip(request.steps, hits, strict=True) if not hit]
    inputs = {blob_key(request.tenant, digest): digest for step in missed for digest in step_inputs(step)}
    blobs = []
    for digest in inputs.values():
        if content := request.contents.get(digest.sha256):
            blobs += await backend.inputs.prepare(request.tenant, digest, as_stream(content))
    stored: dict[str, bool] = {}
    argument = {
        "key": key,
        "needs": needs,
        "blobs": blobs,
        "stored": stored,
        "tenant": request.tenant,
        "caller": caller() if missed else "",
        "source": request.name,
        "toolchain": toolchain_of(compiler),
        "class": "interactive" if request.interactive else "batch",
        "timeout": repr(float(request.timeout_seconds)),
        "skip_cache": request.skip_cache,
        "quota": {"farm": request.quota.farm, "tenant": request.quota.tenant},
        "max_memory": backend.max_memory,
        "needs_caller": mode is not Mode.DETACHED,
        "fields": fields,
    }
    while True:
        status, *details = [word.decode() for word in await backend.run("submit", argument)]
        if status != "missing" or not await _is_in_blob_store(backend, request.tenant, inputs[details[0]]):
            break
        stored[details[0]] = True
    if status == "full":
        raise FullError(_FULL[details[0]].format(quota=request.quota))
    if status == "missing":
        raise MissingBlobError(f"the content {details[0].split(':')[-2]} is not in the store; upload it")
    for step, job in zip(missed, details, strict=False):
        log.info("job accepted", job=job, target=step.target, tenant=request.tenant, source=request.name)
    if status == "accepted":
        history.note(request, compiler)
    return bool(status == "accepted")


async def _is_in_blob_store(backend: Backend, tenant: str, digest: Digest) -> bool:
    """Say whether the workers will find an input there."""
    store = backend.blob_store
    if digest.size <= CHUNK_BYTES or await store.obstacle():
        return False
    await store.note_use(tenant, [digest], "inputs")
    return await store.has(tenant, digest)


async def read(backend: Backend, key: str, seen: Sequence[int] = ()) -> tuple[list[TargetState], int]:
    """Return each target's state, with the kernels after the first `seen`, and the inline budget."""
    if not (answer := await backend.run("read", {"key": key, "seen": seen})):
        raise UnknownSubmissionError(UNKNOWN)
    inline_bytes, rows = answer
    return [_target_state(*row) for row in rows], inline_bytes


async def cancel(backend: Backend, key: str) -> None:
    if not await backend.run("cancel", {"key": key, "completion": _CANCELLED}):
        raise UnknownSubmissionError(UNKNOWN)


def _target_state(placeholder: bytes, packed: bytes | None, *progress: Any) -> TargetState:
    known = TargetResult.FromString(placeholder)
    snapshot = TargetState(known.target, ended=packed is not None)
    if packed:
        # A failure that the reaper wrote has no target and no key. A restarted job's result has a new key.
        snapshot.result = decompress_result(packed)
        snapshot.result.target = known.target
        if not snapshot.result.HasField("key"):
            snapshot.result.key.CopyFrom(known.key)
        if known.HasField("previous_key"):
            snapshot.result.previous_key.CopyFrom(known.previous_key)
    if progress:
        toolchain, begun, snapshot.kernels_total, snapshot.kernels_done, kernels = progress
        snapshot.toolchain, snapshot.begun = toolchain.decode(), bool(begun)
        snapshot.new_kernels = [KernelResult.FromString(kernel) for kernel in kernels]
    return snapshot
