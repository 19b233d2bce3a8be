"""Prints the output of `hintfarm build --json`."""

import json
import shutil
import sys
from collections.abc import Mapping, Sequence
from typing import IO, Any

from google.protobuf.json_format import MessageToDict

from hintfarm._build.outputs import Output, Status
from hintfarm_cli.terminal.build_warnings import Finding

FORMAT_VERSION = 1
_SUMMARY_KEYS = {status: "upToDate" if status == Status.UP_TO_DATE else status.value for status in Status}


class JsonOutput:
    """Spools results to a file, so that they take no memory and an interrupted build prints nothing."""

    def __init__(self, spool: IO[str]) -> None:
        self._spool = spool
        self._separator = ""

    def add(self, output: Output) -> None:
        self._spool.write(f"{self._separator}\n{json.dumps(_fields(output))}")
        self._separator = ","

    def print(self, counts: Mapping[Status, int], warnings: Sequence[Finding]) -> None:
        summary = json.dumps({key: counts.get(status, 0) for status, key in _SUMMARY_KEYS.items()})
        sys.stdout.write(f'{{"formatVersion": {FORMAT_VERSION}, "summary": {summary}, "results": [')
        self._spool.seek(0)
        shutil.copyfileobj(self._spool, sys.stdout)
        sys.stdout.write(f'\n], "warnings": {json.dumps([each._asdict() for each in warnings])}}}\n')


def _fields(output: Output) -> dict[str, Any]:
    record, result = output.record, output.result
    kernels = [(k.name, k.cached) for k in result.kernels] if result else [(k, True) for k in record.kernels]
    fields = {
        "name": record.name,
        "target": record.target,
        "folder": record.folder,
        "status": _SUMMARY_KEYS[output.status],
        "cached": result.cached if result else True,
        "kernels": [{"name": name, "cached": cached} for name, cached in kernels],
        "artifacts": [{"name": name, "sha256": sha256} for name, sha256 in record.artifacts.items()],
        "differences": output.differences,
    }
    if result and result.HasField("failure"):
        fields["failure"] = MessageToDict(result.failure)
    return fields
