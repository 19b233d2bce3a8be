"""Compiles a model with the farm, and with stock IREE both as it is and for one shape."""

import hashlib
import operator
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from iree.compiler import _mlir_libs, ir

from hintfarm_core.targets import parse_target
from hintfarm_core.v1.blob_pb2 import ARTIFACT_KIND_MODULE, Content
from hintfarm_core.v1.compile_pb2 import CompileOptions, CompileRequest, TargetResult
from hintfarm_pipelines.iree.flags import target_flags
from hintfarm_pipelines.iree.operations import children, descendants, symbol, terminator
from hintfarm_pipelines.rewrites.workarounds.onnx_unit_dimensions import state_unit_dimensions
from hintfarm_pipelines.toolchain import COMPILER
from hintfarm_workers.local import LocalFarm

# IREE's SPIR-V backend cannot compile attention, so its builds get matmuls and a softmax.
DECOMPOSE_ATTENTION = (
    "--iree-preprocessing-pass-pipeline=builtin.module(util.func("
    "iree-linalg-ext-convert-attention-to-online-attention,iree-linalg-ext-decompose-attention))"
)


class Native(NamedTuple):
    module: bytes
    cpu_seconds: float


def children_seconds() -> float:
    return sum(os.times()[2:4])


def with_farm(farm: LocalFarm, source: bytes, target: str, **options: object) -> TargetResult:
    request = CompileRequest(source=Content(data=source), targets=[target], options=CompileOptions(**options))
    result = farm.compile(request).results[0]
    if result.HasField("failure"):
        sys.exit(f"{target}: {result.failure.message}")
    return result


def module_of(result: TargetResult) -> bytes:
    return next(each.data for each in result.artifacts if each.kind == ARTIFACT_KIND_MODULE)


def with_iree(source: bytes, target: str, flags: Sequence[str] = (), kept: Path | None = None) -> Native:
    """Run native `iree-compile` on one thread, unless the folder `kept` has its module already."""
    command = [f"{_mlir_libs.__path__[0]}/iree-compile", "-", "--mlir-disable-threading"]
    command += [*target_flags(parse_target(target)), *flags]
    key = hashlib.sha256(repr((COMPILER.build, command[1:], source)).encode()).hexdigest()
    if kept and (kept / key).exists():
        return Native((kept / key).read_bytes(), 0)
    start = children_seconds()
    module = subprocess.run(command, input=source, capture_output=True, check=True).stdout
    if kept:
        kept.mkdir(parents=True, exist_ok=True)
        (kept / key).write_bytes(module)
    return Native(module, children_seconds() - start)


def baseline(source: bytes, target: str, flags: Sequence[str], kept: Path | None) -> bytes:
    """Return `iree-compile`'s module, or where that fails, the one of the farm's `stock` pipeline."""
    try:
        return with_iree(source, target, flags, kept).module
    except subprocess.CalledProcessError as error:
        print(f"iree-compile fails, so `stock` stands in: {error.stderr.decode()[:300]!r}", flush=True)
    with LocalFarm() as farm:
        return module_of(with_farm(farm, source, target, pipeline="stock", flags=flags))


def repaired(source: bytes) -> bytes:
    """Give IREE the farm's repair of an ONNX model, without which it fails for batches above 1."""
    with ir.Context():
        module = ir.Module.parse(source).operation
        state_unit_dimensions(module)
        return str(module).encode()


def for_one_shape(source: bytes, function: str, shapes: Sequence[Sequence[int]]) -> bytes:
    """Keep one public function of a torch program, and give its arguments static shapes."""
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(source).operation
        for each in list(children(module, "func.func")):
            if symbol(each) != function and "sym_visibility" not in each.attributes:
                each.erase()
        (entry,) = (each for each in children(module, "func.func") if symbol(each) == function)
        block = entry.regions[0].blocks[0]
        if not _bind_sizes(entry, dict(zip(block.arguments, shapes, strict=True))):
            for argument, shape in zip(block.arguments, shapes, strict=True):
                start = ir.InsertionPoint.at_block_begin(block)
                cast = ir.Operation.create(
                    "torch.tensor_static_info_cast", [argument.type], [argument], ip=start
                )
                argument.replace_all_uses_except(cast.result, cast)
                _reshape(argument, shape)
        results = [each.type for each in terminator(block).operands]
        signature = ir.FunctionType.get(list(block.arguments.types), results)
        entry.attributes["function_type"] = ir.TypeAttr.get(signature)
        return str(module).encode()


def _bind_sizes(function: ir.Operation, shapes: dict[ir.Value, Sequence[int]]) -> bool:
    """Give each value the shape that `torch.export` states for it, if it states any."""
    bindings, sizes = descendants(function, {"torch.bind_symbolic_shape"}), {}
    for binding in bindings:
        value, *symbols = binding.operands
        expressions = binding.attributes["shape_expressions"].value.results
        for expression, size in zip(expressions, shapes.get(value, ()), strict=False):
            if isinstance(expression, ir.AffineSymbolExpr):
                sizes[symbols[expression.position]] = size
        _reshape(value, [_evaluate(each, [sizes[symbol] for symbol in symbols]) for each in expressions])
    for each in (*bindings, *descendants(function, {"torch.symbolic_int"})):
        each.erase()
    return bool(bindings)


def _evaluate(expression: ir.AffineExpr, symbols: Sequence[int]) -> int:
    if isinstance(expression, ir.AffineSymbolExpr):
        return symbols[expression.position]
    if isinstance(expression, ir.AffineConstantExpr):
        return expression.value
    combine = {ir.AffineAddExpr: operator.add, ir.AffineMulExpr: operator.mul}[type(expression)]
    return combine(_evaluate(expression.lhs, symbols), _evaluate(expression.rhs, symbols))


def _reshape(value: ir.Value, shape: Sequence[int]) -> None:
    kind, element = str(value.type).partition("<")[0], str(value.type).rpartition(",")[2]
    value.set_type(ir.Type.parse(f"{kind}<{list(shape)},{element}"))
