"""What a job costs Redis and a gateway, and so how many worker slots one of each can feed.

    python -m benchmarks.redis_cost MODEL.mlir [--hint HINT]...

It starts a farm of its own: Redis with AOF on a Unix socket, one gateway and one worker with one slot.
Jobs run one after another, so they gain nothing from batching. What Redis and the gateway do with no worker
at all is measured first and taken off; a worker's heartbeats stay in, since they grow with the farm.
Redis and the gateway each work on one core, which makes the worker's CPU time over theirs the number of
slots at which they are saturated.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import hintfarm
from benchmarks.gemms import Shape, mlir
from tests.support.farm import Farm

DISPATCH = Path(__file__).parents[1] / "examples/dispatch.mlir"
TARGETS = ["gfx942"]


class Cost(NamedTuple):
    # Those inside scripts count too.
    commands: float
    bytes_in: float
    bytes_out: float
    bytes_kept: float
    redis_seconds: float
    gateway_seconds: float
    worker_seconds: float


NOTHING = Cost(*[0] * len(Cost._fields))


def totals(farm: Farm) -> Cost:
    info = farm.redis.client.info()
    # psutil counts in ticks of 10 ms, which is more than a gateway spends on a job.
    threads = Path(f"/proc/{farm.gateways[0].pid}/task").glob("*/schedstat")
    return Cost(
        commands=info["total_commands_processed"],
        bytes_in=info["total_net_input_bytes"],
        bytes_out=info["total_net_output_bytes"],
        bytes_kept=info["used_memory_dataset"],
        redis_seconds=info["used_cpu_sys"] + info["used_cpu_user"],
        gateway_seconds=sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9,
        worker_seconds=sum(sum(each.cpu_times()[:4]) for worker in farm.workers for each in worker.family()),
    )


def measure(farm: Farm, job: Callable[[int], object], jobs: int, background: Cost = NOTHING) -> Cost:
    """The cost of one job, less the `background` for each second that it took."""
    before, started = totals(farm), time.monotonic()
    for number in range(jobs):
        job(number)
    seconds = time.monotonic() - started
    figures = zip(before, totals(farm), background, strict=True)
    return Cost(*((end - start - rate * seconds) / jobs for start, end, rate in figures))


def costs(farm: Farm, client: hintfarm.Client, model: Path, hints: list[str]) -> dict[str, Cost]:
    def compile_(source: str | Path, hints: list[str], *, cached: bool) -> None:
        [result] = client.compile(source, TARGETS, hints=hints)
        result.raise_on_failure()
        if result.cached != cached:
            raise SystemExit(f"expected a {'hit' if cached else 'miss'} for {hints}")

    def dispatch(number: int, *, cached: bool = False) -> None:
        compile_(DISPATCH, [f"const0=..{1000 + number}"], cached=cached)

    def gemm(number: int) -> None:
        shape = Shape("gemm", 1024 + 128 * number, 1024, 1024, False, True, "f16", "f32", "f16")
        compile_(mlir(shape), [], cached=False)

    alone = measure(farm, lambda _: time.sleep(1), 10)._replace(bytes_kept=0)
    farm.add_worker()
    # Loads Redis's scripts, and what each process imports at first use.
    gemm(-1)
    return {
        "cold dispatch": measure(farm, dispatch, 20, alone),
        "cold GEMM program": measure(farm, gemm, 5, alone),
        f"cold {model.stem}": measure(farm, lambda _: compile_(model, hints, cached=False), 1, alone),
        "hit": measure(farm, lambda number: dispatch(number % 20, cached=True), 1000, alone),
        "a second of an idle worker": measure(farm, lambda _: time.sleep(1), 10, alone),
        "a second with no worker": alone,
    }


def row(name: str, cost: Cost) -> list[str]:
    sizes = [f"{size / 1024:,.1f}" for size in (cost.bytes_in, cost.bytes_out, cost.bytes_kept)]
    times = [f"{seconds * 1e3:,.2f}" for seconds in (cost.redis_seconds, cost.gateway_seconds)]
    if name.startswith("cold"):
        feeds = [
            f"{cost.worker_seconds / own:,.0f} slots" for own in (cost.redis_seconds, cost.gateway_seconds)
        ]
        return [name, f"{cost.commands:,.0f}", *sizes, *times, f"{cost.worker_seconds * 1e3:,.0f}", *feeds]
    feeds = [f"{1 / own:,.0f} a second" for own in (cost.redis_seconds, cost.gateway_seconds)]
    return [
        name,
        f"{cost.commands:,.0f}",
        *sizes[:2],
        "",
        *times,
        "",
        *(feeds if name == "hit" else ["", ""]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--hint", action="append", default=[])
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Farm(Path(folder), workers=0, slots=1, redis_settings=("--appendfsync", "everysec")) as farm,
        hintfarm.Client(farm.address) as client,
    ):
        measured = costs(farm, client, arguments.model, arguments.hint)
    head = ["job", "commands", "KiB in", "KiB out", "KiB kept", "Redis ms", "gateway ms", "worker ms"]
    head += ["one Redis feeds", "one gateway feeds"]
    for cells in (head, ["---"] * len(head), *(row(name, cost) for name, cost in measured.items())):
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
