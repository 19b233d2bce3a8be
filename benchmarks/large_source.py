"""A source of 1.5 GiB and its module, through a Redis of 256 MB.

    python -m benchmarks.large_source [--gibibytes SIZE] [--s3]

It starts a farm of its own, runs `hintfarm compile`, and reads each process's peak resident memory.
"""

import argparse
import mmap
import os
import re
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support.cli import COMMAND
from tests.support.farm import Farm
from tests.support.seaweed import Seaweed

# In a process of its own, as a child's peak memory starts at that of its parent.
WRITE_SOURCE = """
import sys
import numpy as np
from iree.compiler import ir

path, size = sys.argv[1], int(sys.argv[2]) // 4096
kind = f"tensor<{size}x1024xf32>"
with ir.Context(), ir.Location.unknown(), open(path, "wb") as file:
    module = ir.Module.parse(f'''func.func @scale(%x: {kind}) -> {kind} {{
        %w = arith.constant dense<0.0> : {kind}
        %y = arith.mulf %x, %w : {kind}
        return %y : {kind} }}''')
    constant = module.body.operations[0].regions[0].blocks[0].operations[0]
    weights = np.random.default_rng(0).random((size, 1024), np.float32)
    value = ir.DenseResourceElementsAttr.get_from_buffer(weights, "weights", constant.result.type)
    constant.attributes["value"] = value
    module.operation.write_bytecode(file)
"""


def peak_megabytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def has_weights(module: Path, source: Path) -> bool:
    with module.open("rb") as built, source.open("rb") as given:
        haystack, needle = (mmap.mmap(each.fileno(), 0, prot=mmap.PROT_READ) for each in (built, given))
        weights = memoryview(needle)[4096:-4096]
        start = haystack.find(weights[:64])
        return (
            start >= 0 and memoryview(haystack)[start : start + len(weights)].tobytes() == weights.tobytes()
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--gibibytes", type=float, default=1.5)
    parser.add_argument("--s3", action="store_true", help="use SeaweedFS in place of a folder")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        source, module = folder / "source.mlirbc", folder / "module.vmfb"
        subprocess.run(
            [COMMAND[0], "-c", WRITE_SOURCE, source, str(int(arguments.gibibytes * 2**30))], check=True
        )
        s3 = {}
        if arguments.s3:
            s3 = {"blob_store": "s3://farm", "env": stack.enter_context(Seaweed(folder / "s3")).variables}
        farm = stack.enter_context(Farm(folder, redis_settings=("--maxmemory", "256m"), **s3))
        for _ in ("cold", "cached"):
            start = time.monotonic()
            client = subprocess.Popen(
                [*COMMAND, "compile", source, "-t", "gfx942", "-o", module, "--server", farm.address]
            )
            _, status, usage = os.wait4(client.pid, 0)
            if status:
                raise SystemExit(f"the compile failed:\n{farm.workers[0].output()}")
            print(f"{time.monotonic() - start:.1f} s, client {usage.ru_maxrss * 1024 / 1e6:.0f} MB")
        gateway, redis = (peak_megabytes(each.pid) for each in (farm.gateways[0], farm.redis))
        print(f"gateway {gateway:.0f} MB, Redis {redis:.0f} MB")
        print(f"source {source.stat().st_size:,} bytes, module {module.stat().st_size:,} bytes")
        if not has_weights(module, source):
            raise SystemExit("the module lacks the source's weights")


if __name__ == "__main__":
    main()
