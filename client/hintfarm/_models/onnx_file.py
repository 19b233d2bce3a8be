"""Reads an ONNX file without its large tensors' bytes, which stay in the mapped files.

Protobuf's parser would copy them, and so double the memory that a model needs. So the tensors' own messages
are first rewritten to say where in the file their bytes lie, as external data does.
"""

from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from hintfarm._models.model import stamp
from hintfarm._models.weights import map_file
from hintfarm_core.errors import RequestError

_LARGE_BYTES = 1024
_RAW_DATA, _LENGTH_DELIMITED = 9, 2
# For each message on the way to a tensor, the numbers of the fields that lead on.
_WAYS = {
    "model": {7: "graph"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
    "tensor": {},
}
# No location of external data can have this name.
_ITSELF = "/"


class OnnxFile:
    def __init__(self, path: Path) -> None:
        self._path, self.stamps = path, {path.absolute(): stamp(path)}
        self._data = map_file(path)
        self._files = {_ITSELF: self._data}
        try:
            self.model = onnx.ModelProto.FromString(self._without_data("model", 0, len(self._data)))
            if not self.model.graph.output:
                raise ValueError("it has no graph with an output")
        except (DecodeError, IndexError, ValueError, RecursionError) as error:
            raise RequestError(f"{path} is not an ONNX model, or only a part of one") from error

    def bytes_of(self, tensor: onnx.TensorProto) -> memoryview:
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            return memoryview(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor)).raw_data)
        place = onnx.external_data_helper.ExternalDataInfo(tensor)
        data = self._file(place.location)[place.offset or 0 :][: place.length]
        if len(data) < (place.length or 1):
            raise RequestError(
                f"{place.location}, the external data of {self._path}, ends before {tensor.name}"
            )
        return data

    def _file(self, location: str) -> memoryview:
        if location not in self._files:
            if Path(location).is_absolute() or ".." in Path(location).parts:
                raise RequestError(f"{self._path} has external data outside its folder: {location}")
            path = self._path.absolute().parent / location
            self.stamps[path] = stamp(path)
            try:
                self._files[location] = map_file(path)
            except RequestError as error:
                raise RequestError(f"{self._path} has external data: {error}") from error
        return self._files[location]

    def _without_data(self, message: str, start: int, end: int) -> bytes:
        parts: list[bytes | memoryview] = []
        moved = onnx.TensorProto()
        for number, first, body, last in self._fields(start, end):
            if last - body >= _LARGE_BYTES and number in _WAYS[message]:
                inner = self._without_data(_WAYS[message][number], body, last)
                parts += [_varint(number << 3 | _LENGTH_DELIMITED), _varint(len(inner)), inner]
            elif last - body >= _LARGE_BYTES and (message, number) == ("tensor", _RAW_DATA):
                place = {"location": _ITSELF, "offset": body, "length": last - body}
                entries = [
                    onnx.StringStringEntryProto(key=key, value=str(each)) for key, each in place.items()
                ]
                moved = onnx.TensorProto(external_data=entries, data_location=onnx.TensorProto.EXTERNAL)
            else:
                parts.append(self._data[first:last])
        # Of two values of a field, the last one counts.
        return b"".join([*parts, moved.SerializeToString()])

    def _fields(self, at: int, end: int) -> Iterator[tuple[int, int, int, int]]:
        """Yield each field's number, and where it starts, where its value starts, and where it ends."""
        while at < end:
            tag, body = self._read_varint(at)
            if tag & 7 in (0, _LENGTH_DELIMITED):
                value, after = self._read_varint(body)
                body, last = (after, after + value) if tag & 7 else (body, after)
            else:
                last = body + {1: 8, 5: 4}.get(tag & 7, end)
            if last > end or tag < 8:
                raise ValueError("a field passes the end of its message")
            yield tag >> 3, at, body, last
            at = last

    def _read_varint(self, at: int) -> tuple[int, int]:
        value = 0
        for place, byte in enumerate(self._data[at : at + 10]):
            value |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                return value, at + place + 1
        raise ValueError("a number has no end")


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
