"""Parses gateway addresses, and reads the caller's credentials."""

import ipaddress
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hintfarm_core.errors import RequestError

DEFAULT_PORT = 7411

_NETWORK = re.compile(
    r"((?P<scheme>grpcs?|https?)://|dns:///)?(?P<host>\[[0-9a-f:.]+\]|[\w.-]+)(:(?P<port>\d{1,5}))?/?",
    re.IGNORECASE | re.ASCII,
)


class Address(NamedTuple):
    """Names one gateway, or a DNS name for several."""

    # In gRPC's target syntax.
    target: str
    tls: bool
    # Nothing sent to it leaves this machine.
    local: bool


class Credentials(NamedTuple):
    token: str | None = None
    tls_ca: bytes | None = None
    tls_cert: bytes | None = None
    tls_key: bytes | None = None


def read_credentials(token: str | None, *tls_files: str | os.PathLike[str] | None) -> Credentials:
    """Read the CA, certificate and key files. An argument that is None comes from the environment."""
    token = (os.environ.get("HINTFARM_TOKEN", "") if token is None else token).strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise RequestError("a token has only printable ASCII characters, and no spaces")
    variables = ("HINTFARM_TLS_CA", "HINTFARM_TLS_CERT", "HINTFARM_TLS_KEY")
    ca, cert, key = (
        _pem(os.environ.get(name) if path is None else path)
        for path, name in zip(tls_files, variables, strict=True)
    )
    if (cert is None) != (key is None):
        raise RequestError("a client certificate needs its key: give both or neither")
    return Credentials(token or None, ca, cert, key)


def parse_addresses(addresses: str | Sequence[str], credentials: Credentials) -> list[Address]:
    texts = addresses.split(",") if isinstance(addresses, str) else addresses
    parsed = [_parse(text.strip(), credentials) for text in texts if text.strip()]
    if not parsed:
        raise RequestError("name at least one server address")
    return parsed


def _parse(text: str, credentials: Credentials) -> Address:
    tls = bool(credentials.tls_ca or credentials.tls_cert)
    if text.startswith(("unix:", "/")):
        return Address(text if text.startswith("unix:") else f"unix:{text}", tls, local=True)
    parts = _NETWORK.fullmatch(text)
    if parts is None or not 0 < int(parts["port"] or DEFAULT_PORT) < 2**16:
        raise RequestError(f"server address {text!r} is none of HOST:PORT, grpcs://HOST:PORT and unix:PATH")
    scheme = (parts["scheme"] or "").lower()
    if tls and scheme in ("grpc", "http"):
        raise RequestError(f"server address {text!r} says no TLS, but TLS files were given")
    target = f"{parts['host']}:{parts['port'] or DEFAULT_PORT}"
    address = Address(target, tls or scheme.endswith("s"), _is_loopback(parts["host"]))
    if credentials.token and not (address.tls or address.local or scheme):
        raise RequestError(
            f"the token would cross the network unencrypted; write grpcs://{target} for TLS, "
            f"or grpc://{target} if that is meant"
        )
    return address


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _pem(path: str | os.PathLike[str] | None) -> bytes | None:
    if not path:
        return None
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise RequestError(f"cannot read {path}: {error.strerror}") from error
    if b"-----BEGIN " not in data:
        raise RequestError(f"{path} is not a PEM file")
    return data
