"""A worker as Celery's own tools see it."""

import json
import subprocess
import sys

from hintfarm import Client
from tests.deploy.containers import get
from tests.faults.work import SLOW, TARGETS, tiny
from tests.support.cli import environment
from tests.support.farm import Farm
from tests.support.processes import Server, free_port, wait_until

CELERY = (sys.executable, "-m", "celery", "-A", "hintfarm_workers")


def test_celery_starts_a_worker_whose_steps_show_in_inspect_and_in_flower(tmp_path):
    with Farm(tmp_path, workers=0) as farm, Client(farm.address) as client:
        settings = {"REDIS": farm.redis.url, "BLOB_STORE": farm.blob_store, "SCRATCH": tmp_path}
        variables = {f"HINTFARM_{name}": str(value) for name, value in settings.items()}
        port = free_port()
        web = ("--address=127.0.0.1", f"--port={port}")
        with (
            Server([*CELERY, "worker", "-c", 1, "-l", "info"], tmp_path / "worker.log", variables) as worker,
            Server(
                [*CELERY, "flower", *web],
                tmp_path / "flower.log",
                variables | {"FLOWER_UNAUTHENTICATED_API": "1"},
            ) as flower,
        ):

            def shown(query):
                return json.loads(get(f"http://127.0.0.1:{port}/api/{query}") or "{}")

            assert worker.wait_until(lambda: client.status().workers, "the worker to join")[0].slots == 1
            flower.wait_until(lambda: any(shown("workers?status=1").values()), "Flower to see the worker")
            assert client.compile(tiny(0), TARGETS).ok
            client.submit(SLOW, TARGETS, name="slow.mlir")
            [job] = client.jobs().jobs

            [task] = wait_until(
                lambda: [each for each in shown("tasks?state=STARTED").values() if job.id in each["kwargs"]]
            )
            assert (task["name"], "gfx942" in task["kwargs"]) == ("hintfarm.compile", True)
            inspect = [
                *CELERY,
                "inspect",
                "active",
                "--json",
                "--timeout",
                "20",
                "--destination",
                task["worker"],
            ]
            [[active]] = json.loads(subprocess.check_output(inspect, env=environment(**variables))).values()
            shown_arguments = {"job": job.id, "kind": "compile", "target": "gfx942", "source": "slow.mlir"}
            assert active["kwargs"] == shown_arguments | {"tenant": "default"}

            client.cancel_job(job.id)
            wait_until(
                lambda: {each["result"] for each in shown("tasks").values()} == {"'done'", "'stopped'"}
            )
            assert worker.stop() == 0
            assert "step ended" in worker.output()
            assert client.status().workers == []
