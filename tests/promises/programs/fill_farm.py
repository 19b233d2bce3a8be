"""Leave submissions in several states on a farm, stop its only worker, and print what the client was told."""

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from google.protobuf.json_format import MessageToDict

import hintfarm

inputs, worker = Path(sys.argv[1]), int(sys.argv[2])
program, dispatch = inputs / "program.mlir", inputs / "dispatch.mlir"


def stop_worker_between_kernels(progress):
    if progress.kernels_total:
        os.kill(worker, signal.SIGTERM)
        raise InterruptedError


with hintfarm.Client() as client:
    finished = client.submit(program, ["gfx1100", "vulkan-rdna3"], hints=["grow:dim0=8..64%8"])
    response = client.watch(finished)
    pin = response[0].report.compiler.version.rpartition(".")[0]
    pending = {"between kernels": client.submit(program, ["gfx90a"], hints=["grow:dim0=16..256%16"])}
    with suppress(InterruptedError):
        client.watch(pending["between kernels"], on_progress=stop_worker_between_kernels)
    # Uploaded, and stored in two chunks.
    padded = f"{dispatch.read_text()}// {'.' * 2**20}\n"
    pending["queued"] = client.submit(padded, ["gfx1100", "vulkan"], priority="batch")
    pending["pinned"] = client.submit(dispatch, ["gfx950"], compiler_version=pin, pipeline="stock")

recorded = {"finished": finished, "response": MessageToDict(response.proto), "pending": pending, "pin": pin}
print(json.dumps(recorded, indent=1))
