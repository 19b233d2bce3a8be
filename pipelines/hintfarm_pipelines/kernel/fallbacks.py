"""Chooses the configurations to try when IREE's own fails.

A configuration that the caller chose, in the source or in a tuning spec, is never replaced. `stock` is a
baseline, so it gets only what `iree-compile` would make of the same kernel, with or without its hints.
"""

from collections.abc import Iterator

from iree.compiler import ir

from hintfarm_core.request import RANGES, STOCK
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_COMPILE, Failure
from hintfarm_core.v1.kernel_report_pb2 import KernelReport
from hintfarm_core.warning_codes import warning
from hintfarm_pipelines.hints.assumptions import strip_assumptions
from hintfarm_pipelines.iree import dispatches, targets
from hintfarm_pipelines.iree.attributes import one_thread
from hintfarm_pipelines.iree.executable import Executable
from hintfarm_pipelines.iree.operations import outline
from hintfarm_pipelines.kernel import fast_paths, lowering, workgroup
from hintfarm_pipelines.kernel.build import Attempt, Build

_FOLDED, _UNHINTED = "IREE, folded", "IREE, without hints"
_SMALLER, _PLAIN, _SERIAL = "IREE, smaller workgroup", "IREE, plain", "one thread"
_COSTS = {
    _UNHINTED: "without its hints",
    _PLAIN: "without matrix and subgroup instructions",
    _SERIAL: "for a single thread",
}


def attempts(build: Build, failure: Failure) -> Iterator[Attempt]:
    """Yield the attempts that follow a failure of IREE's own configuration, best first."""
    is_open = _is_open(build.tuned())
    if not is_open and _is_open(build.executable):
        # Any change could keep the tuning spec from matching, and so hide that it fails.
        return
    # The farm's own checks refuse without diagnostics.
    if is_open and failure.kind == FAILURE_KIND_COMPILE and not failure.diagnostics:
        yield Attempt(_SMALLER, _shrink)
    folded = build.copy()
    _fold(folded)
    if outline(folded.executable.code) != outline(build.executable.code):
        yield Attempt(_FOLDED, _fold)
    yield from fast_paths.as_fallback(build)
    if any(each.hints() for each in build.source_hints.values()):
        yield Attempt(_UNHINTED, _ignore_hints)
    if is_open and build.options.pipeline != STOCK:
        if _plain_target(build) != build.executable.target:
            yield Attempt(_PLAIN, _configure_plainly)
        yield Attempt(_SERIAL, _serialize)


def warn_of_cost(kernel: KernelReport, pipeline: str) -> None:
    """Warn if the kernel's configuration is a fallback that may be slow."""
    if cost := _COSTS.get(kernel.configuration):
        advice = (
            "Compile with the default pipeline, `ranges`, which has fast paths for most such kernels"
            if pipeline != RANGES
            else "The report's `rejected` has the causes. Configure it in a tuning spec or in the source"
        )
        finding = f"IREE's own configuration failed, so this kernel was compiled {cost}"
        kernel.warnings.append(warning("fallback", f"{finding}. {advice}"))


def _is_open(executable: Executable) -> bool:
    functions = executable.functions()
    return all(dispatches.is_open(export, functions[name]) for name, export in executable.exports().items())


def _shrink(build: Build) -> None:
    lowering.configure(build)
    for function in build.executable.functions().values():
        workgroup.shrink(function, build.executable.target)


def _fold(build: Build) -> None:
    """Fold first, as `iree-compile` does. IREE cannot tile a `?` dimension whose size is a constant."""
    build.passes.fold()


def _ignore_hints(build: Build) -> None:
    strip_assumptions(build.executable.variant)
    build.ignores_hints = True


def _configure_plainly(build: Build) -> None:
    """Let IREE choose again, for a GPU that has neither matrix nor subgroup instructions."""
    _fold(build)
    target = build.executable.target
    build.executable.variant.attributes["target"] = _plain_target(build)
    _shrink(build)
    build.executable.variant.attributes["target"] = target


def _plain_target(build: Build) -> ir.Attribute:
    return targets.without_cross_lane_instructions(build.executable.target)


def _serialize(build: Build) -> None:
    _fold(build)
    functions = build.executable.functions()
    for name in build.executable.exports():
        functions[name].attributes["translation_info"] = one_thread(build.target.backend)
