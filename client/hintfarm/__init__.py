"""Compiles models and MLIR on a hintfarm compile farm.

model = hintfarm.load("model.onnx")
outputs = model(input_ids=ids, attention_mask=mask)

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
# These need the `run` extra, so `import *` leaves them out.
_LOADER = ("DeviceArray", "Model", "Outputs", "load")

if TYPE_CHECKING:
    from hintfarm._async_client import AsyncClient
    from hintfarm._client import Client
    from hintfarm._launch import check_launch, choose_kernel, workgroup_count
    from hintfarm._request import Arm, Request
    from hintfarm._results import BatchItem, Response, Result
    from hintfarm_runtime.loader import DeviceArray as DeviceArray
    from hintfarm_runtime.loader import Model as Model
    from hintfarm_runtime.loader import Outputs as Outputs
    from hintfarm_runtime.loader import load as load
else:

    def __getattr__(name):
        if name in _LOADER:
            try:
                return getattr(import_module("hintfarm_runtime.loader"), name)
            except ImportError as error:
                raise ImportError(f"hintfarm.{name} needs the extra hintfarm[run]: {error}") from error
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
