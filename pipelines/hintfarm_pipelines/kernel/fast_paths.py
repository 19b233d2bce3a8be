"""Chooses the fast paths to try for a dispatch."""

from collections.abc import Callable, Iterator
from functools import partial

from iree.compiler import ir

from hintfarm_core.targets import ROCDL, SPIRV
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_COMPILE
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.iree import dispatches
from hintfarm_pipelines.kernel.build import Attempt, Build
from hintfarm_pipelines.rewrites.fast_paths.codegen import paths
from hintfarm_pipelines.rewrites.fast_paths.codegen.nest import Nest
from hintfarm_pipelines.rewrites.fast_paths.codegen.reader import Dispatch
from hintfarm_pipelines.rewrites.fast_paths.codegen.tensors import UnsupportedError
from hintfarm_pipelines.rewrites.fast_paths.rocdl import plans as rocdl
from hintfarm_pipelines.rewrites.fast_paths.spirv import plans as spirv

# By backend. Each takes a function and its `#hal.executable.target`, and names its planners, best first.
_PLANNERS: dict[str, Callable[[ir.Operation, ir.Attribute], dict[str, paths.Planner]]] = {
    ROCDL: rocdl.planners,
    SPIRV: spirv.planners,
}


def attempts(build: Build) -> Iterator[Attempt]:
    """Yield the attempts that precede IREE's own configuration, best first."""
    if not build.rewrites:
        return
    executable = build.tuned()
    functions = executable.functions()
    planners: dict[str, dict[str, paths.Planner]] = {}
    for name, export in executable.exports().items():
        if dispatches.is_open(export, functions[name]):
            for way, planner in _PLANNERS[build.target.backend](functions[name], executable.target).items():
                planners.setdefault(way, {})[name] = planner
    yield from (Attempt(way, partial(_generate, by_export)) for way, by_export in planners.items())


def _generate(planners: dict[str, paths.Planner], build: Build) -> None:
    build.passes.decompose_softmax()
    functions = build.executable.functions()
    for name, planner in planners.items():
        try:
            dispatch = Dispatch(functions[name])
            plan = planner(Nest(dispatch.stores), build.executable.target)
            build.paths[name] = paths.replace(dispatch, plan)
        except UnsupportedError as error:
            raise StepError(FAILURE_KIND_COMPILE, f"there is none for {error}") from error
