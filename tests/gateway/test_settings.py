import hashlib
import socket

import pytest
import trustme

from hintfarm_cli import run
from hintfarm_gateway.errors import SettingsError, UnauthenticatedError
from hintfarm_gateway.settings import Address
from hintfarm_gateway.tenants import Tenants
from tests.support.processes import hintfarm_server

HASH = hashlib.sha256(b"secret").hexdigest()
TENANTS = f'version = 1\n[tenants.serving]\ntoken_sha256 = ["{HASH}"]\n'


@pytest.fixture
def refusal(monkeypatch, capsys):
    """Give the message with which `hintfarm gateway` refuses flags. It never gets to listen."""
    monkeypatch.setattr("hintfarm_cli.gateway.configure_logging", lambda *_: None)
    monkeypatch.setattr("hintfarm_gateway.server.run", lambda *_: None)

    def refusal_of(*flags):
        status = run(["gateway", *map(str, flags)])
        message = capsys.readouterr().err
        assert status == (2 if message else 0)
        return message

    return refusal_of


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    authority = trustme.CA()
    certificate = authority.issue_cert("localhost")
    certificate.cert_chain_pems[0].write_to_path("cert")
    certificate.private_key_pem.write_to_path("key")
    authority.private_key_pem.write_to_path("other-key")
    (tmp_path / "tenants").write_text(TENANTS)
    (tmp_path / "certificates").write_text('version = 1\n[tenants.a]\ncertificates = ["a.test"]\n')


@pytest.mark.parametrize(
    ("text", "local"),
    [
        *((text, True) for text in ("127.0.0.1:1", "127.9.9.9:1", "localhost:1", "[::1]:1", "unix:a b")),
        *((text, False) for text in ("0.0.0.0:1", "[::]:1", "192.0.2.1:1", "localhost.test:1")),
    ],
)
def test_only_loopback_and_unix_sockets_are_local(text, local):
    address = Address.parse(text)
    assert (address.local, str(address)) == (local, text)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--listen 0.0.0.0:7411", "needs TLS"),
        ("--listen 0.0.0.0:7411 --tenants tenants", "needs TLS"),
        ("--listen 0.0.0.0:7411 --tls-cert cert --tls-key key", "authentication"),
        ("--listen 7411", "HOST:PORT"),
        ("--listen localhost:70000", "HOST:PORT"),
        ("--listen unix:" + "x" * 108, "107 bytes"),
        ("--tls-cert cert", "both"),
        ("--tls-cert cert --tls-key other-key", "its unencrypted key"),
        ("--tls-cert cert --tls-key key --tls-client-ca cert", "needs --tenants"),
        ("--tls-cert cert --tls-key key --tls-client-ca tenants --tenants tenants", "must be PEM"),
        ("--tenants certificates", "only with --tls-client-ca"),
        ("--tenants absent", "does not exist"),
        ("--default-timeout 100 --max-timeout 10", "above --max-timeout"),
        ("--max-timeout nan", "not a number"),
        ("--batch-window 0", "--batch-window"),
        ("--redis http://localhost", "--redis"),
    ],
)
def test_wrong_settings_are_refused_at_start(refusal, files, flags, words):
    assert words in refusal(*flags.split())


@pytest.mark.parametrize("flags", ["--insecure", "--tls-cert cert --tls-key key --tenants tenants"])
def test_a_network_is_served_with_tls_and_tenants_or_a_switch(refusal, files, flags):
    assert refusal("--listen", "0.0.0.0:7411", *flags.split()) == ""


def test_settings_come_from_the_environment_too(refusal, monkeypatch):
    monkeypatch.setenv("HINTFARM_LISTEN", "0.0.0.0:7411")
    assert "needs TLS" in refusal()
    monkeypatch.setenv("HINTFARM_INSECURE", "true")
    assert refusal() == ""


@pytest.mark.parametrize("kind", ["port", "name", "socket"])
def test_an_address_in_use_is_never_shared(tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    if kind == "socket":
        taken, address = socket.create_server("taken", family=socket.AF_UNIX), "unix:taken"
    else:
        taken = socket.create_server(("127.0.0.1", 0), reuse_port=True)
        address = f"{'localhost' if kind == 'name' else '127.0.0.1'}:{taken.getsockname()[1]}"
    flags = ["--listen", address, "--redis", f"unix://{tmp_path}/none"]
    with taken, hintfarm_server("gateway", *flags, log=tmp_path / "log") as gateway:
        assert gateway.process.wait(60) == 2
    assert f"cannot listen on {address}: Address already in use" in gateway.output()


def test_a_tenants_file_is_read_as_windows_saves_it(tmp_path):
    path = tmp_path / "tenants.toml"
    path.write_text(TENANTS.replace(HASH, HASH.upper()), encoding="utf-8-sig", newline="\r\n")
    tenants = Tenants.read(path)
    caller = tenants.with_token("secret")
    assert (caller.tenant, caller.operator, caller.jobs_in_flight) == ("serving", False, 2000)
    with pytest.raises(UnauthenticatedError):
        tenants.with_token(HASH)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TENANTS.replace("version = 1", "version = 2"), "version = 1"),
        ("version = 1", "[tenants.NAME]"),
        ("version = \n", "line 1"),
        (TENANTS.replace("serving", '"a:b"'), "a name has"),
        (TENANTS.replace(HASH, "secret"), "hashes, not tokens"),
        (TENANTS.replace(f'["{HASH}"]', f'"{HASH}"'), "must be a list"),
        (TENANTS.replace(f'"{HASH}"', ""), "needs token_sha256"),
        (TENANTS + 'token = "secret"', "tenants.serving: unknown key 'token'"),
        (TENANTS + 'operator = "false"', "true or false"),
        (TENANTS + "requests_per_second = nan", "above 0"),
        (TENANTS + "jobs_in_flight = 0.5", "whole number"),
        (TENANTS + f'[tenants.other]\ntoken_sha256 = ["{HASH}"]', "shares a token with tenants.serving"),
    ],
)
def test_a_mistake_in_a_tenants_file_is_named_and_no_secret_is(tmp_path, text, words):
    path = tmp_path / "tenants.toml"
    path.write_text(text)
    with pytest.raises(SettingsError) as caught:
        Tenants.read(path)
    message = str(caught.value).removeprefix(str(path))
    assert words in message
    assert "secret" not in message
