"""Validates a request, puts it in canonical form, and turns it into its first steps."""

import math
from collections.abc import Callable, Iterable, Sequence

from hintfarm_core import limits
from hintfarm_core.content import check_digest, digest_of
from hintfarm_core.errors import RequestError
from hintfarm_core.flags import parse_flags
from hintfarm_core.hints import parse_hint
from hintfarm_core.output_flags import INTERMEDIATES, dump_folder
from hintfarm_core.preferences import canonical_preferences
from hintfarm_core.targets import parse_target
from hintfarm_core.v1.blob_pb2 import Content, Digest
from hintfarm_core.v1.compile_pb2 import CompileOptions, CompileRequest
from hintfarm_core.v1.step_pb2 import STEP_KIND_COMPILE, Step

RANGES, STOCK, NOHINTS, NOFASTPATHS = PIPELINES = ("ranges", "stock", "nohints", "nofastpaths")
# The pipelines that change IREE's lowering.
REWRITING = (RANGES, NOFASTPATHS)
# The role of the source among a first step's inputs.
SOURCE = "source"


def first_steps(request: CompileRequest) -> list[Step]:
    """Check a request, and return one step for each distinct target.

    The steps name content by digest; storing what came inline is up to the caller. Their compiler version
    is still as the request wrote it.
    """
    targets = canonical_targets(request.targets)
    options = canonical_options(request.options)
    source = content_digest(request.source)
    check_source_size(source.size)
    if not math.isfinite(request.timeout_seconds) or request.timeout_seconds < 0:
        raise RequestError(f"the timeout must be a positive number of seconds, not {request.timeout_seconds}")
    return [
        Step(kind=STEP_KIND_COMPILE, target=target, options=options, inputs={SOURCE: source}, label=target)
        for target in targets
    ]


def canonical_targets(targets: Sequence[str]) -> list[str]:
    if not targets:
        raise RequestError("name at least one target")
    return list(dict.fromkeys(_each("target", targets, limits.TARGETS, lambda text: parse_target(text).name)))


def canonical_options(options: CompileOptions) -> CompileOptions:
    """Check options, and normalise them so that equivalent options give equal messages."""
    pipeline = options.pipeline.strip().lower() or RANGES
    if pipeline not in PIPELINES:
        raise RequestError(f"unknown pipeline {options.pipeline[:80]!r}; choose from {', '.join(PIPELINES)}")
    canonical = CompileOptions(
        # Hints are intersected, so their order means nothing. Of flags the last one wins.
        hints=sorted(set(_each("hint", options.hints, limits.HINTS, lambda text: str(parse_hint(text))))),
        prefer=canonical_preferences(_each("preference", options.prefer, limits.PREFERENCES, str)),
        flags=parse_flags(_each("flag", options.flags, limits.FLAGS, str)),
        pipeline=pipeline,
        compiler_version=_bounded("compiler version", options.compiler_version).strip(),
        no_guards=options.no_guards,
        intermediates=options.intermediates,
    )
    canonical.intermediates |= bool(dump_folder(INTERMEDIATES, canonical.flags))
    if (spec := content_digest(options.tuning_spec)).size:
        if spec.size > limits.TUNING_SPEC_BYTES:
            raise RequestError(
                f"the tuning spec has {spec.size} bytes; the limit is {limits.TUNING_SPEC_BYTES}"
            )
        canonical.tuning_spec.digest.CopyFrom(spec)
    return canonical


def check_source_size(size: int) -> None:
    if size == 0:
        raise RequestError("the source is empty")
    if size > limits.SOURCE_BYTES:
        raise RequestError(
            f"the source has {size:,} bytes, and the limit is {limits.SOURCE_BYTES // 2**30} GiB; keep the "
            "weights in external parameters (for example iree-import-onnx --externalize-params)"
        )


def inline_bytes(content: Content) -> bytes | None:
    """Return the bytes that came with the request, or None if it sent a digest."""
    return None if content.HasField("digest") else content.data or content.text.encode()


def content_digest(content: Content) -> Digest:
    data = inline_bytes(content)
    return check_digest(content.digest) if data is None else digest_of(data)


def step_inputs(step: Step) -> list[Digest]:
    """Return the digest of every blob that a step refers to."""
    spec = [step.options.tuning_spec.digest] if step.options.HasField("tuning_spec") else []
    return [*step.inputs.values(), *spec]


def _each(noun: str, texts: Sequence[str], limit: int, parse: Callable[[str], str]) -> Iterable[str]:
    if len(texts) > limit:
        raise RequestError(f"a request may have {limit} {noun}s, and this one has {len(texts)}")
    return [parse(_bounded(noun, text)) for text in texts]


def _bounded(noun: str, text: str) -> str:
    if len(text) > limits.TEXT_CHARACTERS:
        raise RequestError(f"a {noun} may have {limits.TEXT_CHARACTERS} characters, not {len(text)}")
    return text
