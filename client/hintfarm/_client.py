"""Defines the blocking client."""

from collections.abc import Generator, Iterable, Sequence
from typing import TYPE_CHECKING, Self, Unpack

from hintfarm._blobs import download
from hintfarm._connect import Settings, destination
from hintfarm._grpc import BlockingTransport
from hintfarm._pins import find_results, pin
from hintfarm._request import Mlir, Options, Request, Source
from hintfarm._results import BatchItem, Response
from hintfarm._session import OnProgress
from hintfarm._transport import run_blocking
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_core.v1.jobs_pb2 import ListJobsResponse
from hintfarm_core.v1.pins_pb2 import PinSummary, WantedResult
from hintfarm_core.v1.status_pb2 import GetCapabilitiesResponse, GetStatusResponse

if TYPE_CHECKING:
    from hintfarm._compare import Arms, CompareOptions, Sources
    from hintfarm_core.v1.compare_pb2 import Comparison


class Client:
    """Connects to a farm. Threads may share one client.

    `address` is `HOST:PORT`, `grpcs://HOST:PORT` or `unix:PATH`, or several gateways of one farm. The default
    is HINTFARM_SERVER, and without that the user's private farm, which is started if need be.

    A method's `deadline` is the seconds that the whole call may take, retries included.
    """

    def __init__(self, address: str | Sequence[str] | None = None, **settings: Unpack[Settings]) -> None:
        farm = destination(address, **settings)
        if farm.start:
            farm.start()
        self._transport = BlockingTransport(farm.addresses, farm.credentials)
        self._session = farm.session(self._transport)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def compile(
        self,
        source: Source,
        targets: Sequence[str],
        *,
        deadline: float | None = None,
        on_progress: OnProgress | None = None,
        **options: Unpack[Options],
    ) -> Response:
        """Compile a source for each target. A failed compile does not raise: it is that target's result."""
        return run_blocking(self._session.compile(Request(source, targets, **options), deadline, on_progress))

    def compile_batch(
        self, requests: Iterable[Request], *, window: int | None = None, deadline: float | None = None
    ) -> Generator[BatchItem]:
        """Compile at batch priority, and yield each entry as it ends. Closing the iterator cancels the rest.

        `requests` is read only `window` entries ahead; the default is the farm's own window.
        """
        from hintfarm._batch import compile_batch

        items = compile_batch(self._session, requests, window, deadline)
        try:
            while item := run_blocking(anext(items, None)):
                yield item
        finally:
            run_blocking(items.aclose())

    def compare(
        self,
        sources: "Sources",
        arms: "Arms",
        *,
        deadline: float | None = None,
        **options: "Unpack[CompareOptions]",
    ) -> "Comparison":
        """Compile the sources under each arm, and compare each arm with the first."""
        from hintfarm._compare import compare

        return run_blocking(compare(self._session.call(deadline), sources, arms, **options))

    def submit(
        self,
        source: Source,
        targets: Sequence[str],
        *,
        deadline: float | None = None,
        **options: Unpack[Options],
    ) -> str:
        """Start a compile that runs with no caller attached, and return its id."""
        return run_blocking(self._session.submit(Request(source, targets, **options), deadline))

    def watch(
        self,
        submission: str,
        *,
        deadline: float | None = None,
        on_progress: OnProgress | None = None,
        download: bool = True,
    ) -> Response:
        """Wait for a submitted compile. Disconnecting does not cancel it."""
        return run_blocking(self._session.watch(submission, deadline, on_progress, download))

    def cancel(self, submission: str, *, deadline: float | None = None) -> None:
        """Cancel a submitted compile. Work that another request shares goes on."""
        run_blocking(self._session.cancel(submission, deadline))

    def download(self, digest: Digest, *, deadline: float | None = None) -> bytes:
        """Fetch an artifact, checked against its digest."""
        return run_blocking(download(self._session.call(deadline), digest))

    def capabilities(self, *, deadline: float | None = None) -> GetCapabilitiesResponse:
        """Return the farm's targets, compiler versions, flags and limits."""
        return run_blocking(self._session.capabilities(deadline))

    def status(self, *, usage: bool = False, deadline: float | None = None) -> GetStatusResponse:
        """Return the state of the farm's workers, queues and cache, and with `usage` what fills the cache."""
        return run_blocking(self._session.status(usage, deadline))

    def jobs(self, *, limit: int = 0, deadline: float | None = None) -> ListJobsResponse:
        """List the jobs that run or wait: every tenant's for an operator, and otherwise the caller's own."""
        return run_blocking(self._session.jobs(limit, deadline))

    def cancel_job(self, job: str, *, deadline: float | None = None) -> None:
        """End a job of that list, for everyone who waits for it."""
        run_blocking(self._session.cancel_job(job, deadline))

    def pin(
        self,
        name: str,
        contents: Iterable[Digest | Mlir],
        *,
        results: Iterable[TargetResult] = (),
        deadline: float | None = None,
    ) -> None:
        """Have the farm keep artifacts, and results for `find_results`. A path or bytes are uploaded."""
        run_blocking(pin(self._session.call(deadline), name, contents, results))

    def find_results(
        self, wanted: Sequence[WantedResult], *, deadline: float | None = None
    ) -> list[TargetResult | None]:
        """Find pinned or cached results by their artifacts."""
        return run_blocking(find_results(self._session.call(deadline), wanted))

    def unpin(self, name: str, *, deadline: float | None = None) -> None:
        run_blocking(self._session.unpin(name, deadline))

    def pins(self, *, deadline: float | None = None) -> list[PinSummary]:
        return run_blocking(self._session.pins(deadline))

    def purge(
        self,
        keys: Sequence[str] = (),
        *,
        everything: bool = False,
        tenant: str = "",
        deadline: float | None = None,
    ) -> int:
        """Drop cached results, and return their number. Only an operator may name a tenant."""
        return run_blocking(self._session.purge(keys, everything, tenant, deadline))
