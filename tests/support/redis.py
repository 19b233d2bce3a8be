"""A Redis of the test's own."""

import shutil
import tempfile
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.processes import Server


class RedisServer(Server):
    """Listens on a Unix socket, with AOF. `settings` are more of redis-server's arguments.

    Use it as a context manager. `kill()` and then `start()` is a restart with the same data.
    """

    def __init__(self, *settings, prefix=()):
        # pytest's folders can pass the 107 bytes that a socket's path holds.
        self.folder = Path(tempfile.mkdtemp(prefix="redis-"))
        path = self.folder / "socket"
        self.url = f"unix://{path}"
        self.client = redis.Redis(unix_socket_path=str(path), protocol=2, retry=Retry(NoBackoff(), 1))
        super().__init__([*prefix, "redis-server", *self.arguments(), *settings], self.folder / "log")

    def arguments(self):
        place = [
            "--port",
            0,
            "--bind",
            "127.0.0.1",
            "--unixsocket",
            self.folder / "socket",
            "--dir",
            self.folder,
        ]
        # Without fsync, Redis never puts a write off, so a killed server has lost nothing.
        storage = ["--save", "", "--appendonly", "yes", "--appendfsync", "no"]
        return [*place, *storage, "--maxmemory", "2gb", "--maxmemory-policy", "volatile-lru"]

    def start(self):
        super().start()
        self.wait_until(self._answers, "Redis to answer")

    def close(self):
        self.client.close()
        super().close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _answers(self):
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False
