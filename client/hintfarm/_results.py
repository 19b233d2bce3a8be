"""Wraps the farm's responses in Python classes."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hintfarm import _files
from hintfarm._artifacts import contents_of
from hintfarm._request import Request, resolve_target
from hintfarm_core.errors import CompileError, Error, RequestError
from hintfarm_core.targets import parse_target
from hintfarm_core.v1.blob_pb2 import ARTIFACT_KIND_HSACO, ARTIFACT_KIND_MODULE, ARTIFACT_KIND_SPIRV
from hintfarm_core.v1.compile_pb2 import CacheKey, CompileResponse, Failure, KernelResult, TargetResult
from hintfarm_core.v1.report_pb2 import Report

if TYPE_CHECKING:
    from hintfarm._models.model import ImportedModel


class Result:
    """Holds the artifacts and the report of one target, or its failure."""

    def __init__(
        self,
        proto: TargetResult,
        artifacts: Mapping[str, bytes] | None,
        _model: "ImportedModel | None" = None,
    ) -> None:
        # The farm's message. Its artifacts have names, kinds and digests, and no bytes.
        self.proto = proto
        self._artifacts, self._model = artifacts, _model
        if _model:
            _model.complete(proto)

    def __repr__(self) -> str:
        state = "failed" if self.failure else "cached" if self.cached else "compiled"
        return f"<hintfarm.Result {self.target}: {state}>"

    @property
    def target(self) -> str:
        return self.proto.target

    @property
    def ok(self) -> bool:
        return not self.proto.HasField("failure")

    @property
    def failure(self) -> Failure | None:
        return None if self.ok else self.proto.failure

    @property
    def cached(self) -> bool:
        return self.proto.cached

    @property
    def key(self) -> CacheKey:
        return self.proto.key

    @property
    def kernels(self) -> Sequence[KernelResult]:
        return self.proto.kernels

    @property
    def report(self) -> Report:
        return self.proto.report

    @property
    def artifacts(self) -> Mapping[str, bytes]:
        """Maps each file's name to its bytes. After a failure it holds only reproducers."""
        if self._artifacts is None:
            raise RequestError("the artifacts were left on the farm (download=False)")
        return self._artifacts

    @property
    def module(self) -> bytes:
        """Return the program as a module for the IREE runtime. Raise CompileError if the compile failed."""
        name = module_name(self)
        return self.artifacts[name]

    def binary(self, kernel: str | None = None) -> bytes:
        """Return the `.hsaco` or `.spv` that holds a kernel. The name is needed only if there are several."""
        self.raise_on_failure()
        if kernel is None:
            names = {
                a.name for a in self.proto.artifacts if a.kind in (ARTIFACT_KIND_HSACO, ARTIFACT_KIND_SPIRV)
            }
        else:
            names = {each.artifact for each in self.report.kernels if each.name == kernel}
        if len(names) != 1:
            raise RequestError(f"name one of the kernels: {', '.join(k.name for k in self.report.kernels)}")
        return self.artifacts[names.pop()]

    def raise_on_failure(self) -> None:
        if not self.ok:
            raise CompileError({self.target: self.proto.failure})

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write the artifacts, a model's weights, and `report.json` or `failure.json`.

        They take the place of an earlier run's.
        """
        if self.ok:
            summary = _files.REPORT, _files.to_json(self.report)
        else:
            summary = _files.FAILURE, _files.to_json(self.proto)
        weights = self._model.weights_file() if self._model and self.ok else {}
        return _files.replace_outputs(Path(folder), {**contents_of(self.artifacts), **weights}, *summary)


def module_name(result: Result) -> str:
    result.raise_on_failure()
    for artifact in result.proto.artifacts:
        if artifact.kind == ARTIFACT_KIND_MODULE:
            return artifact.name
    raise RequestError("the source is a dispatch, which gives no module; use binary()")


class Response:
    """Holds a result for each distinct target, in the request's order. Index it by position or by target."""

    def __init__(self, proto: CompileResponse, results: Sequence[Result]) -> None:
        self.proto = proto
        self.results = results

    def __repr__(self) -> str:
        return f"<hintfarm.Response {list(self.results)}>"

    def __len__(self) -> int:
        return len(self.results)

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __getitem__(self, which: int | str) -> Result:
        if isinstance(which, int):
            return self.results[which]
        results, name = {result.target: result for result in self.results}, which.strip().lower()
        with suppress(RequestError):
            name = parse_target(resolve_target(name)).name
        return results[name]

    @property
    def ok(self) -> bool:
        return all(result.ok for result in self.results)

    def raise_on_failure(self) -> None:
        if not self.ok:
            raise CompileError(
                {result.target: result.proto.failure for result in self.results if not result.ok}
            )

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Save each result in `folder/TARGET/`."""
        return [
            path for result in self for path in result.save(Path(folder, _files.checked_name(result.target)))
        ]


class BatchItem(NamedTuple):
    """Holds the outcome of one batch entry: a response, or the error that `compile` would have raised."""

    # The entry's position in the batch, from 0.
    index: int  # type: ignore[assignment]
    request: Request
    response: Response | None
    error: Error | None
