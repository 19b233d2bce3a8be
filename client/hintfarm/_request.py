"""Defines a caller's requests, and converts them to and from protobuf messages."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict

from hintfarm._models.sources import import_model, is_model
from hintfarm_core.errors import RequestError
from hintfarm_core.targets import LOCAL
from hintfarm_core.v1.compile_pb2 import (
    PRIORITY_BATCH,
    PRIORITY_INTERACTIVE,
    PRIORITY_UNSPECIFIED,
    CompileOptions,
    CompileRequest,
    Priority,
)

if TYPE_CHECKING:
    from hintfarm._models.model import ImportedModel


class _ExportedProgram(Protocol):
    @property
    def graph_signature(self) -> Any: ...


class _Imported(Protocol):
    @property
    def mlir(self) -> bytes: ...


# MLIR text as str, text or bytecode as bytes, or a file's path.
Mlir = str | bytes | os.PathLike[str]
# A path may also be that of an `.onnx` or `.pt2` file.
Source = Mlir | _ExportedProgram | _Imported
PriorityName = Literal["interactive", "batch"] | None

_PRIORITIES = {None: PRIORITY_UNSPECIFIED, "interactive": PRIORITY_INTERACTIVE, "batch": PRIORITY_BATCH}


class Options(TypedDict, total=False):
    """Lists the keyword arguments of `compile` and `submit`, which are the fields of Request."""

    hints: Sequence[str]
    prefer: Sequence[str]
    pipeline: str
    flags: Sequence[str]
    tuning_spec: Mlir | None
    compiler_version: str
    guards: bool
    intermediates: bool
    timeout: float | None
    priority: PriorityName
    cache: bool
    download: bool
    name: str
    explain: bool


@dataclass(frozen=True, kw_only=True)
class _CompileSettings:
    """Holds everything besides source and target that can change an artifact."""

    # Each `[FUNCTION:]WHAT=[MIN]..[MAX][%MULTIPLE]`, such as `dim1=32..512%32`.
    hints: Sequence[str] = ()
    # Shapes that get kernels of their own, such as `dim1=32` or `dim0=1,dim1=32`. Others are still served.
    prefer: Sequence[str] = ()
    # `ranges` (the default), `nofastpaths`, `stock` or `nohints`.
    pipeline: str = ""
    flags: Sequence[str] = ()
    tuning_spec: Mlir | None = None
    # An iree-base-compiler release, such as `3.13`. The default is the farm's newest.
    compiler_version: str = ""
    # A module checks the hints at its entry.
    guards: bool = True
    intermediates: bool = False


@dataclass(frozen=True)
class Request(_CompileSettings):
    """Asks for one source to be compiled for each of the targets."""

    source: Source
    targets: Sequence[str]
    _: KW_ONLY
    # The seconds that any one step of the compile may run. Time in the queue does not count.
    timeout: float | None = None
    priority: PriorityName = None
    # False compiles afresh, and replaces what the cache held.
    cache: bool = True
    # False leaves the artifacts' bytes on the farm, and gives only their digests and the reports.
    download: bool = True
    # What the list of jobs calls the source. The default is its path, if it is a file.
    name: str = ""
    # After a miss, gives the key of this source's last request as the result's `proto.previous_key`.
    explain: bool = False


@dataclass(frozen=True)
class Arm(_CompileSettings):
    """Describes one way to compile the sources of a comparison."""

    target: str = ""
    _: KW_ONLY
    # The default lists the settings in which the arm differs from the others.
    name: str = ""


def with_mlir(request: Request) -> tuple[Request, "ImportedModel | None"]:
    """Import a request's model, if it has one, and return the request that a farm can take for it."""
    if not is_model(request.source):
        return request, None
    from hintfarm._models.names import Names

    model = import_model(request.source)
    names = Names([model.function])
    hints, prefer = names.hints(listed(request.hints)), names.preferences(listed(request.prefer))
    return replace(request, source=model.mlir, hints=hints, prefer=prefer, name=_name_of(request)), model


def request_message(request: Request) -> CompileRequest:
    """Return the request's message, without its source and tuning spec."""
    try:
        return CompileRequest(
            targets=map(resolve_target, listed(request.targets)),
            options=options_message(request),
            timeout_seconds=request.timeout or 0,
            priority=priority_number(request.priority),
            skip_cache=not request.cache,
            omit_artifact_data=not request.download,
            name=_name_of(request),
            explain=request.explain,
        )
    except UnicodeError as error:
        raise RequestError(f"a target is not valid text: {error}") from error


def _name_of(request: Request) -> str:
    name = request.name or (os.fspath(request.source) if isinstance(request.source, os.PathLike) else "")
    return name.encode(errors="replace").decode()


def options_message(options: _CompileSettings) -> CompileOptions:
    try:
        return CompileOptions(
            hints=listed(options.hints),
            prefer=listed(options.prefer),
            pipeline=options.pipeline,
            flags=listed(options.flags),
            compiler_version=options.compiler_version,
            no_guards=not options.guards,
            intermediates=options.intermediates,
        )
    except UnicodeError as error:
        raise RequestError(
            f"a hint, preference, flag, pipeline or version is not valid text: {error}"
        ) from error


def option_keywords(message: CompileOptions) -> Options:
    """Return the keyword arguments that give this message, except for its tuning spec."""
    return Options(
        hints=message.hints,
        prefer=message.prefer,
        pipeline=message.pipeline,
        flags=message.flags,
        compiler_version=message.compiler_version,
        guards=not message.no_guards,
        intermediates=message.intermediates,
    )


def resolve_target(text: str) -> str:
    """Replace `local` with the features and limits of this machine's device. A farm checks other names."""
    if text.partition("+")[0].strip().lower() != LOCAL:
        return text
    from hintfarm._local_devices import local_target

    return local_target(text)


def priority_number(priority: PriorityName) -> "Priority.ValueType":
    if priority not in _PRIORITIES:
        raise RequestError(f"unknown priority {priority!r}; choose interactive or batch")
    return _PRIORITIES[priority]


def listed(texts: Sequence[str]) -> Sequence[str]:
    """Wrap a lone str in a list, so that it is not taken for a sequence of letters."""
    return [texts] if isinstance(texts, str) else texts
