"""Refers to weights where they lie, and reads and writes safetensors files without copying them."""

import json
import mmap
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from hintfarm_core.errors import RequestError

# The scope of a model's parameters, and the name of their file in an output folder.
SCOPE, WEIGHTS_FILE = "model", "module.safetensors"

_CHUNK_BYTES = 2**24
# MLIR's name for each of safetensors' types.
_ELEMENTS = {"BOOL": "i1", "BF16": "bf16", "F8_E4M3": "f8E4M3FN", "F8_E5M2": "f8E5M2"}
_ELEMENTS |= {f"F{bits}": f"f{bits}" for bits in (16, 32, 64)}
_ELEMENTS |= {f"{a}{bits}": f"{b}{bits}" for a, b in (("I", "i"), ("U", "ui")) for bits in (8, 16, 32, 64)}
_DTYPES = {element: dtype for dtype, element in _ELEMENTS.items()}


class Weight(NamedTuple):
    # As MLIR spells it, with `ui` for an unsigned integer.
    element_type: str
    shape: tuple[int, ...]
    data: memoryview
    # It is part of the model's code, such as a table of positions, so a checkpoint need not have it.
    is_constant: bool = False


def parameter_key(name: str) -> str:
    """Replace the characters that IREE's parsers would need escaped."""
    return re.sub(r"[^\w .:/#@+=,()\[\]-]", lambda found: f"%{ord(found[0]):x};", name, flags=re.ASCII)


def map_file(path: Path) -> memoryview:
    try:
        with path.open("rb") as file:
            if not os.fstat(file.fileno()).st_size:
                raise RequestError(f"{path} is empty")
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except OSError as error:
        raise RequestError(f"cannot read {path}: {error.strerror}") from error


def read_safetensors(path: Path) -> dict[str, Weight]:
    data = map_file(path)
    start, weights = 8 + int.from_bytes(data[:8], "little"), {}
    try:
        if start > len(data):
            raise ValueError("its header is longer than the file")
        for name, entry in json.loads(bytes(data[8:start])).items():
            if name != "__metadata__":
                first, end = entry["data_offsets"]
                if start + end > len(data):
                    raise ValueError(f"it ends before {name} does")
                element = _ELEMENTS.get(entry["dtype"], entry["dtype"])
                weights[parameter_key(name)] = Weight(
                    element, tuple(entry["shape"]), data[start + first : start + end]
                )
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise RequestError(f"{path} is not a whole safetensors file: {error}") from error
    return weights


def safetensors_chunks(weights: Mapping[str, Weight]) -> Iterator[bytes | memoryview]:
    """Yield a file's bytes. Sizes with more factors of 2 come first, which keeps each weight aligned."""
    ordered = sorted(weights.items(), key=lambda each: -min(len(each[1].data) & -len(each[1].data), 4096))
    header, offset = {}, 0
    for key, (element, shape, data, _) in ordered:
        # A type that the format lacks, such as i4, goes as bytes.
        dtype, sizes = (_DTYPES[element], shape) if element in _DTYPES else ("U8", (len(data),))
        header[key] = {"dtype": dtype, "shape": sizes, "data_offsets": [offset, offset + len(data)]}
        offset += len(data)
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-(len(text) + 8) % 4096)
    yield len(text).to_bytes(8, "little") + text
    for _, weight in ordered:
        yield from (weight.data[at : at + _CHUNK_BYTES] for at in range(0, len(weight.data), _CHUNK_BYTES))
