"""Calls the Compare RPC, and merges its stream of rows into one Comparison."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, TypedDict, Unpack

from hintfarm._blobs import Blob, stage
from hintfarm._eviction import send_with_uploads
from hintfarm._models.sources import import_model, is_model
from hintfarm._preferences import require_preferences
from hintfarm._request import (
    Arm,
    PriorityName,
    Source,
    listed,
    options_message,
    priority_number,
    resolve_target,
)
from hintfarm._retry import Call
from hintfarm._transport import StatusError
from hintfarm_core.comparison.builder import sort_rows
from hintfarm_core.v1 import compare_pb2
from hintfarm_core.v1.blob_pb2 import Content
from hintfarm_core.v1.compare_pb2 import CompareRequest, CompareSource, Comparison

if TYPE_CHECKING:
    from hintfarm._models.model import ImportedModel

Sources = Source | Mapping[str, Source] | Sequence[Source | CompareSource]
Arms = Sequence[Arm | compare_pb2.Arm]

# Leaves half of a message for names, digests and options.
_INLINE_BYTES_IN_ALL = 2 * 2**20


class CompareOptions(TypedDict, total=False):
    """Lists the keyword arguments of `compare`."""

    fail_on: Sequence[str]
    min_instructions: int
    timeout: float | None
    priority: PriorityName
    cache: bool
    # Called with the number of finished sources, and the total.
    on_progress: Callable[[int, int], object] | None


def compare_request(
    *,
    fail_on: Sequence[str] = (),
    min_instructions: int = 0,
    timeout: float | None = None,
    priority: PriorityName = None,
    cache: bool = True,
    on_progress: object = None,
) -> CompareRequest:
    """Return a request with no sources or arms yet. `on_progress` is not part of the message."""
    return CompareRequest(
        fail_on=listed(fail_on),
        min_instructions=min_instructions,
        timeout_seconds=timeout or 0,
        priority=priority_number(priority),
        skip_cache=not cache,
    )


async def compare(call: Call, sources: Sources, arms: Arms, **options: Unpack[CompareOptions]) -> Comparison:
    request = compare_request(**options)
    fields = [*_add_sources(request, sources), *_add_arms(request, arms)]
    models = await call.transport.blocking(lambda: _import_models(fields))
    if models:
        from hintfarm._models.names import Names

        for arm in request.arms:
            Names(model.function for model in models).translate(arm.options)
    if any(each.options.prefer for some in (request.sources, request.arms) for each in some):
        await require_preferences(call)
    uploads = await _stage_all(call, fields)

    async def attempt() -> Comparison:
        comparison = Comparison()
        with closing(call.transport.stream("Compare", request, call.seconds_left())) as stream:
            while (answer := await stream.receive()) is not None:
                call.record_success()
                comparison.MergeFrom(answer.part)
                if on_progress := options.get("on_progress"):
                    on_progress(answer.sources_done, len(request.sources))
        if not comparison.summaries:
            raise StatusError("UNAVAILABLE", "the stream ended before the comparison")
        sort_rows(comparison)
        return comparison

    return await send_with_uploads(call, uploads, attempt, upload_first=True)


# Each source or tuning spec, with the field of the request that it belongs in.
_Fields = list[tuple[Source | None, Content]]


def _import_models(fields: _Fields) -> list["ImportedModel"]:
    """Replace each model by its MLIR."""
    models = []
    for place, (source, content) in enumerate(fields):
        if source is not None and is_model(source):
            models.append(import_model(source))
            fields[place] = models[-1].mlir, content
    return models


def _add_sources(request: CompareRequest, sources: Sources) -> _Fields:
    """Add the sources with no content, and return the fields to fill in."""
    if isinstance(sources, Mapping):
        return [(source, request.sources.add(name=name).content) for name, source in sources.items()]
    fields: _Fields = []
    for number, source in enumerate(
        sources if isinstance(sources, Iterable) and not isinstance(sources, str | bytes) else [sources], 1
    ):
        if isinstance(source, CompareSource):
            request.sources.append(source)
            added = request.sources[-1]
            fields += [_inline_field(added.content), _inline_field(added.options.tuning_spec)]
        else:
            name = os.fspath(source) if isinstance(source, os.PathLike) else f"source {number}"
            fields.append((source, request.sources.add(name=name.encode(errors="replace").decode()).content))
    return fields


def _add_arms(request: CompareRequest, arms: Arms) -> _Fields:
    fields: _Fields = []
    for arm in arms:
        if isinstance(arm, Arm):
            added = request.arms.add(name=arm.name, target=arm.target, options=options_message(arm))
            fields.append((arm.tuning_spec, added.options.tuning_spec))
        else:
            request.arms.append(arm)
            fields.append(_inline_field(request.arms[-1].options.tuning_spec))
        request.arms[-1].target = resolve_target(arm.target)
    return fields


def _inline_field(content: Content) -> tuple[Source | None, Content]:
    return content.data or content.text.encode() or None, content


async def _stage_all(call: Call, fields: _Fields) -> list[Blob]:
    """Fill in the content, and return the blobs that did not fit in the message."""
    room = _INLINE_BYTES_IN_ALL
    uploads = {}
    for source, content in fields:
        if source is not None:
            blob = await stage(call, source)
            blob.put(content, inline=blob.digest.size <= room)
            if content.HasField("digest"):
                uploads[blob.digest.sha256] = blob
            else:
                room -= blob.digest.size
    return list(uploads.values())
