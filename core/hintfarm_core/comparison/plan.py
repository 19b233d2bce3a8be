"""Validates a CompareRequest, names its arms, and lists the compiles that it needs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, compress

from hintfarm_core.errors import RequestError
from hintfarm_core.request import canonical_options, canonical_targets
from hintfarm_core.v1.compare_pb2 import Arm, CompareRequest, CompareSource
from hintfarm_core.v1.compile_pb2 import CompileOptions, CompileRequest

MAX_SOURCES = 10_000
MAX_ARMS = 32
NAME_CHARACTERS = 1024
_GENERATED_NAME_CHARACTERS = 120


def check_shape(request: CompareRequest) -> None:
    if not 1 <= len(request.sources) <= MAX_SOURCES:
        raise RequestError(f"a comparison takes 1 to {MAX_SOURCES:,} sources, not {len(request.sources):,}")
    if not 2 <= len(request.arms) <= MAX_ARMS:
        raise RequestError(f"a comparison takes 2 to {MAX_ARMS} arms, not {len(request.arms)}")
    names = [source.name for source in request.sources] + [arm.name for arm in request.arms]
    if (longest := max(map(len, names))) > NAME_CHARACTERS:
        raise RequestError(f"a source's or arm's name may have {NAME_CHARACTERS} characters, not {longest}")


def compile_requests(request: CompareRequest, source: CompareSource) -> list[CompileRequest]:
    """Return the compile request for one source under each arm."""
    return [_compile_request(request, source, arm) for arm in request.arms]


def _compile_request(request: CompareRequest, source: CompareSource, arm: Arm) -> CompileRequest:
    options = CompileOptions()
    options.CopyFrom(source.options)
    if arm.options.HasField("tuning_spec"):
        options.ClearField("tuning_spec")
    options.MergeFrom(arm.options)
    target = arm.target or source.target
    return CompileRequest(
        source=source.content,
        targets=[target] if target else [],
        options=options,
        timeout_seconds=request.timeout_seconds,
        priority=request.priority,
        skip_cache=request.skip_cache,
        omit_artifact_data=True,
    )


def named_arms(requested: Sequence[Arm], spec_names: Mapping[str, str] | None = None) -> list[Arm]:
    """Check arms, put them in canonical form, and give each a unique name.

    `spec_names` maps the SHA-256 of a tuning spec to the name to show for it.
    """
    arms = [_canonical(arm) for arm in requested]
    traits = [_traits(arm, spec_names or {}) for arm in arms]
    varying = [len(set(values)) > 1 for values in zip(*traits, strict=True)]
    lists = (
        _distinguishing([arm.options.hints for arm in arms], "no hints"),
        _distinguishing(
            [[f"prefer {each}" for each in arm.options.prefer] for arm in arms], "no preferences"
        ),
        _distinguishing([arm.options.flags for arm in arms], "no flags"),
    )
    seen: Counter[str] = Counter()
    for arm, own_traits, *own_lists in zip(arms, traits, *lists, strict=True):
        words = [*compress(own_traits, varying), *chain.from_iterable(own_lists)]
        name = arm.name or " ".join(words)[:_GENERATED_NAME_CHARACTERS] or arm.target or "arm"
        seen[name] += 1
        arm.name = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return arms


def _traits(arm: Arm, spec_names: Mapping[str, str]) -> tuple[str, ...]:
    """Return a label for each setting that can distinguish the arm from the others."""
    spec = arm.options.tuning_spec.digest.sha256
    return (
        arm.target or "own target",
        arm.options.pipeline or "default pipeline",
        f"IREE {arm.options.compiler_version or 'newest'}",
        spec_names.get(spec, f"spec {spec[:8]}") if spec else "no spec",
        "no guards" if arm.options.no_guards else "guards",
    )


def _canonical(arm: Arm) -> Arm:
    options = canonical_options(arm.options)
    if not arm.options.pipeline:
        options.ClearField("pipeline")  # The source's own applies.
    target = canonical_targets([arm.target])[0] if arm.target else ""
    return Arm(name=arm.name.strip(), target=target, options=options)


def _distinguishing(lists: Sequence[Sequence[str]], none: str) -> list[list[str]]:
    """Return each list without the items that all lists share."""
    shared = set(lists[0]).intersection(*lists)
    own = [[word for word in words if word not in shared] for words in lists]
    return [words or ["base" if shared else none] for words in own] if any(own) else own
