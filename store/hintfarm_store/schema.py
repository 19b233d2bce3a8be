"""Defines the key names and constants that Python shares with the Lua. lua/schema.lua lists every key."""

import hashlib
import re
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple
from urllib.parse import quote

from hintfarm_core.v1.blob_pb2 import Digest

FORMAT = 1
PREFIX = f"hintfarm:{FORMAT}:"
COUNTERS, EVENTS, CELERY_PREFIX = f"{PREFIX}counters", f"{PREFIX}events", f"{PREFIX}celery:"

# Redis serves one command at a time, and a value of 64 MB would hold it for 35 ms. Just under a MiB, since
# its allocator would round a chunk that does not compress, with its headers, up to 1.25 MiB.
CHUNK_BYTES = 2**20 - 1024
# A job ends when this many workers in a row were lost with it.
ATTEMPTS = 3
# Waiting batch work is passed over this many times before it takes one turn.
BATCH_PASSES = 8

# How long an input stays after its upload or its last job.
INPUT_SECONDS = 3600
# Redis's memory bounds the cache. The TTL marks an entry as evictable under `volatile-lru`.
_CACHE_MS = 90 * 24 * 3_600_000
_COMMENT, _DEFINITION = re.compile(r"(?m)^ *--.*\n"), re.compile(r"(?m)^(?=local |function )")


@dataclass(frozen=True)
class Timing:
    """The intervals of a farm, in seconds. All of its processes must agree, so only tests change them."""

    # Between heartbeats, and between the reaper's passes.
    tick: float = 1
    # With a tick for the reaper to notice, a lost worker's job is queued again within 7 s.
    lease: float = 6
    # For a caller to re-attach before its work is cancelled.
    grace: float = 6
    # Until a toolchain with no worker is retired, when another build of its version is alive and when not.
    replaced: float = 10
    absent: float = 30
    # Between collections of the blob store.
    collect: float = 60


DEFAULT_TIMING = Timing()


@lru_cache(maxsize=1024)
def tenant_name(tenant: str) -> str:
    """Escape the characters of a tenant's name that are special in a key or a SCAN pattern."""
    return quote(tenant, safe="")


def blob_key(tenant: str, digest: Digest) -> str:
    # With the size in the name, a digest with a wrong size finds nothing, and cannot condemn a sound blob.
    return f"{PREFIX}blob:{tenant_name(tenant)}:{digest.sha256}:{digest.size}"


def result_key(tenant: str, key: str) -> str:
    return f"{PREFIX}result:{tenant_name(tenant)}:{key}"


def submission_key(tenant: str, submission: str) -> str:
    return f"{PREFIX}submission:{tenant_name(tenant)}:{submission}"


def tenant_pattern(kind: str, tenant: str) -> str:
    return f"{PREFIX}{kind}:{tenant_name(tenant)}:*"


def staging_key(name: str) -> str:
    return f"{PREFIX}staging:{name}"


class Script(NamedTuple):
    text: str
    sha1: str


class Scripts:
    """Makes a Redis script of each operation in some files of lua/.

    Redis runs all of a script's definitions on every call, which for the whole of the jobs' Lua would take
    longer than most operations. So a script has only the top-level definitions that its operation reaches.
    """

    def __init__(self, *names: str, last: str = "", **constants: str | float) -> None:
        constants |= {"PREFIX": f"'{PREFIX}'", "CACHE_MS": _CACHE_MS, "INPUT_MS": INPUT_SECONDS * 1000}
        head = "\n".join(f"local {name} = {value}" for name, value in constants.items())
        body = [files(__package__).joinpath(f"lua/{name}.lua").read_text("utf-8") for name in names]
        self._source, self._last = "\n".join([head, *body]), last
        self._scripts: dict[str, Script] = {}

    @property
    def whole(self) -> str:
        return f"{self._source}\n{self._last}\nreturn operations"

    def __getitem__(self, operation: str) -> Script:
        if operation not in self._scripts:
            call = f"local answer = operations.{operation}(cmsgpack.unpack(ARGV[2]))"
            text = f"{call}\n{self._last}\nreturn answer"
            # A definition stands before its uses, so one pass from the end finds them all.
            for definition in reversed(_DEFINITION.split(_COMMENT.sub("", self._source))):
                if any(re.search(rf"\b{re.escape(name)}\b", text) for name in _defined_by(definition)):
                    text = definition + text
            self._scripts[operation] = Script(
                text, hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()
            )
        return self._scripts[operation]


def _defined_by(definition: str) -> list[str]:
    """Return the names whose use needs a definition. Those in a table are all needed, but for operations."""
    names = re.match(r"(?:local )?(?:function )?(operations\.\w+|\w+(?:, \w+)*)", definition)
    return names[1].split(", ") if names else []


CACHE_SCRIPTS = Scripts("schema", "blobs", "results", CHUNK_BYTES=CHUNK_BYTES)


@cache
def jobs_scripts(timing: Timing) -> Scripts:
    return Scripts(
        *("schema", "blobs", "queue", "jobs", "claims", "submissions", "reaper", "upgrade"),
        *("blob_store", "listing"),
        last="wake_workers()",
        **{f"{name.upper()}_MS": round(seconds * 1000) for name, seconds in vars(timing).items()},
        ATTEMPTS=ATTEMPTS,
        CHUNK_BYTES=CHUNK_BYTES,
        BATCH_PASSES=BATCH_PASSES,
    )
