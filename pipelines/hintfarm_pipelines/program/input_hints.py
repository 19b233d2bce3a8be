"""Adds the caller's hints on a program's inputs to the source's, and guards both."""

from collections import defaultdict
from functools import reduce

from iree.compiler import ir

from hintfarm_core.hintable_inputs import Input
from hintfarm_core.hints import Hint
from hintfarm_core.ranges import Interval, union
from hintfarm_core.request import NOHINTS
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_HINT
from hintfarm_core.v1.kernel_report_pb2 import HINT_ORIGIN_CALLER, HINT_ORIGIN_SOURCE, HintOrigin, Position
from hintfarm_core.v1.report_pb2 import InputHint
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.hints import guards
from hintfarm_pipelines.hints.assumptions import (
    Assumption,
    assumption_of,
    assumptions_in,
    spell,
    strip_assumptions,
)
from hintfarm_pipelines.iree.locations import position
from hintfarm_pipelines.iree.operations import bits
from hintfarm_pipelines.program.host_variants import add_host_variants
from hintfarm_pipelines.program.input_bounds import InputBounds
from hintfarm_pipelines.program.inputs import Entry, named_inputs
from hintfarm_pipelines.program.signatures import entry_points
from hintfarm_pipelines.program.source import Source

_Promises = dict[Input, list[Hint]]


def apply_input_hints(source: Source) -> None:
    """Apply hints and preferences. This must follow the ABI phase, and precede every use of a hint."""
    own = assumptions_in(source.module)
    source.note_hints(own)
    functions = source.plan.report.functions
    promises: dict[str, _Promises] = defaultdict(lambda: defaultdict(list))
    for hint in source.hints:
        for input_ in named_inputs(hint, functions, "hint"):
            promises[input_.function][input_].append(hint)
    done: set[ir.Value] = set()
    for name, function in entry_points(source.module).items():
        mine = assumptions_in(function) if own else []
        done.update(each.result for each in mine)
        with function.location:
            _FunctionHints(source, Entry(name, function), mine).run(promises[name])
    if source.options.pipeline == NOHINTS:
        strip_assumptions(source.module)
    elif not source.options.no_guards:
        for assumption in (each for each in own if each.result not in done):
            _guard_in_place(assumption, f"broken hint {spell(assumption.rows)}{_stated(assumption)}")
    add_host_variants(source)


class _FunctionHints:
    """Applies, lists and guards the hints of one function."""

    def __init__(self, source: Source, entry: Entry, own: list[Assumption]) -> None:
        self.entry = entry
        self.own = own
        self.report = source.plan.report
        self.guard_ties = not source.options.no_guards
        self.guard = self.guard_ties and source.options.pipeline != NOHINTS
        self.bounds = InputBounds(entry, own)

    def run(self, promises: _Promises) -> None:
        # Guards come first, so that they see each input before an assumption stands in for it.
        bounds = {input_: self._promise(input_, hints) for input_, hints in sorted(promises.items(), key=str)}
        for assumption in self.own:
            self._keep(assumption)
        for input_, size in self.bounds.ties if self.guard_ties else ():
            if (tied := self.entry.recompute(size)) is not None:
                with self.entry.start:
                    message = f"broken hint: {self._name(input_)} is not the size that the source binds it to"
                    guards.guard_equal(self.entry.given(input_), tied, message + _stated(assumption_of(size)))
        for input_, both in bounds.items():
            self.bounds.state(input_, both, " and ".join(map(str, promises[input_])))

    def _promise(self, input_: Input, hints: list[Hint]) -> Interval:
        """Check, list and guard the caller's hints on one input."""
        value = self.entry.given(input_)
        bounds = reduce(Interval.intersect, (each.values for each in hints))
        if cause := bounds.why_invalid(bits(value)):
            raise StepError(
                FAILURE_KIND_HINT, f"hint {' and '.join(map(str, hints))} on {self._name(input_)}: {cause}"
            )
        for hint in hints if self.guard else ():
            with self.entry.start:
                guards.guard_range(value, [hint.values], f"broken hint {hint} on {self._name(input_)}")
        self._list(input_, bounds, HINT_ORIGIN_CALLER, None, guarded=self.guard)
        return bounds

    def _keep(self, assumption: Assumption) -> None:
        """List and guard one of the source's hints."""
        inputs = self.bounds.inputs_under(assumption)
        on = f" on {self._name(inputs[0])}" if inputs else f" in {self.entry.name}"
        message = f"broken hint {spell(assumption.rows)}{on}{_stated(assumption)}"
        guarded = False
        if self.guard:
            # A hint in a branch is a promise only for the calls that take the branch.
            always = assumption.operation.block == self.entry.block
            value = self.entry.recompute(assumption.operand) if always else None
            if value is None:
                guarded = _guard_in_place(assumption, message)
            else:
                with self.entry.start:
                    guards.guard_range(value, assumption.rows, message)
                guarded = True
        place = position(assumption.operation.location)
        for input_ in inputs:
            self._list(input_, union(assumption.rows), HINT_ORIGIN_SOURCE, place, guarded=guarded)

    def _list(
        self,
        input_: Input,
        bounds: Interval,
        origin: HintOrigin.ValueType,
        place: Position | None,
        *,
        guarded: bool,
    ) -> None:
        hint = InputHint(
            function=self.entry.name,
            argument=input_.argument,
            dimension=input_.dimension,
            range=bounds.to_proto(),
            origin=origin,
            position=place,
            guarded=guarded,
        )
        if hint not in self.report.input_hints:
            self.report.input_hints.append(hint)

    def _name(self, input_: Input) -> str:
        return f"{self.entry.name}:{input_}"


def _guard_in_place(assumption: Assumption, message: str) -> bool:
    if not guards.runs_on_host(assumption.operation):
        return False
    with ir.InsertionPoint(assumption.operation), assumption.operation.location:
        guards.guard_range(assumption.operand, assumption.rows, message)
    return True


def _stated(assumption: Assumption | None) -> str:
    place = None if assumption is None else position(assumption.operation.location)
    return f" (line {place.line} of the source)" if place else ""
