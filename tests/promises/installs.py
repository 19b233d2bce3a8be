"""Today's code and each release's, as things that a test can run."""

import gzip
import json
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.support.cli import environment
from tests.support.farm import is_serving
from tests.support.processes import free_port, hintfarm_server
from tests.support.redis import RedisServer

HERE = Path(__file__).parent
RELEASES = sorted((HERE / "releases").iterdir())
# Of the tenant `serving` in a release's inputs/tenants.toml.
TOKEN = "serving-token"


class Install:
    """Runs today's code."""

    def __init__(self, scratch):
        self.scratch = scratch
        self.variables = {"HINTFARM_HOME": str(scratch / "home")}

    def python(self, *arguments, status=0, **variables):
        """Run Python, check its exit status, and return its standard output."""
        command = [sys.executable, "-P", *map(str, arguments)]
        env = environment(**self.variables | variables)
        done = subprocess.run(command, cwd=self.scratch, env=env, capture_output=True, text=True, timeout=200)
        assert done.returncode == status, f"{arguments}\n{done.stdout}{done.stderr}"
        return done.stdout

    def cli(self, *arguments, **keywords):
        return self.python("-m", "hintfarm", *arguments, **keywords)

    def gateway(self, stack, redis, *flags):
        """Start a gateway that ends with the ExitStack, and return its address."""
        address = f"127.0.0.1:{free_port()}"
        server = self._server(stack, "gateway", "--redis", redis.url, "--listen", address, *flags)
        server.wait_until(lambda: is_serving(address), "the gateway to serve")
        return f"grpc://{address}"

    def worker(self, stack, redis):
        """Start a worker that ends with the ExitStack, and wait until it has joined."""
        flags = ["--name", "worker", "--slots", 1, "--scratch", self.scratch]
        server = self._server(stack, "worker", "--redis", redis.url, *flags)
        server.wait_until(lambda: redis.client.keys("hintfarm:*:worker:worker"), "the worker to join")
        return server

    def _server(self, stack, *arguments):
        log = self.scratch / f"{arguments[0]}.log"
        return stack.enter_context(hintfarm_server(*arguments, log=log, env=self.variables))


class Release(Install):
    """Runs the wheel in a release's folder. It shadows today's packages, and uses today's dependencies."""

    def __init__(self, scratch, folder):
        super().__init__(scratch)
        self.folder, self.inputs, self.site = folder, folder / "inputs", scratch / "site"
        [wheel] = folder.glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(self.site)
        self.variables["PYTHONPATH"] = str(self.site)
        assert self.python("-c", "import hintfarm; print(hintfarm.__file__)").startswith(str(self.site))

    @property
    def recorded(self):
        """What the release's client was told about the data in its Redis."""
        return json.loads((self.folder / "redis.json").read_text())

    def recorded_redis(self):
        """Start a Redis on a copy of the append-only file that the release left."""
        aof = gzip.decompress((self.folder / "appendonly.aof.gz").read_bytes())

        class Restored(RedisServer):
            def start(self):
                (self.folder / "appendonly.aof").write_bytes(aof)
                super().start()

        return Restored()


def lost(old, new, path=""):
    """List the values of `old` that `new` lacks or has changed. Its dictionaries may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        missing = [f"{path}/{key} is gone" for key in old if key not in new]
        return missing + [x for key in old if key in new for x in lost(old[key], new[key], f"{path}/{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [x for i, pair in enumerate(zip(old, new, strict=True)) for x in lost(*pair, f"{path}/{i}")]
    return [] if old == new else [f"{path} was {old!r}, and is {new!r}"]
