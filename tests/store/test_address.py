import pytest
from hypothesis import given, strategies

from hintfarm_store.address import Address


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("redis://host", {"hosts": (("host", 6379),), "db": 0, "tls": None, "login": {}}),
        (" REDIS://[::1]:7000/3\n", {"hosts": (("::1", 7000),), "db": 3}),
        ("redis://me:p%40ss@host", {"login": {"username": "me", "password": "p@ss"}}),
        ("rediss://host?ssl_ca_certs=/ca.pem", {"tls": {"ssl_ca_certs": "/ca.pem"}}),
        ("unix:///run/my%20redis.sock?db=2", {"path": "/run/my redis.sock", "db": 2, "hosts": ()}),
        (
            "rediss+sentinel://:a@one,two:5000/farm/1?sentinel_password=b",
            {"hosts": (("one", 26379), ("two", 5000)), "service": "farm", "db": 1, "tls": {}}
            | {"login": {"password": "a"}, "sentinel_login": {"password": "b"}},
        ),
    ],
)
def test_each_form_of_url_is_read(url, expected):
    assert vars(Address.parse(url)).items() >= expected.items()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("host:6379", "must start with"),
        ("redis://:secret@", "no host"),
        ("redis://:secret/1@host", "no host"),
        ("redis://me:secret#1@host", "percent-encode"),
        ("redis://:secret@host:port", "port"),
        ("redis://:secret@host/zero", "database"),
        ("redis://:secret@host?colour=red", "may set only"),
        ("redis://:secret@host?ssl_ca_certs=x", "need rediss"),
        ("unix://relative.sock", "absolute"),
        ("redis+sentinel://:secret@host", "name the service"),
    ],
)
def test_a_mistake_is_named_and_the_password_is_not(url, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        Address.parse(url)
    assert "secret" not in str(caught.value)


def test_printing_shows_no_password():
    address = Address.parse("redis+sentinel://me:secret@host/farm?sentinel_password=secret")
    assert str(address) == "host:26379/farm"
    assert "secret" not in repr(address)


@given(
    strategies.sampled_from(["redis://", "unix://", "rediss+sentinel://"]),
    strategies.text("ab1:/@,?=&#%[]. "),
)
def test_any_text_is_an_address_or_a_stated_mistake(scheme, rest):
    try:
        address = Address.parse(scheme + rest)
    except ValueError as error:
        assert str(error).startswith("not a valid Redis URL: ")
    else:
        assert address.hosts or address.path
