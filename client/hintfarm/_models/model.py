"""Holds an imported model, and adds what only the caller knows of it to the farm's results."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from hintfarm._models.weights import WEIGHTS_FILE, Weight, safetensors_chunks
from hintfarm_core.v1.compile_pb2 import Failure, TargetResult
from hintfarm_core.v1.report_pb2 import Function

_OPERATOR = re.compile(
    r'= (?:torch\.operator ")?(?:torch\.)?((?:onnx|aten|prims|quantized\w*|\w+(?=\.\w+"))\.[\w.]+)'
)
_CONSTANT = "'torch.vtensor.literal'"
_NO_LOWERING = re.compile(r"failed to legalize|unsupported|unimplemented|not supported", re.IGNORECASE)


def stamp(path: Path) -> tuple[int, ...]:
    """Return what changes when a file is written to, replaced or removed."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns


@dataclass(frozen=True, eq=False, repr=False)
class ImportedModel:
    # Text, which every supported compiler reads.
    mlir: bytes
    # With the model's own names.
    function: Function
    weights: Mapping[str, Weight]
    # The files that it was read from, each with its `stamp` of that time.
    files: Mapping[Path, tuple[int, ...]] = field(default_factory=dict)

    def __str__(self) -> str:
        return str(next(iter(self.files), "the program"))

    @property
    def is_current(self) -> bool:
        return all(stamp(path) == then for path, then in self.files.items())

    @cached_property
    def weights_sha256(self) -> str:
        """Return the digest of the file that holds the weights in an output folder."""
        digest = hashlib.sha256()
        for chunk in safetensors_chunks(self.weights):
            digest.update(chunk)
        return digest.hexdigest()

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.mlir + self.weights_sha256.encode()).hexdigest()

    def weights_file(self) -> dict[str, Iterable[bytes | memoryview]]:
        """Return the name and the bytes of the file that goes beside the module, if there are weights."""
        return {WEIGHTS_FILE: list(safetensors_chunks(self.weights))} if self.weights else {}

    def complete(self, result: TargetResult) -> None:
        """Put the model's names into a result's report, or the operator at fault into its failure."""
        if result.HasField("failure"):
            self.name_operator(result.failure)
        else:
            result.report.files.extend(self.weights_file())
        for function in (each for each in result.report.functions if each.name == self.function.name):
            function.results.extend(self.function.results)
            for found, own in zip(function.arguments, self.function.arguments, strict=False):
                found.name = own.name
                found.dimension_names[:] = own.dimension_names

    def name_operator(self, failure: Failure) -> None:
        """The caller has never seen the MLIR whose lines the compiler names."""
        lines: Sequence[str] = self.mlir.decode().splitlines()
        numbers = [each.position.line for each in failure.diagnostics if 0 < each.position.line <= len(lines)]
        if numbers and (found := _OPERATOR.search(lines[numbers[0] - 1])):
            verb = "does not support this use of" if _NO_LOWERING.search(failure.message) else "failed on"
            # A constant is left over only if what reads it was not lowered.
            verb = "does not support an operator that reads" if _CONSTANT in failure.message else verb
            failure.message = f"IREE {verb} the operator {found[1]}: {failure.message}"
