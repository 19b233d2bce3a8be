"""How many slots a real Redis and real gateways keep busy, with stand-in workers.

    python -m benchmarks.scale [--slots N]... [--seconds OF_A_JOB]

Batches of cold dispatches go through two gateways. Each row is a farm of its own, measured once its queue is
full. Redis works on one core, so a job's time over Redis's CPU time for it is the number of slots that
saturate Redis. Where the machine's cores run out first, `busy` falls and that number is an extrapolation.
"""

import argparse
import itertools
import os
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import grpc
import psutil

from benchmarks.scale.stand_ins import TARGET
from hintfarm.v1.blob_pb2 import Content
from hintfarm.v1.compile_pb2 import CompileRequest
from hintfarm.v1.farm_pb2 import CompileBatchRequest
from tests.support.cli import DISPATCH
from tests.support.farm import Farm
from tests.support.processes import Server, wait_until

MEASURED_SECONDS = 8


def ask(farm: Farm, gateway: Server, answers: list[bool], window: int) -> None:
    room, source = threading.Semaphore(window), DISPATCH.read_text()

    def entries():
        for index in itertools.count():
            room.acquire()
            content = Content(text=f"{source}// {gateway.address} {index}\n")
            yield CompileBatchRequest(index=index, request=CompileRequest(source=content, targets=[TARGET]))

    with suppress(grpc.RpcError):
        for answer in farm.stub(gateway).CompileBatch(entries()):
            room.release()
            answers.append(any(each.artifacts and not each.cached for each in answer.response.results))


def measure(slots: int, seconds: float) -> list[str]:
    redis, gateway = ("--appendfsync", "everysec"), ("--log-level", "warning", "--batch-window", slots)
    with (
        tempfile.TemporaryDirectory() as name,
        Farm(Path(name), gateways=2, workers=0, redis_settings=redis, gateway_flags=gateway) as farm,
    ):
        command = [sys.executable, "-m", "benchmarks.scale.stand_ins", farm.redis.url, farm.blob_store]
        with Server([*command, slots, seconds], Path(name, "stand-ins.log")) as workers:
            workers.wait_until(
                lambda: sum(each.slots for each in farm.status().workers) == slots, "the slots"
            )
            answers: list[bool] = []
            for each in farm.gateways:
                threading.Thread(target=ask, args=(farm, each, answers, slots), daemon=True).start()
            wait_until(lambda: len(answers) > 2 * slots)

            def totals() -> list[float]:
                info = farm.redis.client.info()
                groups = (farm.gateways, [workers])
                others = (
                    sum(sum(psutil.Process(each.pid).cpu_times()[:2]) for each in group) for group in groups
                )
                own = info["used_cpu_sys"] + info["used_cpu_user"]
                return [time.monotonic(), len(answers), info["total_commands_processed"], own, *others]

            before = totals()
            time.sleep(MEASURED_SECONDS)
            wall, jobs, commands, *cpu = (end - start for start, end in zip(before, totals(), strict=True))
            if not all(answers):
                raise SystemExit(f"a job failed or was cached:\n{workers.output()}")
    rate = jobs / wall
    counts = [f"{slots}", f"{rate:.0f}", f"{rate * seconds:.0f}", f"{commands / jobs:.0f}"]
    feeds = [f"{seconds * jobs / each:.0f}" for each in cpu[:2]]
    return [*counts, *(f"{each / jobs * 1e3:.2f}" for each in cpu), f"{sum(cpu) / wall:.1f}", *feeds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--slots", type=int, action="append", help="a multiple of 8; the default is several")
    parser.add_argument("--seconds", type=float, default=0.2)
    arguments = parser.parse_args()
    head = ["slots", "jobs a second", "busy", "commands", "Redis ms", "gateway ms", "stand-in ms"]
    head += [f"cores of {os.cpu_count()}", "one Redis feeds", "one gateway feeds"]
    rows = (measure(slots, arguments.seconds) for slots in arguments.slots or (8, 32, 64, 256))
    for cells in itertools.chain((head, ["---"] * len(head)), rows):
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
