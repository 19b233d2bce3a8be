"""Defines the request that a gateway hands to the store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hintfarm_core.v1.report_pb2 import Compiler
from hintfarm_core.v1.step_pb2 import Step
from hintfarm_store.keys import key_of


@dataclass(frozen=True, slots=True)
class Quota:
    """How many targets may be in flight. Each priority is counted alone, so batches block no caller.

    Hits, joins and the kernels of an accepted job are never refused.
    """

    farm: int = 100_000
    tenant: int = 20_000


@dataclass(frozen=True, slots=True)
class CheckedRequest:
    """A compile request that has been validated, with the gateway's defaults applied."""

    tenant: str
    # From `first_steps`: one for each target, with the compiler version as the request wrote it.
    steps: Sequence[Step]
    # For each step, with the farm's default already applied.
    timeout_seconds: float
    interactive: bool = True
    skip_cache: bool = False
    # The content that came inline, by SHA-256. It is stored only on a miss.
    contents: Mapping[str, bytes] = field(default_factory=dict)
    # How many bytes of `Artifact.data` to fill in, over all targets.
    inline_bytes: int = 0
    quota: Quota = Quota()
    # What the caller calls the source.
    name: str = ""
    explain: bool = False
    _keys: dict[bytes, list[str]] = field(default_factory=dict, init=False, repr=False, compare=False)

    def keys(self, compiler: Compiler) -> list[str]:
        """Return each step's cache key. They are memoised, since a gateway reuses a repeated request."""
        name = compiler.SerializeToString()
        if name not in self._keys:
            self._keys[name] = [key_of(self.tenant, compiler, step) for step in self.steps]
        return self._keys[name]
