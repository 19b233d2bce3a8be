"""Declares the methods that builds and commands need, from a real farm or from an in-process one."""

from collections.abc import Generator, Iterable, Sequence
from typing import Protocol, Unpack

from hintfarm._compare import CompareOptions
from hintfarm._request import Options, Request, Source
from hintfarm._results import BatchItem, Response
from hintfarm._session import OnProgress
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.compare_pb2 import Arm, CompareSource, Comparison
from hintfarm_core.v1.status_pb2 import GetCapabilitiesResponse


class CompileService(Protocol):
    """Client implements this interface, and documents its methods."""

    def compile(
        self,
        source: Source,
        targets: Sequence[str],
        *,
        on_progress: OnProgress | None = None,
        **options: Unpack[Options],
    ) -> Response: ...

    def compile_batch(
        self, requests: Iterable[Request], *, window: int | None = None
    ) -> Generator[BatchItem]: ...

    def compare(
        self, sources: Sequence[CompareSource], arms: Sequence[Arm], **options: Unpack[CompareOptions]
    ) -> Comparison: ...

    def download(self, digest: Digest) -> bytes: ...

    def capabilities(self) -> GetCapabilitiesResponse: ...
