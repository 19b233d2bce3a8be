"""An S3 server of the test's own."""

import urllib.request

from tests.support.processes import Server, free_port

KEYS = {"AWS_ACCESS_KEY_ID": "farm", "AWS_SECRET_ACCESS_KEY": "seaweed-secret"}


class Seaweed(Server):
    """SeaweedFS on loopback. `variables` lead a process to it, and a bucket appears when it is written to."""

    def __init__(self, folder):
        folder.mkdir()
        flags = ["-s3", f"-dir={folder}", "-ip=127.0.0.1", "-master.telemetry=false", "-master.peers=none"]
        flags += ["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=1024", "-volume.max=100"]
        flags += [f"-{part}.localSocket={folder}/{part}" for part in ("filer", "s3")]
        for part in ("master", "volume", "filer", "s3"):
            flags += [f"-{part}.port.grpc={free_port()}", f"-{part}.port={(port := free_port())}"]
        self.variables = KEYS | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}
        super().__init__(["weed", "server", *flags], folder / "log", KEYS)
        self.wait_until(self._answers, "S3 to answer")

    def _answers(self):
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return opener.open(f"{self.variables['AWS_ENDPOINT_URL']}/status", timeout=5).status == 200
        except OSError:
            return False
