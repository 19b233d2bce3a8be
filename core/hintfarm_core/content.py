"""Computes and validates content digests."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from hintfarm_core.errors import RequestError
from hintfarm_core.v1.blob_pb2 import Digest


def digest_of(data: bytes | memoryview) -> Digest:
    return Digest(sha256=hashlib.sha256(data).hexdigest(), size=len(data))


def digest_of_file(path: Path) -> Digest:
    with path.open("rb") as file:
        return Digest(sha256=hashlib.file_digest(file, "sha256").hexdigest(), size=file.tell())


def check_digest(digest: Digest) -> Digest:
    """Refuse a digest that is not safe to use in a Redis key or a file name."""
    if not re.fullmatch(r"[0-9a-f]{64}", digest.sha256):
        raise RequestError(f"a digest is 64 lower-case hex digits, not {digest.sha256[:80]!r}")
    return digest


def check_pin_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.+-]{0,127}", name, re.ASCII):
        raise RequestError(f"a pin's name has up to 128 letters, digits and ._+-, unlike {name[:140]!r}")
    return name


def artifact_set(sha256s: Iterable[str]) -> str:
    """Hash the digests of a result's artifacts, as `WantedResult.artifacts` describes."""
    return hashlib.sha256("".join(sorted(set(sha256s))).encode()).hexdigest()
