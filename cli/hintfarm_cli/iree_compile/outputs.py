"""Writes a result's artifacts where `iree-compile` would have written them."""

import sys
from collections.abc import Sequence
from pathlib import Path

from hintfarm._artifacts import contents_of
from hintfarm._files import Contents, checked_name, write_file
from hintfarm._results import Result
from hintfarm_core import output_flags
from hintfarm_core.v1 import blob_pb2

MAIN = (blob_pb2.ARTIFACT_KIND_MODULE, blob_pb2.ARTIFACT_KIND_PHASE_MLIR)
_DUMPED_BY = {
    blob_pb2.ARTIFACT_KIND_EXECUTABLE_SOURCE: output_flags.SOURCES,
    blob_pb2.ARTIFACT_KIND_EXECUTABLE_CONFIGURATION: output_flags.CONFIGURATIONS,
    blob_pb2.ARTIFACT_KIND_EXECUTABLE_BENCHMARK: output_flags.BENCHMARKS,
    blob_pb2.ARTIFACT_KIND_HSACO: output_flags.BINARIES,
    blob_pb2.ARTIFACT_KIND_SPIRV: output_flags.BINARIES,
    blob_pb2.ARTIFACT_KIND_LLVM_IR: output_flags.INTERMEDIATES,
    blob_pb2.ARTIFACT_KIND_ASSEMBLY: output_flags.INTERMEDIATES,
    blob_pb2.ARTIFACT_KIND_LOWERED_MLIR: output_flags.INTERMEDIATES,
}


def write_outputs(result: Result, output: str, flags: Sequence[str]) -> None:
    """The main output comes last, so that `make` never takes a build that was cut short for finished."""
    for artifact in sorted(result.proto.artifacts, key=lambda each: each.kind in MAIN):
        data = contents_of(result.artifacts)[artifact.name]
        if artifact.kind in MAIN:
            _write_main(data, output)
        elif artifact.kind == blob_pb2.ARTIFACT_KIND_PARAMETERS:
            write_file(
                Path(output_flags.value_of(output_flags.PARAMETER_EXPORT, flags).split("=", 1)[-1]), data
            )
        elif folder := output_flags.dump_folder(_DUMPED_BY.get(artifact.kind, ""), flags):
            Path(folder).mkdir(parents=True, exist_ok=True)
            write_file(Path(folder, checked_name(artifact.name)), data)


def _write_main(data: Contents, output: str) -> None:
    if output == "-":
        sys.stdout.buffer.writelines([data] if isinstance(data, bytes) else data)
    else:
        # It may be a device or a link, which a rename would replace.
        write_file(Path(output), data)
