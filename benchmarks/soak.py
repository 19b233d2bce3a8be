"""Check that a gateway's and a worker's memory stays flat over many requests.

    python -m benchmarks.soak [--requests 5000]

Starts a farm of its own. Of every ten requests, five are compiled, one fails to parse, one is refused, one is
watched and two are hits; uploads, downloads and batches go with them. Exits 1 when a side has grown.
Run nothing else that loads IREE meanwhile: the worker's share of that library's pages would move.
"""

import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import click
import grpc

from hintfarm.v1.compile_pb2 import FAILURE_KIND_PARSE
from hintfarm.v1.farm_pb2 import CompileBatchRequest, SubmitRequest, WatchRequest
from hintfarm.v1.farm_pb2_grpc import FarmServiceStub
from tests.gateway.calls import DISPATCH, download, fresh, refused, request_for, upload
from tests.support.farm import Farm

ROUNDS = 20
# Connection pools and the gateway's bounded memory of checked requests fill during these.
WARM_UP_ROUNDS = 10
ALLOWED_GROWTH_MB = 5


def ask(stub: FarmServiceStub, number: int) -> None:
    """Make one request, and check its answer."""
    # Another hint makes another kernel, so that the compiler runs to the end.
    source = DISPATCH.replace(b"umax = 4096", b"umax = %d" % (4096 + 32 * number))
    request = request_for(source, "gfx942" if number // 10 % 2 else "vulkan")
    match number % 10:
        case 0 | 1:
            assert stub.Compile(request_for(DISPATCH)).results[0].cached
        case 2:
            assert stub.Compile(request_for(fresh(b"not MLIR"))).results[0].failure.kind == FAILURE_KIND_PARSE
        case 3:
            with refused(grpc.StatusCode.INVALID_ARGUMENT):
                stub.Compile(request_for(source, f"unknown-{number}"))
        case 4:
            *_, last = stub.Watch(WatchRequest(id=stub.Submit(SubmitRequest(request=request)).id))
            assert last.response.results[0].artifacts
        case 5:
            (answer,) = stub.CompileBatch(iter([CompileBatchRequest(request=request)]))
            assert answer.response.results[0].artifacts
        case 6:
            (result,) = stub.Compile(request_for(upload(stub, source), omit_artifact_data=True)).results
            assert download(stub, result.artifacts[0].digest)
        case _:
            assert stub.Compile(request).results[0].artifacts


@click.command(help=__doc__)
@click.option("--requests", type=click.IntRange(ROUNDS), default=5000, show_default=True)
def main(requests: int) -> None:
    samples: dict[str, list[float]] = {"gateway": [], "worker": []}
    with (
        tempfile.TemporaryDirectory() as folder,
        Farm(Path(folder)) as farm,
        ThreadPoolExecutor(4) as callers,
    ):
        stub = farm.stub()
        stub.Compile(request_for(DISPATCH))
        click.echo("requests  gateway MB  worker MB")
        for round_number in range(ROUNDS):
            numbers = range(requests * round_number // ROUNDS, requests * (round_number + 1) // ROUNDS)
            list(callers.map(partial(ask, stub), numbers))
            samples["gateway"].append(farm.gateways[0].megabytes())
            samples["worker"].append(farm.workers[0].megabytes())
            click.echo(f"{numbers.stop:8}  {samples['gateway'][-1]:10.1f}  {samples['worker'][-1]:9.1f}")
    growths = {
        name: statistics.median(values[-3:]) - statistics.median(values[WARM_UP_ROUNDS - 3 : WARM_UP_ROUNDS])
        for name, values in samples.items()
    }
    for name, growth in growths.items():
        click.echo(f"{name}: {growth:+.1f} MB after the warm-up; {ALLOWED_GROWTH_MB} MB are allowed")
    sys.exit(max(growths.values()) > ALLOWED_GROWTH_MB)


if __name__ == "__main__":
    main()
