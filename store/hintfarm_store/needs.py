"""Steps and results in the form that the jobs' script takes."""

import secrets
from typing import Any

from hintfarm_core.request import step_inputs
from hintfarm_core.v1.compile_pb2 import Failure, FailureKind, KernelResult, TargetResult
from hintfarm_core.v1.step_pb2 import STEP_KIND_KERNEL, Step
from hintfarm_store.packing import pack_result
from hintfarm_store.results import Hit
from hintfarm_store.schema import blob_key

# Not a result: the job could not read its own input, so whoever waits for it has to supply that again.
ASK_AGAIN: dict[str, Any] = {"result": b""}


def ending_of(result: TargetResult, seconds: float = 0, packed: bytes | None = None) -> dict[str, Any]:
    kernel = KernelResult(cached=result.cached)
    ending: dict[str, Any] = {"result": packed or pack_result(result), "seconds": seconds}
    if result.HasField("failure"):
        kernel.failure.CopyFrom(result.failure)
        ending["failure"] = failure_name(result.failure)
    return ending | {"kernel": kernel.SerializeToString()}


def failure_name(failure: Failure) -> str:
    return FailureKind.Name(failure.kind).removeprefix("FAILURE_KIND_").lower()


def failed(kind: FailureKind.ValueType, message: str) -> TargetResult:
    return TargetResult(failure=Failure(kind=kind, message=message))


def need_of(tenant: str, step: Step, key: str, hit: Hit | None) -> dict[str, Any]:
    """A step to wait for: its result if that was cached, and otherwise the job that it may become."""
    need: dict[str, Any] = {}
    if step.kind == STEP_KIND_KERNEL:
        need["kernel"] = KernelResult(name=step.label, key=key).SerializeToString()
    if hit:
        return need | {"ending": ending_of(hit.result, hit.seconds, hit.packed)}
    job = {"id": secrets.token_hex(8), "key": key, "step": step.SerializeToString()}
    return need | job | {"inputs": input_keys(tenant, step)}


def input_keys(tenant: str, step: Step) -> list[str]:
    return [blob_key(tenant, digest) for digest in step_inputs(step)]
