import gc
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from hintfarm.v1.blob_pb2 import Content
from hintfarm.v1.compile_pb2 import CompileOptions, CompileRequest
from hintfarm_workers.local import LocalFarm

pytest_plugins = ["tests.support.farm", "tests.support.validation"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def _content(source):
    data = source.read_bytes() if isinstance(source, Path) else source
    return Content(data=data.encode() if isinstance(data, str) else data)


@pytest.fixture(scope="session")
def compile_local():
    """Compile text, bytes or a Path for one target, in confined children and with no Redis."""
    with LocalFarm(slots=1) as farm:

        def compile_(source, target, *, timeout=0, tuning_spec=b"", **options):
            request = CompileRequest(
                source=_content(source),
                targets=[target],
                options=CompileOptions(tuning_spec=_content(tuning_spec), **options),
                timeout_seconds=timeout,
            )
            return farm.compile(request).results[0]

        yield compile_


@pytest.fixture(scope="module", autouse=True)
def _close_devices():
    """An open llvmpipe device keeps two threads busy, which would slow every later test."""
    yield
    if devices := sys.modules.get("hintfarm_runtime.devices"):
        devices.close_devices()
        gc.collect()
