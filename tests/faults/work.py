"""Work for the fault tests, and ways to see what a farm's processes are doing."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from hintfarm_store.schema import COUNTERS, PREFIX
from tests.support.processes import is_compiling, is_running, wait_until

FAULTS = Path(__file__).parents[1] / "fixtures" / "faults"
SLOW = FAULTS / "slow_tuned_matmul.mlir"
TARGETS = ["gfx942"]
_TINY = (FAULTS / "exe_hint_ok.mlir").read_text()


def tiny(number):
    """A dispatch whose binary is unlike that of any other number."""
    add = f"%k = arith.constant {number} : i32\n%sum = arith.addi %n, %k : i32\nmemref.store %sum,"
    return _TINY.replace("memref.store %n,", add)


def weighty(number):
    """A program whose source and module need the blob store, and whose kernel is unlike any other's."""
    size = 2**18 + 64 * (number + 1)
    kind, weights = f"tensor<{size}xf32>", np.random.default_rng(number).random(size, np.float32)
    body = (
        f'%w = arith.constant dense<"0x{weights.tobytes().hex()}"> : {kind}\n%y = arith.mulf %x, %w : {kind}'
    )
    return f"func.func @scale(%x: {kind}) -> {kind} {{\n{body}\nreturn %y : {kind}\n}}"


def events(server):
    return [json.loads(line) for line in server.output().splitlines() if line.endswith("}")]


def counter(redis, field):
    return float(redis.client.hget(COUNTERS, field) or 0)


def is_idle(redis):
    return not redis.client.exists(f"{PREFIX}flights", f"{PREFIX}held", f"{PREFIX}in_flight")


def generation(worker, depth):
    """1 is a worker's slots, 2 their fork servers, and 3 the steps."""
    processes = worker.family()[:1]
    for _ in range(depth):
        parents, processes = processes, []
        for parent in parents:
            with suppress(psutil.NoSuchProcess):
                processes += parent.children()
    return list(filter(is_compiling if depth == 3 else is_running, processes))


def start_slow_kernel(client, workers, timeout):
    """Give the submission, and the worker that compiles its kernel until the time limit."""

    def compiling():
        running = {each.name for each in client.status().workers if each.running}
        for worker in workers:
            # The steps before the kernel take a small part of this time.
            with suppress(psutil.NoSuchProcess):
                if worker.name in running and any(
                    step.cpu_times().user > 1.2 for step in generation(worker, 3)
                ):
                    return worker
        return None

    submission = client.submit(SLOW, TARGETS, timeout=timeout)
    return submission, wait_until(compiling, "the slow kernel to run", 120)


def step_folders(scratch):
    return list(scratch.glob("*/slot-*/*"))


def wait_until_gone(processes):
    wait_until(lambda: not any(map(is_running, processes)), "processes to end")
