"""Reads the tenants file, which says who may call, with which credentials, and within which limits."""

import hashlib
import math
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hintfarm_gateway.caller import Caller, RateLimit
from hintfarm_gateway.errors import SettingsError, UnauthenticatedError

FORMAT_VERSION = 1
# A tenant's name is part of its Redis keys.
TENANT_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")
_DEFAULTS: dict[str, Any] = {
    "token_sha256": [],
    "certificates": [],
    "operator": False,
    "requests_per_second": 1000,
    "jobs_in_flight": 2000,
}


class Tenants:
    """Finds the caller behind a credential. Holds hashes of tokens only, so the file is no secret."""

    def __init__(self) -> None:
        self._by_token: dict[str, Caller] = {}
        self._by_certificate: dict[str, Caller] = {}

    @classmethod
    def read(cls, path: Path) -> "Tenants":
        tenants = cls()
        try:
            for name, table in _tenant_tables(tomllib.loads(path.read_text(encoding="utf-8-sig"))).items():
                tenants._add(name, table)
        except UnicodeError:
            raise SettingsError(f"{path}: save the tenants file as UTF-8") from None
        except (OSError, ValueError) as error:
            raise SettingsError(f"{path}: {error}") from None
        return tenants

    @property
    def has_tokens(self) -> bool:
        return bool(self._by_token)

    def with_token(self, token: str) -> Caller:
        # The time that this look-up takes depends on the hash, which tells nothing about a token.
        if caller := self._by_token.get(hashlib.sha256(token.encode(errors="replace")).hexdigest()):
            return caller
        raise UnauthenticatedError("the farm does not know this token")

    def with_certificate(self, names: Iterable[str]) -> Caller:
        """Return the tenant of the first name that has one. TLS has already verified the certificate."""
        for name in names:
            if caller := self._by_certificate.get(name):
                return caller
        raise UnauthenticatedError(
            "this farm needs a bearer token (HINTFARM_TOKEN) or a client certificate that names a tenant"
        )

    def _add(self, name: str, table: object) -> None:
        if not TENANT_NAME.fullmatch(name):
            raise ValueError(f"tenant {name!r}: a name has up to 63 of a-z, 0-9, - and _")
        try:
            fields = _checked(table)
            caller = Caller(
                name, fields["operator"], RateLimit(fields["requests_per_second"]), fields["jobs_in_flight"]
            )
            _assign(self._by_token, (text.lower() for text in fields["token_sha256"]), caller, "token")
            _assign(self._by_certificate, fields["certificates"], caller, "certificate name")
        except ValueError as error:
            raise ValueError(f"tenants.{name}: {error}") from None


def _tenant_tables(document: dict[str, Any]) -> dict[str, object]:
    if document.get("version") != FORMAT_VERSION:
        raise ValueError(f"this hintfarm reads tenants files that start with `version = {FORMAT_VERSION}`")
    _refuse_unknown(document, ("version", "tenants"))
    tables = document.get("tenants")
    if not tables or not isinstance(tables, dict):
        raise ValueError("add a [tenants.NAME] table for each tenant")
    return tables


def _checked(table: object) -> dict[str, Any]:
    """Fill in the defaults. No message repeats a value, which might be a token put here by mistake."""
    if not isinstance(table, dict):
        raise ValueError("must be a table")
    _refuse_unknown(table, _DEFAULTS)
    fields = _DEFAULTS | table
    for key in ("token_sha256", "certificates"):
        if not isinstance(fields[key], list) or not all(isinstance(x, str) and x for x in fields[key]):
            raise ValueError(f'{key} must be a list of strings, such as ["…"]')
    if not all(re.fullmatch(r"[0-9a-fA-F]{64}", text) for text in fields["token_sha256"]):
        raise ValueError('token_sha256 holds hashes, not tokens: use `printf %s "$TOKEN" | sha256sum`')
    if not fields["token_sha256"] and not fields["certificates"]:
        raise ValueError("needs token_sha256 or certificates")
    if not isinstance(fields["operator"], bool):
        raise ValueError("operator must be true or false")
    rate, jobs = fields["requests_per_second"], fields["jobs_in_flight"]
    if type(rate) not in (int, float) or not 0 < rate < math.inf:
        raise ValueError("requests_per_second must be a number above 0")
    if type(jobs) is not int or jobs < 1:
        raise ValueError("jobs_in_flight must be a whole number above 0")
    return fields


def _refuse_unknown(table: dict[str, Any], known: Iterable[str]) -> None:
    if unknown := table.keys() - known:
        raise ValueError(f"unknown key {min(unknown)!r}; the keys are {', '.join(known)}")


def _assign(owners: dict[str, Caller], credentials: Iterable[str], caller: Caller, noun: str) -> None:
    for credential in credentials:
        if (owner := owners.setdefault(credential, caller)) is not caller:
            raise ValueError(f"shares a {noun} with tenants.{owner.tenant}")
