"""Parses a Redis URL."""

from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlsplit, urlunsplit

from redis.connection import parse_url

_SCHEMES = ("redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel")
_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_TLS = (*_FILES, "ssl_cert_reqs", "ssl_check_hostname")
_LOGIN = ("username", "password")
_MALFORMED = "its port and database must be numbers; percent-encode any of `/?#@[]` in its password"
_OPTIONS = ("db", *_LOGIN, *_TLS, "sentinel_username", "sentinel_password")


@dataclass(frozen=True)
class Address:
    """A parsed Redis URL. Printing it shows no password."""

    # The server, or its Sentinels. Empty for a Unix socket.
    hosts: tuple[tuple[str, int], ...]
    path: str
    # The name that the Sentinels know the server by, if there are any.
    service: str
    db: int
    # Keyword arguments for redis-py. `tls` is None for a plain connection.
    tls: dict[str, Any] | None = field(repr=False)
    login: dict[str, str] = field(repr=False)
    sentinel_login: dict[str, str] = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        """Parse a URL. Raises ValueError with a message that never quotes it, as it may hold a password."""
        try:
            return cls._parse(url.strip())
        except ValueError as error:
            # The parser's own messages can quote a piece of a password.
            detail = error if isinstance(error, _UrlError) else _MALFORMED
            raise ValueError(f"not a valid Redis URL: {detail}") from None

    @classmethod
    def _parse(cls, url: str) -> Self:
        scheme, _, rest = url.partition("://")
        if (scheme := scheme.lower()) not in _SCHEMES:
            raise _UrlError(f"it must start with one of {', '.join(f'{each}://' for each in _SCHEMES)}")
        parts = urlsplit(f"//{rest}")
        login, at, authority = parts.netloc.rpartition("@")
        options = parse_url(urlunsplit(("redis", f"{login}{at}host", "", parts.query, "")))  # type: ignore[no-untyped-call]
        hosts, path, service, db = [], "", "", parts.path.strip("/")
        if scheme == "unix":
            path, db = parse_url(f"unix://{authority}{parts.path}").get("path", ""), ""  # type: ignore[no-untyped-call]
            if authority or not path:
                raise _UrlError("a socket's path is absolute, as in unix:///run/redis.sock")
        elif scheme.endswith("+sentinel"):
            hosts = [_host(endpoint, 26379) for endpoint in authority.split(",")]
            service, _, db = db.partition("/")
            if not service:
                raise _UrlError("name the service, as in redis+sentinel://HOST:26379/SERVICE")
        else:
            hosts = [_host(authority, 6379)]
        secure = scheme.startswith("rediss")
        if not {"host", *_OPTIONS}.issuperset(options):
            raise _UrlError(f"its query may set only {', '.join(_OPTIONS)}")
        if not secure and options.keys() & _TLS:
            raise _UrlError("the ssl_ options need rediss://")
        return cls(
            hosts=tuple(hosts),
            path=path,
            service=service,
            db=int(db) if db else options.get("db", 0),
            tls={name: options[name] for name in _TLS if name in options} if secure else None,
            login={name: options[name] for name in _LOGIN if name in options},
            sentinel_login={name: value for name in _LOGIN if (value := options.get(f"sentinel_{name}"))},
        )

    @property
    def tls_options(self) -> dict[str, Any]:
        """Return the TLS keyword arguments for redis-py's `Redis` and `Sentinel`."""
        return {} if self.tls is None else {"ssl": True, **self.tls}

    @property
    def files(self) -> list[str]:
        return [self.tls_options[name] for name in _FILES if name in self.tls_options]

    def __str__(self) -> str:
        endpoint = self.path or ",".join(f"{host}:{port}" for host, port in self.hosts)
        return f"{endpoint}/{self.service}" if self.service else endpoint


class _UrlError(ValueError):
    pass


def _host(endpoint: str, default_port: int) -> tuple[str, int]:
    parts = urlsplit(f"//{endpoint}")
    if not parts.hostname:
        raise _UrlError("it names no host")
    return parts.hostname, parts.port or default_port
