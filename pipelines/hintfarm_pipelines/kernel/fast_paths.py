"""Chooses the attempts that precede IREE's own configuration: fast paths, and sums in a wider type."""

from collections.abc import Iterator
from functools import partial

from iree.compiler import ir

from hintfarm_core.targets import ROCDL, SPIRV
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_COMPILE
from hintfarm_pipelines.analysis.products import is_matrix_product
from hintfarm_pipelines.analysis.races import threads_may_race
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.iree import dispatches, targets
from hintfarm_pipelines.iree.attributes import is_untiled
from hintfarm_pipelines.iree.operations import descendants
from hintfarm_pipelines.kernel.build import Attempt, Build
from hintfarm_pipelines.rewrites.fast_paths.codegen import paths
from hintfarm_pipelines.rewrites.fast_paths.codegen.nest import Nest
from hintfarm_pipelines.rewrites.fast_paths.codegen.reader import Dispatch
from hintfarm_pipelines.rewrites.fast_paths.codegen.tensors import UnsupportedError
from hintfarm_pipelines.rewrites.fast_paths.rocdl import plans as rocdl
from hintfarm_pipelines.rewrites.fast_paths.spirv import plans as spirv
from hintfarm_pipelines.rewrites.workarounds.gathers import spell_out_gathers
from hintfarm_pipelines.rewrites.workarounds.narrow_sums import find_narrow_sums, widen_sum

FAST_PATHS = "fast paths"
_WIDER_SUMS = "IREE, with 32-bit sums"
_PLANNERS = {ROCDL: rocdl.plan, SPIRV: spirv.plan}


def attempts(build: Build) -> Iterator[Attempt]:
    """Yield them, best first."""
    if not build.rewrites:
        return
    functions, target = _open_functions(build), build.executable.target
    if names := [name for name in functions if build.generates and _is_worthwhile(build, name)]:
        yield Attempt(FAST_PATHS, partial(_generate, names))
    if build.target.backend == ROCDL and any(find_narrow_sums(each, target) for each in functions.values()):
        yield Attempt(_WIDER_SUMS, partial(_widen_sums, list(functions)))


def as_fallback(build: Build) -> Iterator[Attempt]:
    """Yield the attempt to generate every kernel, unless `attempts` has made it."""
    names = list(_open_functions(build)) if build.generates else []
    if not all(_is_worthwhile(build, name) for name in names):
        yield Attempt(FAST_PATHS, partial(_generate, names))


def _is_worthwhile(build: Build, name: str) -> bool:
    """Say whether IREE lacks a good configuration for a kernel."""
    function, target = build.executable.functions()[name], build.executable.target
    if dispatches.is_dynamic(function):
        return True
    if build.target.backend == ROCDL:
        return False
    if dispatches.has_attention(function):
        return True
    has_product = any(map(is_matrix_product, descendants(function)))
    if not has_product and not threads_may_race(function):
        return False
    if has_product and not targets.is_discrete_gpu(target) and not targets.limits(target).mma_intrinsics:
        # IREE has one set of tile sizes for all such GPUs, and it fits only sizes with many divisors.
        return True
    configured = build.copy()
    configured.passes.configure()
    return is_untiled(configured.executable.functions()[name])


def _open_functions(build: Build) -> dict[str, ir.Operation]:
    """Return the functions that neither the source nor a tuning spec configures."""
    tuned, functions = build.tuned(), build.executable.functions()
    exports, configured = tuned.exports(), tuned.functions()
    return {name: functions[name] for name in exports if dispatches.is_open(exports[name], configured[name])}


def _generate(names: list[str], build: Build) -> None:
    build.passes.decompose_softmax()
    functions = build.executable.functions()
    for name in names:
        spell_out_gathers(functions[name])
        try:
            dispatch = Dispatch(functions[name])
            plan = _PLANNERS[build.target.backend](Nest(dispatch.stores), build.executable.target)
            build.paths[name] = paths.replace(dispatch, plan)
        except UnsupportedError as error:
            raise StepError(FAILURE_KIND_COMPILE, f"there is none for {error}") from error


def _widen_sums(names: list[str], build: Build) -> None:
    functions = build.executable.functions()
    for name in names:
        for contraction in find_narrow_sums(functions[name], build.executable.target):
            widen_sum(contraction)
