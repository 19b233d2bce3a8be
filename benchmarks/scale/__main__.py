"""How many slots a real Redis and real gateways keep busy, with stand-in workers.

    python -m benchmarks.scale [--slots N]... [--seconds OF_A_JOB]

Batches of cold dispatches go through two gateways. Each row is a farm of its own, measured once its queue is
full. On a small machine the gateways and the stand-ins use up the cores long before Redis is busy. So the
last row replays such a farm's traffic until Redis is saturated.
"""

import argparse
import itertools
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import grpc
import psutil

from benchmarks.scale.replay import Recorder, replay
from benchmarks.scale.stand_ins import TARGET
from hintfarm.v1.blob_pb2 import Content
from hintfarm.v1.compile_pb2 import CompileRequest
from hintfarm.v1.farm_pb2 import CompileBatchRequest
from tests.support.cli import DISPATCH
from tests.support.farm import Farm
from tests.support.processes import Server, wait_until

MEASURED_SECONDS = 8
RECORDED_SLOTS, RECORDED_JOBS = 16, 500
REDIS = ("--appendfsync", "everysec")


def ask(farm: Farm, gateway: Server, answers: list[bool], window: int) -> None:
    room, source = threading.Semaphore(window), DISPATCH.read_text()

    def entries() -> Iterator[CompileBatchRequest]:
        for index in itertools.count():
            room.acquire()
            content = Content(text=f"{source}// {gateway.address} {index}\n")
            yield CompileBatchRequest(index=index, request=CompileRequest(source=content, targets=[TARGET]))

    with suppress(grpc.RpcError):
        for answer in farm.stub(gateway).CompileBatch(entries()):
            room.release()
            answers.append(any(each.artifacts and not each.cached for each in answer.response.results))


@contextmanager
def empty_farm(slots: int) -> Iterator[Farm]:
    flags = ("--log-level", "warning", "--batch-window", slots)
    with (
        tempfile.TemporaryDirectory() as name,
        Farm(Path(name), gateways=2, workers=0, redis_settings=REDIS, gateway_flags=flags) as farm,
    ):
        yield farm


@contextmanager
def under_load(farm: Farm, slots: int, seconds: float) -> Iterator[tuple[Server, list[bool]]]:
    """Yield the stand-ins' process, and a list that grows by an entry for each job."""
    command = [sys.executable, "-m", "benchmarks.scale.stand_ins", farm.redis.url, farm.blob_store]
    with Server([*command, slots, seconds], farm.folder / "stand-ins.log") as workers:
        workers.wait_until(lambda: sum(each.slots for each in farm.status().workers) == slots, "the slots")
        answers: list[bool] = []
        for each in farm.gateways:
            threading.Thread(target=ask, args=(farm, each, answers, slots), daemon=True).start()
        wait_until(lambda: len(answers) > 2 * slots)
        yield workers, answers
        if not all(answers):
            raise SystemExit(f"a job failed or was cached:\n{workers.output()}")


def live_row(slots: int, seconds: float) -> list[str]:
    with empty_farm(slots) as farm, under_load(farm, slots, seconds) as (workers, answers):

        def totals() -> list[float]:
            info, groups = farm.redis.client.info(), (farm.gateways, [workers])
            others = (
                sum(sum(psutil.Process(each.pid).cpu_times()[:2]) for each in group) for group in groups
            )
            own = info["used_cpu_sys"] + info["used_cpu_user"]
            return [time.monotonic(), len(answers), info["total_commands_processed"], own, *others]

        before = totals()
        time.sleep(MEASURED_SECONDS)
        wall, jobs, commands, *cpu = (end - start for start, end in zip(before, totals(), strict=True))
    return [f"{slots} slots", *cells(jobs, commands, wall, seconds, cpu)]


def saturated_row(seconds: float) -> list[str]:
    with empty_farm(RECORDED_SLOTS) as farm:
        recorder = Recorder(farm.redis)
        with under_load(farm, RECORDED_SLOTS, seconds) as (_, answers):
            wait_until(lambda: len(answers) > RECORDED_JOBS, timeout=600)
    jobs, commands, wall, cpu = replay(recorder.commands(), REDIS)
    return ["replayed, Redis saturated", *cells(jobs, commands, wall, seconds, [cpu]), "", ""]


def cells(jobs: float, commands: float, wall: float, seconds: float, cpu: list[float]) -> list[str]:
    counts = (jobs / wall, jobs / wall * seconds, commands / jobs)
    return [*(f"{each:,.0f}" for each in counts), *(f"{each / jobs * 1e3:.2f}" for each in cpu)]


def main() -> None:
    def show(*row: str) -> None:
        print(f"| {' | '.join(row)} |", flush=True)

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--slots", type=int, action="append", help="a multiple of 8; the default is several")
    parser.add_argument("--seconds", type=float, default=0.2)
    arguments = parser.parse_args()
    show("farm", "jobs a second", "slots kept busy", "commands", "Redis ms", "gateway ms", "stand-in ms")
    show(*["---"] * 7)
    for slots in arguments.slots or (8, 32, 256):
        show(*live_row(slots, arguments.seconds))
    show(*saturated_row(arguments.seconds))


if __name__ == "__main__":
    main()
