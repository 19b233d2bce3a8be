"""Lists and cancels jobs by their own ids."""

from typing import Any

from hintfarm_core.v1 import jobs_pb2
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_CANCELLED, PRIORITY_BATCH, PRIORITY_INTERACTIVE
from hintfarm_core.v1.jobs_pb2 import Job, ListJobsResponse
from hintfarm_core.v1.step_pb2 import STEP_KIND_KERNEL, Step
from hintfarm_store.backend import Backend
from hintfarm_store.errors import UnknownSubmissionError
from hintfarm_store.keys import kind_name
from hintfarm_store.schema import PREFIX
from hintfarm_store.script_arguments import completion_of, failed

_STATES = {"running": jobs_pb2.JOB_STATE_RUNNING, "queued": jobs_pb2.JOB_STATE_QUEUED}
_TEXTS = ("parent", "tenant", "caller", "source", "worker")
_OTHERS = ("state", "class", "created", "queued_at", "reserved_for", "first", "step")
_PAGE = 500


async def list_jobs(backend: Backend, tenant: str | None, limit: int) -> ListJobsResponse:
    """List a tenant's jobs, or with None everyone's. It reads a page at a time, so Redis is never held up."""
    order: dict[bytes, tuple[bool, float]] = {}
    cursor = None
    while cursor != 0:
        cursor, page = await backend.jobs.command("HSCAN", f"{PREFIX}flights", cursor or 0, "COUNT", _PAGE)
        argument: dict[str, object] = {
            "ids": list(page.values()),
            "tenant": tenant,
            "fields": ("state", "rank"),
        }
        for job, state, rank in (await backend.run("describe", argument))[1]:
            order[job] = state != b"running", float(rank)
    shown, response = sorted(order, key=order.__getitem__)[:limit], ListJobsResponse(total=len(order))
    for start in range(0, len(shown), _PAGE):
        argument = {"ids": shown[start : start + _PAGE], "fields": (*_TEXTS, *_OTHERS)}
        now, rows = await backend.run("describe", argument)
        response.jobs.extend(_job(now, *row) for row in rows)
    return response


async def cancel_job(backend: Backend, tenant: str | None, job: str, by: str) -> None:
    cancelled = completion_of(failed(FAILURE_KIND_CANCELLED, f"job {job} was cancelled by the tenant {by}"))
    if not await backend.run("cancel_job", {"id": job, "tenant": tenant, "completion": cancelled}):
        raise UnknownSubmissionError(f"there is no job {job}; it may have ended")


def _job(now: int, job: bytes, *values: Any) -> Job:
    texts = {name: (value or b"").decode() for name, value in zip(_TEXTS, values, strict=False)}
    state, priority, created, queued_at, own_kernel, first, following = values[len(_TEXTS) :]
    step = Step.FromString(following or first)
    kernel = step.label if step.kind == STEP_KIND_KERNEL else (own_kernel or b"").decode()
    return Job(
        id=job.decode(),
        target=step.target,
        step="kernel" if kernel else kind_name(step),
        kernel=kernel,
        state=_STATES.get(state.decode(), jobs_pb2.JOB_STATE_WAITING),
        priority=PRIORITY_BATCH if priority == b"batch" else PRIORITY_INTERACTIVE,
        # A job that hintfarm 0.1.0 accepted has only the time at which it was last queued.
        age_seconds=max(now - int(created or queued_at or now), 0) / 1000,
        **texts,
    )
