"""Gives modules their external parameters: from files, or else made up."""

import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from iree import runtime

from hintfarm._models.model import ImportedModel, stamp
from hintfarm._models.sources import import_model, is_model
from hintfarm._models.weights import Weight, read_safetensors
from hintfarm_core.v1.report_pb2 import Parameter, ValueType
from hintfarm_runtime.element_types import Array, element_type
from hintfarm_runtime.errors import RUNTIME_ERRORS, NotRunError, describe_error

MADE_UP = "The weights are made up; --parameters gives real ones."


WeightSource = Path | ImportedModel


class Weights:
    """Holds the parameters that some reports list. A made-up one depends only on its name and type."""

    def __init__(
        self,
        parameters: Iterable[Parameter] = (),
        files: Sequence[tuple[str, WeightSource]] = (),
        defaults: Mapping[str, Weight] = {},
    ) -> None:
        """Take each file with its scope, where an empty one stands for all. `defaults` fill their gaps."""
        needed = {(each.scope, each.key): each.type for each in parameters}
        self._indexes = {scope: runtime.ParameterIndex() for scope, _ in needed}
        self._stamps: dict[Path, tuple[int, ...]] = {}
        self._archives: list[Any] = []
        self.made_up = bool(needed) and not files
        if self.made_up:
            for (scope, key), kind in needed.items():
                self._indexes[scope].add_buffer(key, make_parameter(key, kind))
            return
        offers = [(scope, self._read(each)) for scope, each in files if needed]
        missing = []
        for (scope, key), kind in needed.items():
            found = (
                some[key] for named, some in [*offers, ("", defaults)] if named in ("", scope) and key in some
            )
            if (weight := next(found, None)) is None:
                missing.append(f"{scope}::{key}")
            else:
                _add(self._indexes[scope], key, kind, weight)
        if missing:
            given = ", ".join(str(each) for _, each in files)
            raise NotRunError(f"{given} lacks {len(missing)} of the weights, such as {min(missing)}")

    @property
    def is_current(self) -> bool:
        """Say whether the files, which are mapped, are as they were."""
        return all(stamp(path) == then for path, then in self._stamps.items())

    def _read(self, source: WeightSource) -> Mapping[str, Any]:
        """Return a Weight or an entry of IREE's for each key."""
        if not isinstance(source, Path) or is_model(source):
            model = import_model(source)
            self._stamps |= model.files
            return model.weights
        self._stamps[source] = stamp(source)
        if source.suffix.lower() == ".safetensors":
            return read_safetensors(source)
        index = runtime.ParameterIndex()
        try:
            index.load(str(source))
        except RUNTIME_ERRORS as error:
            raise NotRunError(f"{source} cannot be read as parameters: {describe_error(error)}") from error
        # Its entries do not outlive it.
        self._archives.append(index)
        return dict(index.items())

    def providers(self) -> list[Any]:
        return [index.create_provider(scope=scope) for scope, index in self._indexes.items()]


def _add(index: Any, key: str, kind: ValueType, weight: Any) -> None:
    """Check a weight against the type that the module needs. IREE would take any bytes for it."""
    element, shape = element_type(kind.element_type), list(kind.shape)
    is_typed = isinstance(weight, Weight)
    length = len(weight.data) if is_typed else weight.length
    found = f"{weight.element_type}{list(weight.shape)}" if is_typed else f"{length:,} bytes"
    # Bytes stand for any type that safetensors lacks.
    has_type = is_typed and (weight.element_type, len(weight.shape)) != ("ui8", 1)
    wanted = f"{kind.element_type}{shape}"
    if length != element.byte_count(shape) or (has_type and found.lstrip("su") != wanted.lstrip("su")):
        raise NotRunError(f"the weight {key} is {found}, and the module needs {wanted}")
    if is_typed:
        index.add_buffer(key, weight.data)
    elif weight.is_splat:
        index.add_splat(key, weight.splat_pattern, length)
    else:
        handle, offset = weight.file_storage
        index.add_from_file_handle(key, handle, length, offset=offset)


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
