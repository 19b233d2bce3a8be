"""The client's side of the Compare RPC."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import TypedDict

from hintfarm._blobs import Blob, stage
from hintfarm._link import Call, MissingContentError
from hintfarm._request import Arm, PriorityName, Source, listed, options_message, priority_number
from hintfarm._session import EVICTIONS
from hintfarm._transport import StatusError
from hintfarm_core.v1 import compare_pb2
from hintfarm_core.v1.blob_pb2 import Content
from hintfarm_core.v1.compare_pb2 import CompareRequest, CompareSource, Comparison

Sources = Source | Mapping[str, Source] | Sequence[Source | CompareSource]
Arms = Sequence[Arm | compare_pb2.Arm]

# Leaves half of a message for names, digests and options.
_INLINE_BYTES_IN_ALL = 2 * 2**20


class CompareOptions(TypedDict, total=False):
    """The keywords of `compare`."""

    fail_on: Sequence[str]
    min_instructions: int
    timeout: float | None
    priority: PriorityName
    cache: bool
    # Called with the number of sources that have ended, and of all sources.
    on_progress: Callable[[int, int], object] | None


async def compare(
    call: Call,
    sources: Sources,
    arms: Arms,
    *,
    fail_on: Sequence[str] = (),
    min_instructions: int = 0,
    timeout: float | None = None,
    priority: PriorityName = None,
    cache: bool = True,
    on_progress: Callable[[int, int], object] | None = None,
) -> Comparison:
    from hintfarm_core.comparison.order import sort_rows

    request = CompareRequest(
        fail_on=listed(fail_on),
        min_instructions=min_instructions,
        timeout_seconds=timeout or 0,
        priority=priority_number(priority),
        skip_cache=not cache,
    )
    uploads = await _stage_all(call, [*_add_sources(request, sources), *_add_arms(request, arms)])

    async def attempt() -> Comparison:
        comparison = Comparison()
        with closing(call.transport.stream("Compare", request, call.left())) as stream:
            while (answer := await stream.receive()) is not None:
                call.answered()
                comparison.MergeFrom(answer.part)
                if on_progress:
                    on_progress(answer.sources_done, len(request.sources))
        if not comparison.summaries:
            raise StatusError("UNAVAILABLE", "the stream ended before the comparison")
        sort_rows(comparison)
        return comparison

    evictions = 0
    while True:
        for blob in uploads:
            await blob.upload(call)
        try:
            return await call.retry(attempt)
        except MissingContentError:
            evictions += 1
            if evictions == EVICTIONS:
                raise


_Places = list[tuple[Source | None, Content]]


def _add_sources(request: CompareRequest, sources: Sources) -> _Places:
    """Add the sources with no content, and say which content belongs where."""
    if isinstance(sources, Mapping):
        return [(source, request.sources.add(name=name).content) for name, source in sources.items()]
    places: _Places = []
    for number, source in enumerate(
        [sources] if isinstance(sources, str | bytes | os.PathLike) else sources, 1
    ):
        if isinstance(source, CompareSource):
            request.sources.append(source)
            added = request.sources[-1]
            places += [_carried(added.content), _carried(added.options.tuning_spec)]
        else:
            name = os.fspath(source) if isinstance(source, os.PathLike) else f"source {number}"
            places.append((source, request.sources.add(name=name.encode(errors="replace").decode()).content))
    return places


def _add_arms(request: CompareRequest, arms: Arms) -> _Places:
    places: _Places = []
    for arm in arms:
        if isinstance(arm, Arm):
            added = request.arms.add(name=arm.name, target=arm.target, options=options_message(arm))
            places.append((arm.tuning_spec, added.options.tuning_spec))
        else:
            request.arms.append(arm)
            places.append(_carried(request.arms[-1].options.tuning_spec))
    return places


def _carried(content: Content) -> tuple[Source | None, Content]:
    return content.data or content.text.encode() or None, content


async def _stage_all(call: Call, places: _Places) -> list[Blob]:
    """Fill in the content, and give the blobs that did not fit in the message."""
    room = _INLINE_BYTES_IN_ALL
    uploads = {}
    for source, content in places:
        if source is not None:
            blob = await stage(call, source)
            blob.put(content, inline=blob.digest.size <= room)
            if content.HasField("digest"):
                uploads[blob.digest.sha256] = blob
            else:
                room -= blob.digest.size
    return list(uploads.values())
