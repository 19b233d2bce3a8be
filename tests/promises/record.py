"""Add a release to tests/promises/releases/, from a checkout of its commit.

    python3 scripts/run.py python -m tests.promises.record CHECKOUT VERSION

The promise tests run against every folder there. Never edit one after its release.

    inputs/              sources, a manifest and a tenants file. Copied from the newest release unless they
                         exist: put them there first, and extend them, if the release has new keys
    *.whl                the release's code
    protos.binpb         its protos, for `buf breaking`
    written/             a lock file, reports, a failure and a comparison that its command line wrote
    appendonly.aof.gz    its Redis, with cached results, blobs, and submissions in several states
    redis.json           the ids and results that its client was given
"""

import gzip
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.promises.installs import HERE, RELEASES, TOKEN, Release
from tests.support.processes import wait_until
from tests.support.redis import RedisServer

CENTURY_MS = 100 * 365 * 24 * 3_600_000


def write_files(release, farm):
    written, out = release.folder / "written", release.scratch / "out"
    release.cli("build", release.inputs / "build.toml", "-o", out, **farm)
    release.cli("compile", release.inputs / "broken.mlir", "-t", "gfx942", "-o", out, status=1, **farm)
    shutil.copytree(out, written, ignore=lambda parent, names: [n for n in names if is_binary(parent, n)])
    arms = ["-t", "gfx942", "--pipeline", "stock", "--pipeline", "ranges", "--hint", "grow:dim0=%4"]
    comparison = release.cli("compare", release.inputs / "program.mlir", *arms, "--json", **farm)
    (written / "comparison.json").write_text(comparison)


def is_binary(parent, name):
    return Path(parent, name).is_file() and not name.endswith((".json", ".lock"))


def save_redis(release, redis):
    """Save plain commands, which any Redis loads, and put each expiry off so that the data lasts."""
    client = redis.client
    for key in client.keys("*"):
        if client.pttl(key) > 0:
            client.pexpire(key, CENTURY_MS)
    client.config_set("aof-use-rdb-preamble", "no")
    client.bgrewriteaof()
    [base] = wait_until(lambda: list(redis.folder.glob("appendonlydir/*.base.aof")), "the rewrite")
    (release.folder / "appendonly.aof.gz").write_bytes(gzip.compress(base.read_bytes(), mtime=0))


def record(checkout, folder):
    if not (folder / "inputs").exists():
        shutil.copytree(RELEASES[-1] / "inputs", folder / "inputs")
    subprocess.run(["hatchling", "build", "-t", "wheel", "-d", folder], cwd=checkout, check=True)
    protos = ["--exclude-source-info", "-o", folder / "protos.binpb"]
    subprocess.run(["buf", "build", checkout / "proto", *protos], check=True)
    with ExitStack() as stack:
        release = Release(Path(stack.enter_context(tempfile.TemporaryDirectory())), folder)
        redis = stack.enter_context(RedisServer())
        address = release.gateway(stack, redis, "--tenants", release.inputs / "tenants.toml")
        worker = release.worker(stack, redis)
        farm = {"HINTFARM_SERVER": address, "HINTFARM_TOKEN": TOKEN}
        write_files(release, farm)
        recorded = release.python(HERE / "programs" / "fill_farm.py", release.inputs, worker.pid, **farm)
        (folder / "redis.json").write_text(recorded)
        worker.process.wait(60)
        states = {redis.client.hget(key, "state") for key in redis.client.keys("hintfarm:*:job:*")}
        assert states == {b"queued", b"waiting"}, "the worker stopped too late; record again"
        save_redis(release, redis)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    record(Path(sys.argv[1]).absolute(), HERE / "releases" / sys.argv[2])
