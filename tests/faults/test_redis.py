"""A farm on a Redis as an operator runs it: passwords, TLS, a Sentinel, and a cache of its own."""

from contextlib import ExitStack
from urllib.parse import quote

import pytest
import redis
import trustme

from hintfarm import Client
from tests.faults.sentinel import SERVICE, SentinelServer
from tests.faults.work import TARGETS, events, tiny
from tests.support.processes import free_port, hintfarm_server
from tests.support.redis import RedisServer

PASSWORD = "open/sesame@1"


def tls_settings(folder):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "own.pem")
    own = {"tls-cert-file": folder / "own.pem", "tls-key-file": folder / "own.pem"}
    return own | {"tls-ca-cert-file": folder / "ca.pem", "tls-replication": "yes", "requirepass": PASSWORD}


@pytest.mark.slow
def test_a_farm_follows_a_failover_over_tls_and_logs_no_password(tmp_path):
    settings = tls_settings(tmp_path)
    flags = [word for name, value in settings.items() for word in (f"--{name}", value)]
    lines = [f"{name} {value}" for name, value in settings.items()]
    first, second, watch, cache = (free_port() for _ in range(4))
    secret = quote(PASSWORD, safe="")
    files = f"ssl_ca_certs={tmp_path}/ca.pem&ssl_certfile={tmp_path}/own.pem&ssl_keyfile={tmp_path}/own.pem"
    env = {
        "HINTFARM_REDIS": f"rediss+sentinel://:{secret}@127.0.0.1:{watch}/{SERVICE}/2?{files}"
        f"&sentinel_password={secret}",
        "HINTFARM_CACHE_REDIS": f"rediss://:{secret}@127.0.0.1:{cache}?{files}",
        # Another program's, which Celery would prefer to the settings that it is given.
        "CELERY_BROKER_URL": "memory://",
    }
    address, health = f"unix:{tmp_path}/gateway", tmp_path / "health"
    with ExitStack() as stack:
        run = stack.enter_context
        master = run(RedisServer(*flags, "--tls-port", first, "--repl-diskless-sync-delay", 0))
        follows = ("--replicaof", "127.0.0.1", first, "--masterauth", PASSWORD)
        replica = run(RedisServer(*flags, "--tls-port", second, *follows))
        run(RedisServer(*flags, "--tls-port", cache, "--maxmemory-policy", "noeviction"))
        with redis.Redis.from_url(replica.url, password=PASSWORD) as link:
            replica.wait_until(lambda: link.info()["master_link_status"] == "up", "the replica to follow")
        lines += ["port 0", "bind 127.0.0.1", f"tls-port {watch}", f"sentinel auth-pass {SERVICE} {PASSWORD}"]
        sentinel = run(SentinelServer(("127.0.0.1", first), 1, *lines))
        sentinel.client = run(redis.Redis.from_url(sentinel.url, password=PASSWORD, protocol=2))
        gateway = run(hintfarm_server("gateway", "--listen", address, log=tmp_path / "gateway.log", env=env))
        options = ("--slots", 1, "--scratch", tmp_path, "--health-file", health, "--allow-unconfined")
        worker = run(hintfarm_server("worker", *options, log=tmp_path / "worker.log", env=env))
        worker.wait_until(health.exists, "the worker to be healthy")
        client = run(Client(address, connect_timeout=120, retry_timeout=120))
        assert client.compile(tiny(1), TARGETS, deadline=120)[0].ok

        sentinel.wait_until_able_to_fail_over()
        master.kill()
        assert client.compile(tiny(2), TARGETS, deadline=120)[0].ok
        assert sentinel.master()["port"] == second
        assert client.compile(tiny(1), TARGETS, deadline=120)[0].cached

        assert worker.stop() == 0
        assert not health.exists()
    for server in (gateway, worker):
        assert "sesame" not in server.output()
        assert len(events(server)) == len(server.output().splitlines())
        assert any("noeviction" in event["event"] for event in events(server))
