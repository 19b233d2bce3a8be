"""Holds a gateway's settings, and validates them together before it listens."""

import ipaddress
import os
import re
import ssl
from dataclasses import dataclass
from pathlib import Path

from hintfarm_gateway.errors import SettingsError
from hintfarm_gateway.tenants import Tenants

_UNIX_PATH_BYTES = 107


@dataclass(frozen=True)
class Address:
    """A host and a port, or the path of a Unix socket."""

    host: str = ""
    port: int = 0
    path: str = ""

    @classmethod
    def parse(cls, text: str) -> "Address":
        if unix := re.fullmatch(r"unix:(?://(?=/))?(.+)", text):
            if len(os.fsencode(unix[1])) > _UNIX_PATH_BYTES:
                raise SettingsError(f"{text}: the path of a Unix socket holds {_UNIX_PATH_BYTES} bytes")
            return cls(path=unix[1])
        tcp = re.fullmatch(r"(?:\[(?P<v6>[\w:.%]+)\]|(?P<host>[\w.-]+)):(?P<port>\d{1,5})", text, re.ASCII)
        if tcp is None or int(tcp["port"]) > 65535:
            raise SettingsError(f"{text!r} is no address: write HOST:PORT, [IPV6]:PORT or unix:PATH")
        return cls(host=tcp["v6"] or tcp["host"], port=int(tcp["port"]))

    @property
    def local(self) -> bool:
        """Say whether only this machine can connect."""
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return bool(self.path) or self.host.lower() == "localhost"

    def __str__(self) -> str:
        if self.path:
            return f"unix:{self.path}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Tls:
    certificate: Path
    key: Path
    client_ca: Path | None = None

    def __post_init__(self) -> None:
        # gRPC reports any fault in these files as a port that it could not bind.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            raise SettingsError(
                f"--tls-cert {self.certificate} and --tls-key {self.key} must be a PEM certificate and its "
                f"unencrypted key: {error}"
            ) from None
        if self.client_ca:
            try:
                context.load_verify_locations(self.client_ca)
            except OSError as error:
                raise SettingsError(f"--tls-client-ca {self.client_ca} must be PEM: {error}") from None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The flags of `hintfarm gateway`, where each is described and has its default."""

    listen: Address
    admin_listen: Address | None
    tls: Tls | None
    tenants: Tenants | None
    insecure: bool
    max_queue: int
    batch_window: int
    default_timeout: float
    max_timeout: float
    drain_seconds: float
    exit_when_idle: float | None

    def __post_init__(self) -> None:
        verifies_certificates = self.tls is not None and self.tls.client_ca is not None
        if not (self.listen.local or self.insecure or (self.tls and self.tenants)):
            raise SettingsError(
                f"{self.listen} can be reached from other machines, so it needs TLS (--tls-cert, --tls-key) "
                "and authentication (--tenants); --insecure serves without them"
            )
        if verifies_certificates and not self.tenants:
            raise SettingsError("--tls-client-ca needs --tenants, which says whose each certificate is")
        if self.tenants and not self.tenants.has_tokens and not verifies_certificates:
            raise SettingsError("no tenant has a token, and certificates are read only with --tls-client-ca")
        if self.admin_listen and self.admin_listen.path:
            raise SettingsError("--admin-listen takes HOST:PORT")
        if self.default_timeout > self.max_timeout:
            raise SettingsError(
                f"--default-timeout {self.default_timeout:g} is above --max-timeout {self.max_timeout:g}"
            )
