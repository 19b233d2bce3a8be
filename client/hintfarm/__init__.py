"""Compiles MLIR on a hintfarm compile farm.

with hintfarm.Client("farm:7411") as client:
    response = client.compile(Path("model.mlir"), targets=["gfx942"], hints=["dim1=32..512%32"])
module = response["gfx942"].module
"""

from importlib import import_module
from typing import TYPE_CHECKING

from hintfarm_core.errors import (
    AccessError,
    CompileError,
    DeadlineError,
    Error,
    NotFoundError,
    RequestError,
    UnavailableError,
)
from hintfarm_core.version import __version__

# Imported on first use: `python -m hintfarm worker` and users of `hintfarm.v1` must not pay for gRPC.
_LAZY = {
    "Arm": "_request",
    "AsyncClient": "_async_client",
    "BatchItem": "_results",
    "Client": "_client",
    "Request": "_request",
    "Response": "_results",
    "Result": "_results",
    "check_launch": "_launch",
    "choose_kernel": "_launch",
    "workgroup_count": "_launch",
}

if TYPE_CHECKING:
    from hintfarm._async_client import AsyncClient
    from hintfarm._client import Client
    from hintfarm._launch import check_launch, choose_kernel, workgroup_count
    from hintfarm._request import Arm, Request
    from hintfarm._results import BatchItem, Response, Result
else:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
        return globals()[name]

    def __dir__():
        return __all__


__all__ = [
    "AccessError",
    "Arm",
    "AsyncClient",
    "BatchItem",
    "Client",
    "CompileError",
    "DeadlineError",
    "Error",
    "NotFoundError",
    "Request",
    "RequestError",
    "Response",
    "Result",
    "UnavailableError",
    "__version__",
    "check_launch",
    "choose_kernel",
    "workgroup_count",
]
