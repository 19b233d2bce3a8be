"""The names and constants that Python shares with the scripts. lua/schema.lua lists every key."""

import base64
import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from urllib.parse import quote

from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_store.figures import BUCKETS

FORMAT = 1
PREFIX = f"hintfarm:{FORMAT}:"
COUNTERS, EVENTS, CELERY_PREFIX = f"{PREFIX}counters", f"{PREFIX}events", f"{PREFIX}celery:"
WAKE_TASK = "hintfarm.wake"

# Redis serves one command at a time, and a value of 64 MB would hold it for 35 ms. Just under a MiB, since
# its allocator would round a chunk that does not compress, with its headers, up to 1.25 MiB.
CHUNK_BYTES = 2**20 - 1024
# A job ends when this many workers in a row were lost with it.
ATTEMPTS = 3
# Waiting batch work is passed over this many times before it takes one turn.
BATCH_PASSES = 8

_HOUR_MS = 3_600_000
# What bounds the cache is Redis's memory. The TTL is there to mark an entry as one that may be evicted.
_CACHE_MS = 90 * 24 * _HOUR_MS


@dataclass(frozen=True)
class Timing:
    """In seconds. The same in all of a farm's processes; only tests change it."""

    # Between heartbeats, and between the reaper's passes.
    tick: float = 1
    # With a tick for the reaper to notice, a lost worker's job is queued again within 7 s.
    lease: float = 6
    # For a caller to re-attach before its work is cancelled.
    grace: float = 6
    # Until a toolchain with no worker is retired, when another build of its version is alive and when not.
    replaced: float = 10
    absent: float = 30


USUAL_TIMING = Timing()


@lru_cache(maxsize=1024)
def tenant_name(tenant: str) -> str:
    """A tenant's name without the characters that mean something in a key or a SCAN pattern."""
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


class Script:
    """Some of the files in lua/, in a row behind the constants that they use."""

    def __init__(self, *names: str, **constants: str | float) -> None:
        constants |= {"PREFIX": f"'{PREFIX}'", "CHUNK_BYTES": CHUNK_BYTES}
        constants |= {"CACHE_MS": _CACHE_MS, "INPUT_MS": _HOUR_MS}
        head = " ".join(f"local {name} = {value}" for name, value in constants.items())
        body = [
            (files(__package__) / "lua" / f"{name}.lua").read_text("utf-8") for name in ("schema", *names)
        ]
        self.text = "\n".join([head, *body, "return operations[ARGV[1]](cmsgpack.unpack(ARGV[2]))"])
        self.sha1 = hashlib.sha1(self.text.encode(), usedforsecurity=False).hexdigest()


# Apart from the jobs' script, which defines all its functions anew on each call, because a hit runs it.
CACHE_SCRIPT = Script("blobs", "results")


def jobs_script(timing: Timing) -> Script:
    return Script(
        *("blobs", "queue", "jobs", "claims", "submissions", "upkeep"),
        **{f"{name.upper()}_MS": round(seconds * 1000) for name, seconds in vars(timing).items()},
        ATTEMPTS=ATTEMPTS,
        BATCH_PASSES=BATCH_PASSES,
        BUCKETS="{" + ", ".join(f"'{bound}'" for bound in BUCKETS) + "}",
        WAKE_MESSAGE=f"[=[{_wake_message()}]=]",
    )


def _wake_message() -> str:
    """A task with no arguments in Celery's protocol 2, inside the envelope of its Redis transport."""
    return json.dumps(
        {
            "body": base64.b64encode(b"[[], {}, {}]").decode(),
            "content-type": "application/json",
            "content-encoding": "utf-8",
            "headers": {"lang": "py", "task": WAKE_TASK, "id": "<id>"},
            "properties": {
                "body_encoding": "base64",
                "correlation_id": "<id>",
                "delivery_tag": "<id>",
                "delivery_info": {"exchange": "", "routing_key": "<queue>"},
            },
        }
    )
