"""Reads a function's arguments from `--input` values and files, and checks them against its signature."""

import io
import tokenize
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from hintfarm_core.errors import RequestError
from hintfarm_core.v1.report_pb2 import Function, ValueType
from hintfarm_runtime.element_types import Array, ElementType, Value, element_type
from hintfarm_runtime.values import format_declared, parse_elements, parse_type


def read_arguments(texts: Sequence[str], function: Function) -> list[Value]:
    """Read one value for each argument. A wrong one raises RequestError, which names the expected type."""
    kinds = function.arguments
    arguments: list[Value] = []
    with ExitStack() as stack:
        files = _Files(stack)
        for text in texts:
            if len(arguments) == len(kinds):
                raise _wrong_count(function, "more")
            try:
                for array in _read(text.strip().strip('"'), kinds[len(arguments)], files):
                    if len(arguments) == len(kinds):
                        raise RequestError("it holds more arrays than there are arguments left")
                    arguments.append(_checked(array, kinds[len(arguments)]))
            except (RequestError, OSError) as error:
                place = min(len(arguments), len(kinds) - 1)
                raise RequestError(
                    f"--input {text[:60]!r}: {error}; argument {place} of {function.name} is "
                    f"{'' if kinds[place].tensor else 'a scalar '}{format_declared(kinds[place])}"
                ) from error
    if len(arguments) < len(kinds):
        raise _wrong_count(function, str(len(arguments)))
    return arguments


def to_npy(value: Value) -> bytes:
    """Return a `.npy` file. A type that NumPy lacks is widened, with no loss, to float32 or int8."""
    array = np.asarray(value)
    element = element_type(array.dtype)
    if not element.in_numpy:
        array = array.astype(np.int8 if element.is_integer else np.float32)
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def _wrong_count(function: Function, given: str) -> RequestError:
    kinds = ", ".join(map(format_declared, function.arguments))
    count = len(function.arguments)
    takes = f"{count} argument{'s' * (count > 1)} ({kinds})" if count else "no arguments"
    return RequestError(f"{function.name} takes {takes}, and --input gives {given}")


class _Files:
    """Opens `@PATH` at its start, and `+PATH` or `*PATH` where the last read of it ended."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._open: dict[str, io.BufferedReader] = {}

    def open(self, text: str) -> io.BufferedReader:
        if text[0] == "@" or text[1:] not in self._open:
            self._open[text[1:]] = self._stack.enter_context(Path(text[1:]).open("rb"))  # noqa: SIM115
        return self._open[text[1:]]


def _read(text: str, kind: ValueType, files: _Files) -> Iterator[Array]:
    declared, equals, elements = text.partition("=")
    if text.startswith(("@", "*")) or (text.startswith("+") and text.endswith(".npy")):
        file = files.open(text)
        yield _read_npy(file)
        while text[0] == "*" and file.peek(1):
            yield _read_npy(file)
    elif not (equals or kind.tensor or text.count("x") > text.lower().count("0x")):
        if not text:
            raise RequestError("it is empty")
        yield parse_elements(text, [], element_type(kind.element_type))
    elif elements.startswith("@") or (elements.startswith("+") and Path(elements[1:]).is_file()):
        yield _read_raw(files.open(elements), *parse_type(declared))
    else:
        yield parse_elements(elements, *parse_type(declared))


def _read_npy(file: io.BufferedReader) -> Array:
    if not file.peek(1).startswith(np.lib.format.MAGIC_PREFIX[:1]):
        raise RequestError(
            "the file has no .npy array there (numpy.save writes one, and raw bytes need a shape, as in "
            "2x3xf32=@x.bin)"
        )
    try:
        array = np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, MemoryError, tokenize.TokenError) as error:
        raise RequestError(f"the file cannot be read as .npy ({error})") from error
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _read_raw(file: io.BufferedReader, shape: list[int], element: ElementType) -> Array:
    if file.peek(6).startswith(np.lib.format.MAGIC_PREFIX):
        raise RequestError("the file is a .npy array, which has its own shape; give it as @PATH alone")
    size = element.byte_count(shape)
    data = file.read(size)
    if len(data) < size:
        raise RequestError(f"its shape needs {size:,} bytes, and the file has {len(data):,}")
    return element.unpack(np.frombuffer(data, np.uint8), shape)


def _checked(array: Array, kind: ValueType) -> Value:
    """Return an array as the value of an argument, if it has that argument's shape and type."""
    if array.ndim != len(kind.shape) or any(
        size not in (-1, given) for size, given in zip(kind.shape, array.shape, strict=True)
    ):
        raise RequestError(f"its shape is {'x'.join(map(str, array.shape)) or 'that of a scalar'}")
    array = _with_type(array, element_type(kind.element_type))
    return array if kind.tensor else array[()]


def _with_type(array: Array, element: ElementType) -> Array:
    given = array.dtype
    if given == element.dtype:
        return array
    # Integers have no sign of their own, and NumPy saves a type that it lacks as plain bytes.
    is_integer = given.kind in "iu" or given.name.startswith(("int", "uint"))
    if (
        is_integer
        and element.is_integer
        and element.name != "i1"
        and element_type(given).bits == element.bits
    ):
        return array.view(element.dtype)
    if not element.in_numpy and given == np.dtype(f"V{element.dtype.itemsize}"):
        return array.view(element.dtype)
    if not element.in_numpy and given.kind in ("iu" if element.is_integer else "f") and given.isbuiltin == 1:
        narrowed = array.astype(element.dtype)
        if np.array_equal(narrowed.astype(given), array, equal_nan=True):
            return narrowed
        raise RequestError(f"it has {given} values that {element.name} cannot hold")
    demoted = " (IREE compiles f64 as f32 unless a --flag says otherwise)"
    is_demoted = (given, element.name) == (np.float64, "f32")
    raise RequestError(f"its elements are {given}{demoted * is_demoted}")
