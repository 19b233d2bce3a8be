"""Calls one function of a module, on given inputs or at the edges of its hints, and checks the results."""

import time
from collections.abc import Sequence
from pathlib import Path

from hintfarm._files import write_atomically
from hintfarm_core.errors import RequestError
from hintfarm_core.hintable_inputs import Promises
from hintfarm_core.v1.report_pb2 import Function, Report
from hintfarm_runtime.agreement import TRIVIAL, agreement, all_trivial
from hintfarm_runtime.arguments import read_arguments, to_npy
from hintfarm_runtime.devices import find_device
from hintfarm_runtime.element_types import Value
from hintfarm_runtime.errors import RUNTIME_ERRORS, NotRunError, describe_error
from hintfarm_runtime.inputs import describe, make_arguments
from hintfarm_runtime.program import Program, choose_function
from hintfarm_runtime.reference import Reference, compile_reference
from hintfarm_runtime.settings import CallOutcome, Execution, Invocation, Module, RunSettings
from hintfarm_runtime.sizes import Edges
from hintfarm_runtime.values import format_value
from hintfarm_runtime.weights import MADE_UP, Weights

# Made-up inputs stop growing where a call is likely to take longer.
_CALL_SECONDS = 30
_CUT_SHORT = (
    "The greatest sizes that the hints allow were not run, as they are too large; --run-at chooses sizes."
)


def main(module: Module, invocation: Invocation, settings: RunSettings) -> Execution:
    report = Report.FromString(module.report)
    if not module.data:
        raise NotRunError("the source is a dispatch, which has no function to call; give the whole program")
    function = choose_function(report, invocation.function, "--function")
    is_given = invocation.inputs or not function.arguments
    given = read_arguments(invocation.inputs, function) if is_given else None
    device = find_device(report, settings.device)
    weights = Weights(report.parameters, settings.parameters)
    program = Program(module.data, device, weights)
    reference = Reference(compile_reference(*invocation.reference), weights) if invocation.reference else None
    caller = _Caller(function, program, reference, settings.tolerance)
    if given is None:
        _call_at_edges(caller, Edges(function, Promises([report], settings.at)))
    else:
        caller.call(given)
    if caller.results:
        _write(caller.results, invocation.outputs)
    notes = [MADE_UP] * weights.made_up + caller.notes
    return Execution(function.name, device.name, device.emulator is not None, notes, caller.outcomes)


class _Caller:
    def __init__(
        self, function: Function, program: Program, reference: Reference | None, tolerance: float | None
    ) -> None:
        self.function, self._program, self._reference, self._tolerance = (
            function,
            program,
            reference,
            tolerance,
        )
        self.outcomes: list[CallOutcome] = []
        self.notes: list[str] = []
        # Of the last call.
        self.results: list[Value] = []

    def call(self, arguments: Sequence[Value]) -> CallOutcome:
        device, self.results = self._program.device, []
        device.take_kernel_counts()
        start, fault = time.perf_counter(), ""
        try:
            self.results = self._program.call(self.function.name, *arguments)
        except RUNTIME_ERRORS as error:
            fault = f"the call failed: {describe_error(error)}"
        seconds, results = time.perf_counter() - start, list(map(format_value, self.results))
        outcome = CallOutcome(describe(arguments), results, seconds, device.take_kernel_counts(), fault)
        self.outcomes.append(outcome if fault else self._checked(outcome, arguments))
        return self.outcomes[-1]

    def _checked(self, outcome: CallOutcome, arguments: Sequence[Value]) -> CallOutcome:
        if self._reference is None:
            return outcome
        try:
            expected = self._reference.call(self.function.name, *arguments)
        except RUNTIME_ERRORS as error:
            raise NotRunError(
                f"IREE's CPU backend cannot run the reference: {describe_error(error)}"
            ) from None
        difference, fault, worst = agreement(expected, self.results, self._tolerance)
        self.notes = [TRIVIAL] * (all_trivial(expected) and (not self.outcomes or bool(self.notes)))
        return outcome._replace(fault=fault, max_difference=difference, worst=worst and worst._asdict())


def _call_at_edges(caller: _Caller, edges: Edges) -> None:
    """Call at the least sizes, and then at the greatest, in steps that show how long that will take."""
    if (empty := edges.empty()) and caller.call(make_arguments(caller.function, empty)).fault:
        return
    sizes = edges.least
    while (
        not (outcome := caller.call(make_arguments(caller.function, sizes))).fault and sizes != edges.greatest
    ):
        affordable = [
            each for growth, each in edges.larger(sizes) if max(growth, 1) * outcome.seconds < _CALL_SECONDS
        ]
        if not affordable:
            caller.notes.append(_CUT_SHORT)
            return
        sizes = affordable[-1]


def _write(results: Sequence[Value], paths: Sequence[Path]) -> None:
    if len(paths) > len(results):
        raise RequestError(f"--output is given {len(paths)} times, and the call returned {len(results)}")
    for result, path in zip(results, paths, strict=False):
        write_atomically(path, to_npy(result))
