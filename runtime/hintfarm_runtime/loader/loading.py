"""Puts a model together from its source, a device, a module and weights."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from hintfarm._connect import Settings
from hintfarm._local_devices import local_target
from hintfarm._models.model import ImportedModel
from hintfarm._request import Mlir, Request, Source, listed, with_mlir
from hintfarm_core.errors import CompileError, RequestError
from hintfarm_core.targets import LOCAL
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_core.v1.report_pb2 import Report
from hintfarm_runtime.devices import amd_architecture, find_device
from hintfarm_runtime.errors import NotRunError
from hintfarm_runtime.loader.compiling import Compiler
from hintfarm_runtime.loader.folders import MODULE, choose_output
from hintfarm_runtime.loader.model import Model
from hintfarm_runtime.loader.signature import Signature
from hintfarm_runtime.program import Program, choose_function
from hintfarm_runtime.weights import Weights, WeightSource

_File = str | os.PathLike[str]
_ARCHIVES = (".safetensors", ".irpa")


def load(
    source: Source,
    *,
    server: str | Sequence[str] | None = None,
    device: str = "",
    target: str = "",
    weights: _File | Sequence[_File] | None = None,
    hints: Sequence[str] = (),
    prefer: Sequence[str] = (),
    flags: Sequence[str] = (),
    tuning_spec: Mlir | None = None,
    function: str = "",
    specialize: bool = True,
    timeout: float | None = None,
    **settings: Unpack[Settings],
) -> Model:
    """Compile a model for this machine's device through a farm, and bind its weights.

    `source` is the path of an `.onnx`, `.pt2` or MLIR file, a `torch.export` program, or a folder that
    `compile` or `build` wrote. `device` is a part of a device's name. `weights` are `.safetensors`, `.irpa`
    or model files that replace the source's own. The other keywords are those of Client and its `compile`.
    """
    source = Path(source) if isinstance(source, str) else source
    files = [Path(each) for each in ([weights] if isinstance(weights, str | os.PathLike) else weights or ())]
    if isinstance(source, os.PathLike) and Path(source).is_dir():
        if hints or prefer or flags or tuning_spec:
            raise RequestError(f"{source} is compiled already, so it takes no hints, preferences or flags")
        return _load_folder(Path(source), device, target, files, function)
    request, imported = with_mlir(
        Request(
            source,
            [_target(target, device)],
            hints=listed(hints),
            prefer=listed(prefer),
            flags=flags,
            tuning_spec=tuning_spec,
            timeout=timeout,
        )
    )
    compiler = Compiler(request, server, settings)
    module, report = _first_module(compiler, imported)
    found = find_device(report, device)
    bound = _weights(report, files or ([imported] if imported else []), imported)
    signature = Signature(choose_function(report, function, "function="), report)

    def rebuild(more: Sequence[str]) -> Program:
        data = compiler.preferring(more).data
        if not bound.is_current:
            raise NotRunError("a file of its weights has changed since it was loaded")
        return Program(data, found, bound)

    # A new module would start from its first state again.
    may_specialize = specialize and signature.dimensions and not report.stateful
    return Model(Program(module, found, bound), signature, report, rebuild if may_specialize else None)


def _load_folder(folder: Path, device: str, target: str, files: Sequence[Path], function: str) -> Model:
    output, report, found = choose_output(folder, device, target)
    own = [output / name for name in report.files if name.endswith(_ARCHIVES)]
    program = Program((output / MODULE).read_bytes(), found, _weights(report, files or own, None))
    return Model(program, Signature(choose_function(report, function, "function="), report), report, None)


def _target(given: str, device: str) -> str:
    if given and given.lower() != LOCAL:
        return given
    return (not given and amd_architecture(device)) or local_target(LOCAL, device)


def _first_module(compiler: Compiler, imported: ImportedModel | None) -> tuple[bytes, Report]:
    try:
        module = compiler.first()
    except CompileError as error:
        for failure in error.failures.values() if imported else ():
            assert imported is not None
            imported.name_operator(failure)
        raise
    result = TargetResult(report=Report.FromString(module.report))
    if imported:
        imported.complete(result)
    report = result.report
    for warning in (*report.warnings, *(each for kernel in report.kernels for each in kernel.warnings)):
        logging.getLogger("hintfarm").warning("%s [%s]", warning.message, warning.code)
    return module.data, report


def _weights(report: Report, sources: Sequence[WeightSource], imported: ImportedModel | None) -> Weights:
    if report.parameters and not sources:
        raise RequestError(
            f"the module needs weights, such as {report.parameters[0].key}; give them as weights="
        )
    if sources and sources != [imported] and not report.parameters:
        raise RequestError("weights= would have no effect: the module has no external parameters")
    constants = {key: each for key, each in imported.weights.items() if each.is_constant} if imported else {}
    return Weights(report.parameters, [("", each) for each in sources], constants)
