"""Saturates a Redis with a farm's recorded traffic, which a machine with few cores cannot do with the farm.

Each of several connections sends the whole recording to a database of its own, a command at a time.
"""

import codecs
import re
import selectors
import socket
import threading
import time
from typing import NamedTuple

import hiredis
import redis

from hintfarm_store.schema import CACHE_SCRIPTS, COUNTERS, DEFAULT_TIMING, PREFIX, jobs_scripts
from tests.support.redis import RedisServer

COPIES = 12
_WORD = re.compile(rb'"((?:[^"\\]|\\.)*)"')


class Recorder(threading.Thread):
    """Records what clients send to a Redis, until it closes."""

    def __init__(self, server: RedisServer) -> None:
        super().__init__(daemon=True)
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(str(server.folder / "socket"))
        self._socket.sendall(b"MONITOR\r\n")
        self._lines: list[bytes] = []
        self.start()

    def run(self) -> None:
        self._lines = [line for line in self._socket.makefile("rb") if b" lua] " not in line[:40]]

    def commands(self) -> list[tuple[bytes, ...]]:
        self.join()
        commands = [
            tuple(codecs.escape_decode(word)[0] for word in _WORD.findall(line)) for line in self._lines
        ]
        # In a replay no other client could end the wait.
        return [(b"LPOP", each[1]) if each[0] == b"BLPOP" else each for each in commands if each]


class Saturated(NamedTuple):
    jobs: float
    commands: int
    seconds: float
    cpu_seconds: float


def replay(commands: list[tuple[bytes, ...]], settings: tuple[str, ...]) -> Saturated:
    # The scripts are loaded beforehand, and a connection that has subscribed takes no other command.
    packed = [hiredis.pack_command(each) for each in commands if each[0] not in (b"EVAL", b"SUBSCRIBE")]
    with RedisServer(*settings) as server, selectors.DefaultSelector() as selector:
        for scripts in (jobs_scripts(DEFAULT_TIMING), CACHE_SCRIPTS):
            for operation in re.findall(r"function operations\.(\w+)", scripts.whole):
                server.client.script_load(scripts[operation].text)
        before, start = server.client.info(), time.monotonic()
        for database in range(COPIES):
            connection = socket.socket(socket.AF_UNIX)
            connection.connect(str(server.folder / "socket"))
            connection.sendall(hiredis.pack_command(("SELECT", database)))
            selector.register(connection, selectors.EVENT_READ, (hiredis.Reader(), iter(packed)))
        while selector.get_map():
            for key, _ in selector.select():
                reader, following = key.data
                reader.feed(key.fileobj.recv(2**16))
                if (answer := reader.gets()) is False:
                    continue
                if isinstance(answer, Exception):
                    raise answer
                if command := next(following, None):
                    key.fileobj.sendall(command)
                else:
                    selector.unregister(key.fileobj).fileobj.close()
        seconds, after = time.monotonic() - start, server.client.info()
        copies = [redis.Redis.from_url(server.url, db=database) for database in range(COPIES)]
        # What is counted has ended, so a replay that went astray would show as slow.
        jobs = sum(
            float(each.hget(COUNTERS, "jobs|accepted")) - each.hlen(f"{PREFIX}flights") for each in copies
        )
    cpu = sum(after[name] - before[name] for name in ("used_cpu_sys", "used_cpu_user"))
    return Saturated(
        jobs, after["total_commands_processed"] - before["total_commands_processed"], seconds, cpu
    )
