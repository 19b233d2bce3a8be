"""A request's record in Redis, through which any gateway can follow or cancel it."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import structlog

from hintfarm_core.request import step_inputs
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_CANCELLED, KernelResult, TargetResult
from hintfarm_core.v1.report_pb2 import Compiler
from hintfarm_store.backend import Backend
from hintfarm_store.blobs import whole
from hintfarm_store.errors import FullError, MissingBlobError, UnknownSubmissionError
from hintfarm_store.keys import key_table, toolchain_of
from hintfarm_store.needs import ending_of, failed, need_of
from hintfarm_store.order import Order
from hintfarm_store.packing import unpack_result
from hintfarm_store.results import Hit

log = structlog.get_logger()

UNKNOWN = "no submitted compile has this id, or it has expired; submit it again"
_FULL = {
    "tenant": "this tenant already has its {quota.tenant} jobs in flight",
    "farm": "the farm's queue is full, at {quota.farm} jobs",
    "memory": "the farm's queue is full: its jobs and their inputs take their whole share of Redis's memory",
}
_CANCELLED = ending_of(failed(FAILURE_KIND_CANCELLED, "the compile was cancelled"))


class Mode(Enum):
    """Each value is the record's own fields. `kept_ms` is how long the results stay after the end."""

    # A Compile call. Its record goes when the results have been read.
    CALL = ()
    WATCHED = ("streamed", 1, "kept_ms", 60_000)
    ALONE = ("streamed", 1, "kept_ms", 3_600_000)


@dataclass
class Standing:
    """Where one target of a submission stands."""

    target: str
    ended: bool
    # None after the end means that an input was lost, and the request has to be made again.
    result: TargetResult | None = None
    begun: bool = False
    kernels_total: int = 0
    kernels_done: int = 0
    new_kernels: list[KernelResult] = field(default_factory=list)


def new_id() -> str:
    return secrets.token_hex(16)


async def submit(
    backend: Backend, key: str, order: Order, compiler: Compiler, hits: Sequence[Hit | None], mode: Mode
) -> bool:
    """Join or queue a job for each target that missed. False means that the toolchain has been retired."""
    needs = []
    for step, hit in zip(order.steps, hits, strict=True):
        blank = TargetResult(target=step.target, key=key_table(order.tenant, compiler, step))
        needs.append(
            need_of(order.tenant, step, blank.key.sha256, hit) | {"blank": blank.SerializeToString()}
        )
    missed = [step for step, hit in zip(order.steps, hits, strict=True) if not hit]
    inputs = {digest.sha256: digest for step in missed for digest in step_inputs(step)}
    blobs = [
        await backend.inputs.prepare(order.tenant, digest, whole(order.contents[name]))
        for name, digest in inputs.items()
        if name in order.contents
    ]
    argument = {
        "key": key,
        "needs": needs,
        "blobs": blobs,
        "tenant": order.tenant,
        "toolchain": toolchain_of(compiler),
        "class": "interactive" if order.interactive else "batch",
        "timeout": repr(float(order.timeout_seconds)),
        "skip_cache": order.skip_cache,
        "quota": {"farm": order.quota.farm, "tenant": order.quota.tenant},
        "max_memory": backend.max_memory,
        "attended": mode is not Mode.ALONE,
        "fields": ("inline_bytes", order.inline_bytes, *mode.value),
    }
    verdict, *details = [word.decode() for word in await backend.run("submit", argument)]
    if verdict == "full":
        raise FullError(_FULL[details[0]].format(quota=order.quota))
    if verdict == "missing":
        raise MissingBlobError(f"the content {details[0].split(':')[-2]} is not in the store; upload it")
    for step, job in zip(missed, details, strict=False):
        log.info("job accepted", job=job, target=step.target, tenant=order.tenant)
    return bool(verdict == "accepted")


async def read(backend: Backend, key: str, seen: Sequence[int] = ()) -> tuple[list[Standing], int]:
    """Give each target's standing, with the kernels after the first `seen`, and the inline budget."""
    if not (answer := await backend.run("read", {"key": key, "seen": seen})):
        raise UnknownSubmissionError(UNKNOWN)
    inline_bytes, rows = answer
    return [_standing(*row) for row in rows], inline_bytes


async def cancel(backend: Backend, key: str) -> None:
    if not await backend.run("cancel", {"key": key, "ending": _CANCELLED}):
        raise UnknownSubmissionError(UNKNOWN)


def _standing(blank: bytes, packed: bytes | None, *progress: Any) -> Standing:
    names = TargetResult.FromString(blank)
    standing = Standing(names.target, ended=packed is not None)
    if packed:
        # A failure that the reaper wrote knows neither.
        standing.result = unpack_result(packed)
        standing.result.target = names.target
        standing.result.key.CopyFrom(names.key)
    if progress:
        begun, standing.kernels_total, standing.kernels_done, kernels = progress
        standing.begun = bool(begun)
        standing.new_kernels = [KernelResult.FromString(kernel) for kernel in kernels]
    return standing
