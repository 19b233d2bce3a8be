"""Remembers the key of each source's last request, so that a miss can be explained."""

import hashlib
from contextlib import suppress

from hintfarm_core.request import SOURCE
from hintfarm_core.v1.compile_pb2 import CacheKey
from hintfarm_core.v1.report_pb2 import Compiler
from hintfarm_core.v1.step_pb2 import Step
from hintfarm_store.errors import FullError
from hintfarm_store.keys import key_table
from hintfarm_store.request import CheckedRequest
from hintfarm_store.schema import CACHE_SCRIPTS, PREFIX, tenant_name
from hintfarm_store.server import Server

_BATCH = 500


class History:
    """It writes once a tick, so that a hit does not."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._unsaved: dict[tuple[str, str, str], tuple[Compiler, Step]] = {}

    def note(self, request: CheckedRequest, compiler: Compiler) -> None:
        for step in request.steps:
            self._unsaved[_entry(request, step)] = compiler, step

    async def previous(self, request: CheckedRequest, step: Step) -> CacheKey | None:
        if unsaved := self._unsaved.get(entry := _entry(request, step)):
            return key_table(request.tenant, *unsaved)
        saved = await self._server.command("GET", _key(*entry))
        return CacheKey.FromString(saved) if saved else None

    async def save(self) -> None:
        while entries := list(self._unsaved.items())[:_BATCH]:
            rows = [(_key(*entry), key_table(entry[0], *last).SerializeToString()) for entry, last in entries]
            with suppress(FullError):
                await self._server.run(CACHE_SCRIPTS, "remember", rows)
            for entry, last in entries:
                if self._unsaved[entry][1] == last[1]:
                    del self._unsaved[entry]
            if len(entries) < _BATCH:
                break


def _entry(request: CheckedRequest, step: Step) -> tuple[str, str, str]:
    return request.tenant, request.name or step.inputs[SOURCE].sha256, step.target


def _key(tenant: str, name: str, target: str) -> str:
    return (
        f"{PREFIX}last:{tenant_name(tenant)}:{hashlib.sha256(f'{target} {name}'.encode()).hexdigest()[:32]}"
    )
