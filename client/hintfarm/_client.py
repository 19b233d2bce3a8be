"""The blocking client."""

from collections.abc import Generator, Iterable, Sequence
from typing import TYPE_CHECKING, Self, Unpack

from hintfarm._blobs import download
from hintfarm._connect import Settings, destination
from hintfarm._grpc import BlockingTransport
from hintfarm._link import Call
from hintfarm._request import Options, Request, Source, listed
from hintfarm._results import BatchItem, Response
from hintfarm._session import OnProgress
from hintfarm._transport import finish
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.farm_pb2 import CancelRequest
from hintfarm_core.v1.status_pb2 import (
    GetCapabilitiesRequest,
    GetCapabilitiesResponse,
    GetStatusRequest,
    GetStatusResponse,
    PurgeRequest,
)

if TYPE_CHECKING:
    from hintfarm._comparing import Arms, CompareOptions, Sources
    from hintfarm_core.v1.compare_pb2 import Comparison


class Client:
    """A connection to a farm. Threads may share one.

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
        return finish(self._session.compile(Request(source, targets, **options), deadline, on_progress))

    def compile_batch(
        self, requests: Iterable[Request], *, window: int | None = None, deadline: float | None = None
    ) -> Generator[BatchItem]:
        """Compile at batch priority, and yield each entry as it ends. Closing the iterator cancels the rest.

        `requests` is read only `window` entries ahead; the default is the farm's own window.
        """
        from hintfarm._batch import compile_batch

        items = compile_batch(self._session, requests, window, deadline)
        try:
            while item := finish(anext(items, None)):
                yield item
        finally:
            finish(items.aclose())

    def compare(
        self,
        sources: "Sources",
        arms: "Arms",
        *,
        deadline: float | None = None,
        **options: "Unpack[CompareOptions]",
    ) -> "Comparison":
        """Compile the sources under each arm, and compare each arm with the first."""
        from hintfarm._comparing import compare

        return finish(compare(Call(self._session.link, deadline), sources, arms, **options))

    def submit(
        self,
        source: Source,
        targets: Sequence[str],
        *,
        deadline: float | None = None,
        **options: Unpack[Options],
    ) -> str:
        """Start a compile that runs with no caller attached, and give its id."""
        return finish(self._session.submit(Request(source, targets, **options), deadline))

    def watch(
        self,
        submission: str,
        *,
        deadline: float | None = None,
        on_progress: OnProgress | None = None,
        download: bool = True,
    ) -> Response:
        """Wait for a submitted compile. Leaving does not cancel it."""
        return finish(self._session.watch(submission, deadline, on_progress, download))

    def cancel(self, submission: str, *, deadline: float | None = None) -> None:
        """Withdraw a submitted compile. Work that another request shares goes on."""
        finish(self._session.ask("Cancel", CancelRequest(id=submission), deadline))

    def download(self, digest: Digest, *, deadline: float | None = None) -> bytes:
        """Fetch an artifact, checked against its digest."""
        return finish(download(Call(self._session.link, deadline), digest))

    def capabilities(self, *, deadline: float | None = None) -> GetCapabilitiesResponse:
        """The farm's targets, compiler versions, flags and limits."""
        request = GetCapabilitiesRequest()
        answer: GetCapabilitiesResponse = finish(self._session.ask("GetCapabilities", request, deadline))
        return answer

    def status(self, *, deadline: float | None = None) -> GetStatusResponse:
        """The farm's workers, queues and cache."""
        answer: GetStatusResponse = finish(self._session.ask("GetStatus", GetStatusRequest(), deadline))
        return answer

    def purge(
        self,
        keys: Sequence[str] = (),
        *,
        everything: bool = False,
        tenant: str = "",
        deadline: float | None = None,
    ) -> int:
        """Drop cached results, and give their number. Only an operator may name a tenant."""
        request = PurgeRequest(keys=listed(keys), all=everything, tenant=tenant)
        return int(finish(self._session.ask("Purge", request, deadline)).results)
