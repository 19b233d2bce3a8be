"""The toolchain registry: lists the farm's compilers, and resolves a requested version to one."""

import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from hintfarm_core.compilers import match_compiler
from hintfarm_core.v1.report_pb2 import Compiler
from hintfarm_core.v1.status_pb2 import QueueStatus
from hintfarm_store.errors import UnavailableError, UnknownCompilerError
from hintfarm_store.keys import toolchain_of


class _Toolchain(NamedTuple):
    compiler: Compiler
    slots: int
    since: int
    # Set if none of its workers can take jobs.
    problem: bytes | None
    interactive: int
    batch: int

    def preference(self) -> tuple[object, ...]:
        # Of two builds of a version, prefer the one that joined last. That suits upgrades and rollbacks.
        return _version_key(self.compiler.version), self.slots > 0, self.since


class ToolchainRegistry:
    """A local copy of what the workers have registered, which saves a cache hit a round trip."""

    def __init__(self, run: Callable[[str], Awaitable[Any]]) -> None:
        self._run = run
        # One for each version, the default first.
        self.compilers: list[Compiler] = []
        self.queues: list[QueueStatus] = []
        # By toolchain, why none of its workers takes jobs.
        self.problems: dict[str, str] = {}

    async def refresh(self) -> None:
        rows = await self._run("toolchains")
        toolchains = [_Toolchain(Compiler.FromString(compiler), *rest) for compiler, *rest in rows]
        compilers: dict[str, Compiler] = {}
        queues: dict[str, QueueStatus] = {}
        for toolchain in sorted(toolchains, key=_Toolchain.preference, reverse=True):
            version = toolchain.compiler.version
            compilers.setdefault(version, toolchain.compiler)
            queue = queues.setdefault(version, QueueStatus(compiler_version=version))
            queue.interactive += toolchain.interactive
            queue.batch += toolchain.batch
        self.compilers, self.queues = list(compilers.values()), list(queues.values())
        self.problems = {
            toolchain_of(each.compiler): each.problem.decode() for each in toolchains if each.problem
        }

    async def resolve(self, version: str) -> Compiler:
        if not match_compiler(version, self.compilers):
            await self.refresh()
        if compiler := match_compiler(version, self.compilers):
            return compiler
        if not self.compilers:
            raise UnavailableError("no worker has joined the farm yet")
        versions = ", ".join(each.version for each in self.compilers)
        raise UnknownCompilerError(f"no worker has compiler version {version[:80]!r}; available: {versions}")


def _version_key(version: str) -> tuple[object, ...]:
    """Sort versions so that 3.9.0 < 3.14.0rc20260101 < 3.14.0."""
    release, _, candidate = version.partition("rc")
    return [int(number) for number in re.findall(r"\d+", release)], not candidate, candidate
