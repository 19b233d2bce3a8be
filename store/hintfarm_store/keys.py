"""Cache keys. A key is the hash of a table of named parts, which a caller can read."""

import hashlib
import json
from collections.abc import Callable

from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.compile_pb2 import CacheKey, KeyPart
from hintfarm_core.v1.report_pb2 import Compiler
from hintfarm_core.v1.step_pb2 import Step, StepKind


def kind_name(step: Step) -> str:
    return StepKind.Name(step.kind).removeprefix("STEP_KIND_").lower()


def _digest(digest: Digest) -> str:
    return digest.sha256 and f"{digest.sha256}/{digest.size}"


# The inputs, such as `source`, follow these under their roles. Two of a step's fields are left out:
# `label` is only shown, and `options.compiler_version` is covered by the compiler that it resolves to.
_STEP_PARTS: dict[str, Callable[[Step], str]] = {
    "step": kind_name,
    "target": lambda step: step.target,
    "pipeline": lambda step: step.options.pipeline,
    # As JSON, so that no two lists read alike.
    "hints": lambda step: json.dumps(list(step.options.hints)),
    "flags": lambda step: json.dumps(list(step.options.flags)),
    "tuning spec": lambda step: _digest(step.options.tuning_spec.digest),
    "guards": lambda step: "no" if step.options.no_guards else "yes",
    "intermediates": lambda step: "yes" if step.options.intermediates else "no",
}


def _parts(tenant: str, compiler: Compiler, step: Step) -> list[tuple[str, str]]:
    return [
        *((name, read(step)) for name, read in _STEP_PARTS.items()),
        # Only where there are some, so that every other key is the one that older servers compute.
        *([("preferences", json.dumps(list(step.options.prefer)))] if step.options.prefer else []),
        *((f"input {role}", _digest(step.inputs[role])) for role in sorted(step.inputs)),
        ("compiler version", compiler.version),
        ("compiler build", compiler.build),
        ("pipeline revision", compiler.pipeline_revision),
        ("tenant", tenant),
    ]


def _hash(parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def key_of(tenant: str, compiler: Compiler, step: Step) -> str:
    return _hash(_parts(tenant, compiler, step))


def key_table(tenant: str, compiler: Compiler, step: Step) -> CacheKey:
    parts = _parts(tenant, compiler, step)
    return CacheKey(sha256=_hash(parts), parts=[KeyPart(name=name, value=value) for name, value in parts])


def toolchain_of(compiler: Compiler) -> str:
    """Return the id that routes jobs to workers: a hash of the key parts that a worker determines."""
    return _hash([compiler.version, compiler.build, compiler.pipeline_revision])[:16]
