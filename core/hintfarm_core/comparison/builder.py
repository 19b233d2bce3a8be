"""Builds a Comparison incrementally, as its sources finish."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from hintfarm_core.comparison import gates, metrics, plan
from hintfarm_core.comparison.pairing import match_kernels
from hintfarm_core.comparison.summary import ArmStatistics
from hintfarm_core.errors import RequestError
from hintfarm_core.v1.blob_pb2 import ARTIFACT_KIND_ASSEMBLY, ARTIFACT_KIND_LOWERED_MLIR
from hintfarm_core.v1.compare_pb2 import (
    ArmResult,
    ComparedKernel,
    CompareRequest,
    Comparison,
    HintChange,
    KernelPair,
)
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_core.v1.kernel_report_pb2 import HintReport, KernelReport

FORMAT_VERSION = 1
# A failure may have thousands of diagnostics. The Compile RPC returns them all.
DIAGNOSTICS = 20


class Builder:
    """Validates a request, and yields its result as rows: partial Comparisons that merge into the whole."""

    def __init__(self, request: CompareRequest) -> None:
        plan.check_shape(request)
        self._request = request
        self._arms = plan.named_arms(request.arms)
        self._gates = gates.parse_gates(request.fail_on)
        if any(gate.metric == gates.COST for gate in self._gates):
            raise RequestError("a farm runs no module, so only `hintfarm compare` can check the gate `cost`")
        self._statistics = {arm: ArmStatistics(arm) for arm in range(1, len(self._arms))}

    def head(self) -> Iterator[Comparison]:
        yield Comparison(
            format_version=FORMAT_VERSION,
            fail_on=[gate.text for gate in self._gates],
            min_instructions=self._request.min_instructions,
        )
        for arm in self._arms:
            yield Comparison(arms=[arm])
        for index, source in enumerate(self._request.sources):
            yield Comparison(sources=[source.name or f"source {index}"])

    def source(
        self, source: int, results: Sequence[TargetResult | None], *, is_edit: bool = False
    ) -> Iterator[Comparison]:
        """Yield the rows of one source, given its result under each arm that has it."""
        present = [result or TargetResult() for result in results]
        for arm, result in enumerate(present):
            row = _arm_result(source, arm, result)
            row.absent = results[arm] is None
            yield Comparison(results=[row])
        for arm, statistics in self._statistics.items():
            for pair in self._pairs(present[0], present[arm], is_edit):
                pair.source, pair.arm = source, arm
                statistics.add(pair)
                yield Comparison(pairs=[pair], violations=gates.pair_violations(self._gates, pair))

    def tail(self) -> Iterator[Comparison]:
        summaries = [statistics.summary() for statistics in self._statistics.values()]
        yield Comparison(violations=gates.summary_violations(self._gates, summaries))
        for summary in summaries:
            yield Comparison(summaries=[summary])

    def _pairs(self, baseline: TargetResult, result: TargetResult, is_edit: bool) -> Iterator[KernelPair]:
        left, right = _KernelArtifacts(baseline), _KernelArtifacts(result)
        for old, new, pairing in match_kernels(baseline.report.kernels, result.report.kernels, is_edit):
            pair = KernelPair(
                baseline=left.of(old),
                kernel=right.of(new),
                pairing=pairing,
                changes=metrics.changes(old, new),
            )
            if old is not None and new is not None:
                # A symbol holds a hash of its dispatch, so files can differ though their code is equal.
                pair.binaries_equal = bool(old.code_sha256) and old.code_sha256 == new.code_sha256
                pair.small = old.instructions.total < self._request.min_instructions
                pair.hints.extend(_hint_changes(old, new))
            yield pair


class _KernelArtifacts:
    """Finds the artifacts of a result's kernels."""

    def __init__(self, result: TargetResult) -> None:
        self._binaries = {artifact.name: artifact.digest for artifact in result.artifacts}
        self._listings = {
            PurePosixPath(artifact.name).stem: artifact.digest
            # The last wins. A SPIR-V kernel has no assembly but its MLIR.
            for kind in (ARTIFACT_KIND_LOWERED_MLIR, ARTIFACT_KIND_ASSEMBLY)
            for artifact in result.artifacts
            if artifact.kind == kind
        }

    def of(self, kernel: KernelReport | None) -> ComparedKernel | None:
        if kernel is None:
            return None
        return ComparedKernel(
            name=kernel.name,
            dispatches=kernel.dispatches,
            backend=metrics.backend_of(kernel),
            binary=self._binaries.get(kernel.artifact),
            assembly=self._listings.get(PurePosixPath(kernel.artifact).stem),
            warnings=kernel.warnings,
            configuration=kernel.configuration,
            paths=kernel.paths,
            rejected=kernel.rejected,
            preferred_for=kernel.preferred_for,
        )


def sort_rows(comparison: Comparison) -> None:
    """Put the rows in the order of the request, whichever source finished first."""
    comparison.results.sort(key=lambda row: (row.source, row.arm))
    comparison.pairs.sort(key=lambda row: (row.source, row.arm))
    comparison.violations.sort(key=lambda row: (not row.HasField("source"), row.source, row.arm))


def _arm_result(source: int, arm: int, result: TargetResult) -> ArmResult:
    report = result.report
    stages = [*report.stages, *(stage for kernel in report.kernels for stage in kernel.stages)]
    row = ArmResult(
        source=source,
        arm=arm,
        target=result.target,
        cached=result.cached,
        compiler=report.compiler,
        kernels=len(report.kernels),
        compile_seconds=sum(stage.seconds for stage in stages),
    )
    if result.HasField("failure"):
        row.failure.CopyFrom(result.failure)
        del row.failure.diagnostics[DIAGNOSTICS:]
    return row


def _hint_changes(old: KernelReport, new: KernelReport) -> Iterator[HintChange]:
    if old.constant_count != new.constant_count:
        return  # The same ordinal then refers to different values.
    before, after = ({tuple(h.constants): h for h in kernel.hints if h.constants} for kernel in (old, new))
    for constants in sorted(before | after):
        was, now = before.get(constants, HintReport()), after.get(constants, HintReport())
        if was.fate != now.fate:
            yield HintChange(constants=constants, baseline=was.fate, fate=now.fate, reason=now.reason)
