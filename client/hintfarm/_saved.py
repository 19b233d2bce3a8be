"""Reads saved results back from their folders."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import TypeVar

from google.protobuf import json_format
from google.protobuf.message import Message

from hintfarm._files import FAILURE, REPORT, checked_name
from hintfarm._results import Result
from hintfarm_core.content import digest_of_file
from hintfarm_core.errors import RequestError
from hintfarm_core.v1 import blob_pb2
from hintfarm_core.v1.blob_pb2 import Artifact
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_core.v1.report_pb2 import INPUT_FORM_PROGRAM, Report

_REPORT_FORMAT = 1
_MODULE = "module.vmfb"
_KINDS = {
    ".vmfb": blob_pb2.ARTIFACT_KIND_MODULE,
    ".hsaco": blob_pb2.ARTIFACT_KIND_HSACO,
    ".spv": blob_pb2.ARTIFACT_KIND_SPIRV,
    ".s": blob_pb2.ARTIFACT_KIND_ASSEMBLY,
    ".mlir": blob_pb2.ARTIFACT_KIND_LOWERED_MLIR,
}
M = TypeVar("M", bound=Message)


class LazyArtifacts(Mapping[str, bytes]):
    """Gets an artifact's bytes each time that they are asked for."""

    def __init__(self, result: TargetResult, read: Callable[[Artifact], bytes]) -> None:
        self._artifacts, self._read = {each.name: each for each in result.artifacts}, read

    def __getitem__(self, name: str) -> bytes:
        return self._read(self._artifacts[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._artifacts)

    def __len__(self) -> int:
        return len(self._artifacts)


def read_report(path: Path) -> Report:
    report = _read_json(path, Report(), "a report")
    if not (report.format_version and report.target):
        raise RequestError(f"{path} is not a report: it lacks formatVersion or target")
    if report.format_version > _REPORT_FORMAT:
        raise RequestError(f"{path} has report format {report.format_version}, which needs a newer hintfarm")
    return report


def read_result(folder: Path, files: Iterable[str] | None = None) -> Result:
    """Read what `Result.save` wrote. By default the files are those of the report that are still there."""
    if not (folder / REPORT).exists():
        return Result(_read_json(folder / FAILURE, TargetResult(), "a failure"), {})
    report = read_report(folder / REPORT)
    result = TargetResult(target=report.target, report=report)
    for name in map(checked_name, _files_of(report) if files is None else files):
        if (folder / name).is_file():
            kind = _KINDS.get(PurePath(name).suffix, blob_pb2.ARTIFACT_KIND_UNSPECIFIED)
            result.artifacts.add(name=name, kind=kind, digest=digest_of_file(folder / name))
    return Result(result, LazyArtifacts(result, lambda artifact: (folder / artifact.name).read_bytes()))


def _files_of(report: Report) -> Iterator[str]:
    for binary in dict.fromkeys(kernel.artifact for kernel in report.kernels):
        yield from (binary, *(f"{PurePath(binary).stem}{suffix}" for suffix in (".s", ".mlir")))
    if report.form == INPUT_FORM_PROGRAM:
        yield _MODULE


def _read_json(path: Path, message: M, what: str) -> M:
    try:
        fields = json.loads(path.read_bytes())
        if not isinstance(fields, dict):
            raise ValueError("it holds no JSON object")
        return json_format.ParseDict(fields, message, ignore_unknown_fields=True)
    except (ValueError, RecursionError, json_format.ParseError) as error:
        raise RequestError(f"{path} is not {what}: {error}") from error
