"""Addresses, tokens and certificates."""

import hashlib

import pytest
import trustme

import hintfarm
from hintfarm._address import Address, Credentials, parse_addresses
from tests.support.cli import DISPATCH, run_cli


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("farm", Address("farm:7411", tls=False, local=False)),
        (" farm.example:1/ ", Address("farm.example:1", tls=False, local=False)),
        ("GRPCS://farm:443", Address("farm:443", tls=True, local=False)),
        ("https://farm:443", Address("farm:443", tls=True, local=False)),
        ("http://localhost:9", Address("localhost:9", tls=False, local=True)),
        ("dns:///farm:9", Address("farm:9", tls=False, local=False)),
        ("[::1]:9", Address("[::1]:9", tls=False, local=True)),
        ("/run/farm.sock", Address("unix:/run/farm.sock", tls=False, local=True)),
    ],
)
def test_an_address_is_read_as_users_write_it(text, address):
    assert parse_addresses(text, Credentials()) == [address]


@pytest.mark.parametrize("text", ["", ",", "farm:0", "farm:65536", "farm:port", "redis://farm:1", "a b"])
def test_a_malformed_address_is_refused(text):
    with pytest.raises(hintfarm.RequestError, match="address"):
        parse_addresses(text, Credentials())


def test_a_token_crosses_a_network_in_the_clear_only_when_the_address_says_so():
    with pytest.raises(hintfarm.RequestError, match="grpcs://farm:1") as raised:
        parse_addresses("farm:1", Credentials("secret"))
    assert "secret" not in str(raised.value)
    allowed = parse_addresses("grpc://farm:1,grpcs://farm:1,127.0.0.1:1", Credentials("secret"))
    assert [address.tls for address in allowed] == [False, True, False]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"token": "two words"}, "printable"),
        ({"tls_ca": DISPATCH}, "not a PEM"),
        ({"tls_key": "absent"}, "absent"),
    ],
)
def test_unusable_credentials_are_named(settings, words):
    with pytest.raises(hintfarm.RequestError, match=words):
        hintfarm.Client("127.0.0.1:1", **settings)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
    for name, identity in (
        ("gateway", "127.0.0.1"),
        ("caller", "caller.example"),
        ("stranger", "who.example"),
    ):
        issued = authority.issue_cert(identity)
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    token = hashlib.sha256(b"secret").hexdigest()
    tenant = f'token_sha256 = ["{token}"]\ncertificates = ["caller.example"]'
    (folder / "tenants.toml").write_text(f"version = 1\n[tenants.team]\n{tenant}\n")
    return folder


@pytest.fixture(scope="module")
def guarded(farm, keys):
    tls = (
        "--tls-cert",
        keys / "gateway.pem",
        "--tls-key",
        keys / "gateway.key",
        "--tls-client-ca",
        keys / "ca.pem",
    )
    gateway = farm.add_gateway(*tls, "--tenants", keys / "tenants.toml")
    yield gateway.address
    farm.remove(gateway)


def holder(keys, name):
    return {"tls_ca": keys / "ca.pem", "tls_cert": keys / f"{name}.pem", "tls_key": keys / f"{name}.key"}


def test_a_certificate_or_a_token_admits_a_caller(guarded, keys):
    with hintfarm.Client(guarded, **holder(keys, "caller")) as client:
        assert client.compile(DISPATCH, ["gfx942"]).ok
    with hintfarm.Client(guarded, **holder(keys, "stranger"), token="secret\n") as client:
        assert client.compile(DISPATCH, ["gfx942"])[0].cached
    with hintfarm.Client(guarded, **holder(keys, "stranger")) as client, pytest.raises(hintfarm.AccessError):
        client.status()


def test_a_gateway_of_another_authority_is_not_trusted(guarded, keys):
    settings = holder(keys, "caller") | {"tls_ca": keys / "other-ca.pem"}
    with (
        hintfarm.Client(guarded, **settings, connect_timeout=0) as client,
        pytest.raises(hintfarm.UnavailableError, match=r"(?i)certificate"),
    ):
        client.status(deadline=30)


@pytest.mark.parametrize("trusted", [True, False], ids=["no certificate", "no TLS"])
def test_a_refused_handshake_is_given_up_without_the_long_patience(guarded, keys, trusted):
    ca = keys / "ca.pem" if trusted else None
    with (
        hintfarm.Client(guarded, tls_ca=ca, connect_timeout=0.2, retry_timeout=10**6) as client,
        pytest.raises(hintfarm.UnavailableError),
    ):
        client.status(deadline=30)


@pytest.mark.parametrize(("token", "status"), [("secret", 0), ("wrong", 2)])
def test_the_command_takes_credentials_from_the_environment(guarded, keys, token, status, tmp_path):
    variables = {f"HINTFARM_{name.upper()}": path for name, path in holder(keys, "stranger").items()}
    ran = run_cli("targets", cwd=tmp_path, HINTFARM_SERVER=guarded, HINTFARM_TOKEN=token, **variables)
    assert ran.returncode == status, ran.stderr
