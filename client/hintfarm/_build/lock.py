"""Reads and writes the lock file, which records the inputs and the artifacts of each output.

It is TOML with one [[output]] table for each output, sorted by folder, and is read and written a table at
a time. It holds no time, host or path outside the output folder, so equal builds give equal bytes.
"""

import json
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from hintfarm._build.entries import Entry, check_name
from hintfarm._models.weights import WEIGHTS_FILE
from hintfarm_core.errors import RequestError
from hintfarm_core.v1.compile_pb2 import FailureKind, TargetResult
from hintfarm_core.v1.report_pb2 import Compiler

FORMAT_VERSION = 1
_HEADER = f"# Written by `hintfarm build`. Do not edit.\nformat_version = {FORMAT_VERSION}\n"
_JSON = json.JSONEncoder(ensure_ascii=False)


class Record(NamedTuple):
    """Describes one output. Digests are SHA-256. A field that is empty or false is left out of the file."""

    name: str = ""
    target: str = ""
    # The inputs.
    source: str = ""
    pipeline: str = ""
    hints: list[str] = []  # noqa: RUF012
    flags: list[str] = []  # noqa: RUF012
    tuning_spec: str = ""
    no_guards: bool = False
    intermediates: bool = False
    compiler_version: str = ""
    compiler_build: str = ""
    pipeline_revision: str = ""
    # The results. Only a failure's kind is kept, since its message may hold a time or an address.
    failure: str = ""
    kernels: list[str] = []  # noqa: RUF012
    artifacts: dict[str, str] = {}  # noqa: RUF012
    # An input. A journal stores the fields by position, so a new one goes last.
    prefer: list[str] = []  # noqa: RUF012

    @property
    def folder(self) -> str:
        return f"{self.name}/{self.target}"

    @property
    def farm_artifacts(self) -> dict[str, str]:
        """Return the artifacts without a model's weights, which never go to a farm."""
        return {name: sha256 for name, sha256 in self.artifacts.items() if name != WEIGHTS_FILE}

    def inputs(self) -> "Record":
        return self._replace(failure="", kernels=[], artifacts={})

    def with_compiler(self, compiler: Compiler) -> "Record":
        return self._replace(
            compiler_version=compiler.version,
            compiler_build=compiler.build,
            pipeline_revision=compiler.pipeline_revision,
        )

    def with_result(self, result: TargetResult) -> "Record":
        record = self._replace(artifacts=dict(sorted((a.name, a.digest.sha256) for a in result.artifacts)))
        if result.HasField("failure"):
            known = result.failure.kind in FailureKind.values()
            kind = FailureKind.Name(result.failure.kind) if known else "compile"
            return record._replace(failure=kind.removeprefix("FAILURE_KIND_").lower())
        kernels = sorted(kernel.name for kernel in result.kernels)
        return record.with_compiler(result.report.compiler)._replace(kernels=kernels)


def planned(entry: Entry, target: str, source_sha256: str, compiler: Compiler) -> Record:
    """Return the record of an output that is yet to be compiled."""
    options = entry.options
    return Record(
        name=entry.name,
        target=target,
        source=source_sha256,
        pipeline=options.pipeline,
        hints=list(options.hints),
        prefer=list(options.prefer),
        flags=list(options.flags),
        tuning_spec=options.tuning_spec.digest.sha256,
        no_guards=options.no_guards,
        intermediates=options.intermediates,
    ).with_compiler(compiler)


def lock_text(records: Iterable[Record]) -> Iterator[str]:
    yield _HEADER
    for record in records:
        fields = record._asdict()
        artifacts = fields.pop("artifacts")
        lines = [f"{key} = {_toml(value)}" for key, value in fields.items() if value]
        lines += [f"artifacts.{_toml(name)} = {_toml(sha256)}" for name, sha256 in artifacts.items()]
        yield "\n[[output]]\n" + "\n".join(lines) + "\n"


def _toml(value: object) -> str:
    # JSON's strings, lists and booleans are TOML's too, except that TOML forbids a raw DEL.
    return _JSON.encode(value).replace("\x7f", "\\u007f")


def read_lock(path: Path, advice: str = "delete it to build afresh") -> Iterator[Record]:
    try:
        with path.open(encoding="utf-8-sig") as lines:
            tables = _tables(lines)
            if next(tables) != {"format_version": FORMAT_VERSION}:
                raise RequestError(f"it does not start with format_version = {FORMAT_VERSION}")
            yield from map(_record, tables)
    except (ValueError, RecursionError) as error:
        raise RequestError(
            f"{path} is damaged or comes from a newer hintfarm ({error}); {advice}"
        ) from error


def _tables(lines: Iterable[str]) -> Iterator[dict[str, Any]]:
    table: list[str] = []
    for line in lines:
        if line.strip() == "[[output]]":
            yield tomllib.loads("".join(table))
            table.clear()
        else:
            table.append(line)
    yield tomllib.loads("".join(table))


def _record(table: dict[str, Any]) -> Record:
    for key, value in table.items():
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if type(value) is not type(Record._field_defaults.get(key)) or any(type(x) is not str for x in items):
            raise RequestError(f"unexpected {key!r}")
    record = Record(**table)
    # A build removes the files that a lock file names, so the names must stay inside the folder.
    check_name(record.folder)
    for name in record.artifacts:
        check_name(name)
    return record
