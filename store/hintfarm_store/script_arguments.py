"""Encodes steps and results as arguments of the jobs' script."""

import secrets
from typing import Any

from hintfarm_core.request import step_inputs
from hintfarm_core.v1.compile_pb2 import Failure, FailureKind, KernelResult, TargetResult
from hintfarm_core.v1.step_pb2 import STEP_KIND_KERNEL, Step
from hintfarm_store.compression import compress_result
from hintfarm_store.results import Hit
from hintfarm_store.schema import blob_key

# Completes a job that could not read its input. The empty result asks each waiter to supply the input again.
INPUT_LOST: dict[str, Any] = {"result": b""}


def completion_of(result: TargetResult, seconds: float = 0, packed: bytes | None = None) -> dict[str, Any]:
    kernel = KernelResult(cached=result.cached)
    completion: dict[str, Any] = {"result": packed or compress_result(result), "seconds": seconds}
    if result.HasField("failure"):
        kernel.failure.CopyFrom(result.failure)
        completion["failure"] = failure_name(result.failure)
    return completion | {"kernel": kernel.SerializeToString()}


def failure_name(failure: Failure) -> str:
    return FailureKind.Name(failure.kind).removeprefix("FAILURE_KIND_").lower()


def failed(kind: FailureKind.ValueType, message: str) -> TargetResult:
    return TargetResult(failure=Failure(kind=kind, message=message))


def dependency_of(tenant: str, step: Step, key: str, hit: Hit | None, scope: str = "") -> dict[str, Any]:
    """Encode a step to wait for: its result if that is cached, and otherwise the job to create for it.

    Only steps with the same key and scope share a job.
    """
    dependency: dict[str, Any] = {}
    if step.kind == STEP_KIND_KERNEL:
        dependency["kernel"] = KernelResult(name=step.label, key=key).SerializeToString()
    if hit:
        return dependency | {"completion": completion_of(hit.result, hit.seconds, hit.packed)}
    job = {"id": secrets.token_hex(8), "key": key + scope, "step": step.SerializeToString()}
    return dependency | job | {"inputs": input_keys(tenant, step)}


def input_keys(tenant: str, step: Step) -> list[str]:
    return [blob_key(tenant, digest) for digest in step_inputs(step)]
