"""Serves metrics and probes over plain HTTP, since Kubernetes' gRPC probes do not support TLS."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.server import ThreadingHTTPServer

from prometheus_client import MetricsHandler

from hintfarm_gateway.errors import SettingsError
from hintfarm_gateway.settings import Address


@contextmanager
def serving_admin(address: Address, probes: Mapping[str, Callable[[], str]]) -> Iterator[None]:
    """Serve /metrics, and each probe at its path. Threads do it, so a stuck event loop fails a probe.

    A probe returns why it fails, or nothing.
    """

    class Handler(MetricsHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif path in probes:
                cause = probes[path]()
                self.send_response(HTTPStatus.SERVICE_UNAVAILABLE if cause else HTTPStatus.OK)
                self.send_header("Content-Type", "text/plain")
                self.end_headers()
                self.wfile.write(cause.encode())
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET

    try:
        server = Server((address.host, address.port), Handler)
    except OSError as error:
        raise SettingsError(f"cannot listen on {address}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
