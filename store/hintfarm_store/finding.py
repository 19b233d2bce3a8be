"""Finds results by their artifacts, which is all that a lock file says of them."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import msgpack

from hintfarm_core.content import artifact_set
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_core.v1.pins_pb2 import WantedResult
from hintfarm_store.backend import Backend
from hintfarm_store.schema import CACHE_SCRIPTS, tenant_pattern


async def cached_keys(backend: Backend, tenant: str, wanted: Sequence[WantedResult]) -> list[list[str]]:
    """List the keys of the results that have each one's artifacts. An index would cost every compile."""
    found: dict[str, list[str]] = defaultdict(list)
    sets = {each.artifacts for each in wanted}
    async for names in backend.cache.scan(tenant_pattern("result", tenant)):
        for name, blobs in zip(names, await backend.cache.run(CACHE_SCRIPTS, "blobs_of", names), strict=True):
            digests = (key.split(":")[-2] for key, _ in (msgpack.unpackb(blobs) if blobs else ()))
            if (artifacts := artifact_set(digests)) in sets:
                found[artifacts].append(name.decode().rpartition(":")[2])
    return [found[each.artifacts] for each in wanted]


def likeliest(wanted: WantedResult, results: Collection[TargetResult]) -> TargetResult:
    """Choose among results with equal artifacts, whose reports may still differ."""

    def likeness(result: TargetResult) -> tuple[bool, ...]:
        report = result.report
        return (
            report.target == wanted.target,
            report.pipeline == wanted.pipeline,
            report.compiler == wanted.compiler,
        )

    return max(results, key=likeness)
