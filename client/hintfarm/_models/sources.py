"""Tells a model from MLIR, and imports it with the extra that its format needs."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hintfarm_core.errors import RequestError

if TYPE_CHECKING:
    from hintfarm._models.model import ImportedModel

ONNX, PT2 = SUFFIXES = (".onnx", ".pt2")


def is_model(source: object) -> bool:
    if isinstance(source, os.PathLike):
        return Path(source).suffix.lower() in SUFFIXES
    return not isinstance(source, str | bytes | bytearray | memoryview)


def import_model(source: Any) -> "ImportedModel":
    """Import a source for which `is_model` holds."""
    from hintfarm._models.model import ImportedModel

    if isinstance(source, ImportedModel):
        return source
    if isinstance(source, os.PathLike):
        _check_file(source := Path(source))
    elif "torch" not in sys.modules or not hasattr(source, "graph_signature"):
        raise RequestError(
            f"a source is MLIR, a path, or what torch.export.export() gives; not a {type(source).__name__}"
        )
    if isinstance(source, Path) and source.suffix.lower() == ONNX:
        with _extra("onnx"):
            from hintfarm._models.onnx_import import import_onnx
        return import_onnx(source)
    with _extra("torch"):
        from hintfarm._models.torch_import import import_torch
    return import_torch(source)


def _check_file(path: Path) -> None:
    try:
        with path.open("rb") as file:
            if file.read(23) == b"version https://git-lfs":
                raise RequestError(
                    f"{path} is a Git LFS pointer, and not the model; `git lfs pull` fetches that"
                )
    except OSError as error:
        raise RequestError(f"cannot read {path}: {error.strerror}") from error


@contextmanager
def _extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise RequestError(
            f"to import this model needs {error.name or name}: install the extra hintfarm[{name}]"
        ) from error
