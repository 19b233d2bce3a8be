"""A program written against the first release. It makes every call to the farm in HINTFARM_SERVER."""

import asyncio
import hashlib
import sys
from pathlib import Path

import pytest

import hintfarm
from hintfarm.v1.compile_pb2 import FAILURE_KIND_PARSE
from hintfarm.v1.farm_pb2 import STATE_DONE

inputs = Path(sys.argv[1])
program, dispatch, broken = (inputs / f"{name}.mlir" for name in ("program", "dispatch", "broken"))

with hintfarm.Client() as client:
    assert client.status().workers
    assert client.capabilities().compilers

    events = []
    [result] = client.compile(program, ["gfx942"], hints=["grow:dim0=4..64%4"], on_progress=events.append)
    assert result.module
    assert events[-1].state == STATE_DONE
    assert len(result.report.kernels) == len(result.kernels) >= 2
    assert all(result.binary(kernel.name).startswith(b"\x7fELF") for kernel in result.report.kernels)
    assert any(kernel.hints for kernel in result.report.kernels)

    # Too large to travel in the request.
    padded = f"{dispatch.read_text()}// {'.' * 100_000}\n"
    [first] = client.watch(submission := client.submit(padded, ["vulkan"]))
    assert first.binary().startswith(b"\x03\x02\x23\x07")
    client.cancel(submission)
    [hit] = client.compile(padded, ["vulkan"], download=False)
    assert hit.cached
    assert hit.key == first.key
    digest = hit.proto.artifacts[0].digest
    assert hashlib.sha256(client.download(digest)).hexdigest() == digest.sha256
    assert client.purge([hit.key.sha256]) == 1

    requests = [hintfarm.Request(source, ["gfx942"]) for source in (dispatch, broken)]
    good, bad = (item.response[0] for item in sorted(client.compile_batch(requests), key=lambda x: x.index))
    [kernel] = good.report.kernels
    hintfarm.check_launch(kernel, [4096])
    assert min(hintfarm.workgroup_count(kernel, [4096])) >= 1
    assert bad.failure.kind == FAILURE_KIND_PARSE
    with pytest.raises(hintfarm.CompileError):
        bad.raise_on_failure()

    arms = [hintfarm.Arm("gfx942", pipeline=pipeline) for pipeline in ("stock", "ranges")]
    comparison = client.compare([dispatch], arms)
    assert (len(comparison.arms), len(comparison.results)) == (2, 2)

    with pytest.raises(hintfarm.NotFoundError):
        client.compile(dispatch, ["gfx942"], compiler_version="1.0")
    with pytest.raises(hintfarm.NotFoundError):
        client.watch("0" * 32)
    with pytest.raises(hintfarm.RequestError):
        client.compile(dispatch, ["gfx942"], timeout=10**6)


async def compile_again():
    async with hintfarm.AsyncClient() as client:
        return await client.compile(dispatch, ["gfx942"])


assert asyncio.run(compile_again())[0].binary() == good.binary()
print("all calls answered")
