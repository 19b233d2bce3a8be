"""Gives modules their external parameters: from files, or else made up."""

import math
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from iree import runtime

from hintfarm_core.v1.report_pb2 import Parameter, ValueType
from hintfarm_runtime.element_types import Array, element_type
from hintfarm_runtime.errors import RUNTIME_ERRORS, NotRunError, describe_error

MADE_UP = "The weights are made up; --parameters gives real ones."


class Weights:
    """Holds the parameters that some reports list. A made-up one depends only on its name and type."""

    def __init__(self, parameters: Iterable[Parameter] = (), files: Sequence[tuple[str, Path]] = ()) -> None:
        """Take each file with its scope. An empty scope stands for every scope."""
        needed = {(each.scope, each.key): each.type for each in parameters}
        self._indexes = {scope: runtime.ParameterIndex() for scope, _ in needed}
        self.made_up = bool(needed) and not files
        if self.made_up:
            for (scope, key), kind in needed.items():
                self._indexes[scope].add_buffer(key, make_parameter(key, kind))
            return
        for scope, index in self._indexes.items():
            for path in (path for named, path in files if named in ("", scope)):
                try:
                    index.load(str(path))
                except RUNTIME_ERRORS as error:
                    cause = describe_error(error)
                    raise NotRunError(f"{path} cannot be read as parameters: {cause}") from error
        present = {(scope, key) for scope, index in self._indexes.items() for key, _ in index.items()}
        if missing := sorted(needed.keys() - present):
            raise NotRunError(
                f"--parameters lacks {len(missing)} of the weights, such as {'::'.join(missing[0])}"
            )

    def providers(self) -> list[Any]:
        return [index.create_provider(scope=scope) for scope, index in self._indexes.items()]


def make_parameter(key: str, kind: ValueType) -> Array:
    """Make up the bytes of a weight, at a scale that keeps a deep model's activations finite."""
    random = np.random.default_rng(zlib.crc32(key.encode()))
    shape, element = list(kind.shape), element_type(kind.element_type)
    if element.bits < 8:
        return random.integers(0, 256, element.byte_count(shape), dtype=np.uint8)
    if element.is_integer:
        return element.pack(random.integers(0, 2, shape, dtype=np.uint8))
    # A vector may be a variance, and must not be negative.
    high = (3 * shape[0] / max(1, math.prod(shape))) ** 0.5 if len(shape) > 1 else 1
    low = -high if len(shape) > 1 else 0.5
    return element.pack(np.asarray(random.random(shape, dtype=np.float32) * (high - low) + low))
