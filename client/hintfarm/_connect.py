"""Resolves a client's arguments and environment to the farm that it calls."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypedDict

from hintfarm._address import Address, Credentials, parse_addresses, read_credentials
from hintfarm._retry import Connection
from hintfarm._session import Session
from hintfarm._transport import Transport

_File = str | os.PathLike[str] | None


class Settings(TypedDict, total=False):
    """Lists the keyword arguments of Client and AsyncClient."""

    # A bearer token. The default is HINTFARM_TOKEN.
    token: str | None
    # PEM files: the authority to trust, and the caller's own certificate and key. Any of them turns TLS on.
    # The defaults are HINTFARM_TLS_CA, HINTFARM_TLS_CERT and HINTFARM_TLS_KEY.
    tls_ca: _File
    tls_cert: _File
    tls_key: _File
    # The seconds to keep trying a farm that this client has never reached.
    connect_timeout: float
    # The seconds to keep trying a farm that has gone away.
    retry_timeout: float


class Destination(NamedTuple):
    addresses: list[Address]
    credentials: Credentials
    connect_timeout: float
    retry_timeout: float
    # These two are set for the private farm. `restart` accepts a running farm of any installation, so that
    # two callers with different installations do not keep replacing each other's farm.
    start: Callable[[], object] | None = None
    restart: Callable[[], object] | None = None

    def session(self, transport: Transport) -> Session:
        return Session(Connection(transport, self.connect_timeout, self.retry_timeout, self.restart))


def destination(
    address: str | Sequence[str] | None,
    *,
    token: str | None = None,
    tls_ca: _File = None,
    tls_cert: _File = None,
    tls_key: _File = None,
    connect_timeout: float = 5,
    retry_timeout: float = 60,
) -> Destination:
    if address is None and (address := os.environ.get("HINTFARM_SERVER") or None) is None:
        from hintfarm._local_farm.directory import FarmDirectory
        from hintfarm._local_farm.launcher import ensure_running

        directory = FarmDirectory.of_user()
        own = [Address(directory.address, tls=False, local=True)]
        start, restart = partial(ensure_running, directory), partial(ensure_running, directory, replace=False)
        return Destination(own, Credentials(), connect_timeout, retry_timeout, start, restart)
    credentials = read_credentials(token, tls_ca, tls_cert, tls_key)
    return Destination(parse_addresses(address, credentials), credentials, connect_timeout, retry_timeout)
