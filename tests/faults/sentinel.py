"""A Redis Sentinel of the test's own."""

from tests.support.processes import wait_until
from tests.support.redis import RedisServer

SERVICE = "farm"


class SentinelServer(RedisServer):
    """`lines` are more of its configuration. Its `client` is on a Unix socket, as a RedisServer's is."""

    def __init__(self, master, quorum, *lines, prefix=()):
        self._lines = [
            "sentinel monitor {} {} {} {}".format(SERVICE, *master, quorum),
            f"sentinel down-after-milliseconds {SERVICE} 2000",
            f"sentinel failover-timeout {SERVICE} 5000",
            *lines,
        ]
        super().__init__(prefix=prefix)

    def arguments(self):
        file = self.folder / "sentinel.conf"
        file.write_text("\n".join([f"unixsocket {self.folder / 'socket'}", *self._lines]))
        return [file, "--sentinel", "--dir", self.folder]

    def master(self):
        return self.client.sentinel_master(SERVICE)

    def wait_until_able_to_fail_over(self, peers=0):
        def able():
            replicas = self.client.sentinel_slaves(SERVICE)
            linked = any(replica["master-link-status"] == "ok" for replica in replicas)
            return linked and self.master()["num-other-sentinels"] == peers

        wait_until(able, "the Sentinel to know the replica and its peers")
