"""Defines what a call of a loaded model returns."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from hintfarm_runtime.element_types import Array
from hintfarm_runtime.transfer import read_view


class DeviceArray:
    """Holds a result that has stayed on the device. A model on that device takes it as an input."""

    def __init__(self, device: Any, view: Any, dtype: np.dtype[Any]) -> None:
        self._device, self._view = device, view
        self.shape: tuple[int, ...] = tuple(view.shape)
        self.dtype = dtype

    def __repr__(self) -> str:
        return f"<hintfarm.DeviceArray {list(self.shape)} {self.dtype}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def numpy(self) -> Array:
        """Copy it to the host."""
        return read_view(self._device, self._view).view(self.dtype)


class Outputs(tuple[Any, ...]):
    """Holds a call's results in order. Index it by position or by name."""

    _names: Sequence[str]

    def __new__(cls, values: Iterable[Any], names: Sequence[str] = ()) -> Self:
        outputs = super().__new__(cls, values)
        outputs._names = names
        return outputs

    def __getitem__(self, which: Any) -> Any:
        if not isinstance(which, str):
            return super().__getitem__(which)
        if which not in self._names:
            raise KeyError(f"there is no output {which!r}; the outputs are {', '.join(self._names)}")
        return super().__getitem__(self._names.index(which))

    def keys(self) -> list[str]:
        return list(self._names)

    def items(self) -> list[tuple[str, Any]]:
        return list(zip(self._names, self, strict=True))
