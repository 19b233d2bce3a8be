"""Adds the caller's hints on a program's inputs to the source's, and guards both."""

from collections import defaultdict
from functools import reduce

from iree.compiler import ir

from hintfarm_core.hintable_inputs import Input, hintable_inputs
from hintfarm_core.hints import Hint
from hintfarm_core.ranges import Interval, union
from hintfarm_core.request import NOHINTS
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_HINT
from hintfarm_core.v1.kernel_report_pb2 import HINT_ORIGIN_CALLER, HINT_ORIGIN_SOURCE, HintOrigin, Position
from hintfarm_core.v1.report_pb2 import Function, InputHint
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.hints import guards
from hintfarm_pipelines.hints.assumptions import (
    Assumption,
    assume,
    assume_everywhere,
    assumption_of,
    assumptions_in,
    credit_caller,
    spell,
    strip_assumptions,
)
from hintfarm_pipelines.iree.locations import position
from hintfarm_pipelines.iree.operations import bits, producer, users
from hintfarm_pipelines.program.inputs import CASTS, VIEW_DIM, Entry
from hintfarm_pipelines.program.signatures import entry_points
from hintfarm_pipelines.program.source import Source

_Promises = dict[Input, list[Hint]]


def apply_input_hints(source: Source) -> None:
    """Apply the hints. This must follow the ABI phase, and precede every pass that uses a hint."""
    own = assumptions_in(source.module)
    source.note_hints(own)
    functions = source.plan.report.functions
    promises: dict[str, _Promises] = defaultdict(lambda: defaultdict(list))
    for hint in source.hints:
        for input_ in _named_by(hint, list(functions)):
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


class _FunctionHints:
    """Applies, lists and guards the hints of one function."""

    def __init__(self, source: Source, entry: Entry, own: list[Assumption]) -> None:
        self.entry = entry
        self.own = own
        self.report = source.plan.report
        self.guard_ties = not source.options.no_guards
        self.guard = self.guard_ties and source.options.pipeline != NOHINTS
        self.ties = entry.ties()

    def run(self, promises: _Promises) -> None:
        # Guards come first, so that they see each input before an assumption stands in for it.
        bounds = {input_: self._promise(input_, hints) for input_, hints in sorted(promises.items(), key=str)}
        for assumption in self.own:
            self._keep(assumption)
        for input_, size in self.ties if self.guard_ties else ():
            if (tied := self.entry.recompute(size)) is not None:
                with self.entry.start:
                    message = f"broken hint: {self._name(input_)} is not the size that the source binds it to"
                    guards.guard_equal(self.entry.given(input_), tied, message + _stated(assumption_of(size)))
        for input_, both in bounds.items():
            self._state(input_, both, " and ".join(map(str, promises[input_])))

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
        inputs = self._inputs_under(assumption)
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

    def _state(self, input_: Input, bounds: Interval, hint: str) -> None:
        """Tell the compiler what the caller promised of one input."""
        given = self.entry.given(input_)
        for assumption in self.own:
            if input_ in self._inputs_under(assumption) and _keeps_value(assumption.operand, bounds):
                assumption.narrow(bounds, hint)
                credit_caller(assumption.operation)
        copies = [given]
        if input_.dimension is not None:
            dims = (each for each in users(self.entry.arguments[input_.argument]) if each.name == VIEW_DIM)
            copies = [dim.result for dim in dims if self.entry.input_of(dim.result) == input_]
        uses = [
            (use.owner, use.operand_number)
            for copy in copies
            for use in copy.uses
            if not self.entry.is_added(use.owner.operation)
        ]
        with self.entry.start:
            assumed = assume(given, bounds)
        for user, place in uses:
            user.operands[place] = assumed
        # IREE does not follow a divisor through a cast.
        for cast in users(assumed):
            if cast.name in CASTS and input_.dimension is None and _keeps_value(cast.result, bounds):
                assume_everywhere(cast.result, bounds, from_caller=True)

    def _inputs_under(self, assumption: Assumption) -> list[Input]:
        value = assumption.operand
        cast = producer(value, *CASTS) if isinstance(value.type, ir.IndexType) else None
        direct = self.entry.input_of(value if cast is None else cast.operands[0])
        tied = [input_ for input_, size in self.ties if size == assumption.result]
        return [*([] if direct is None else [direct]), *tied]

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


def _keeps_value(value: ir.Value, bounds: Interval) -> bool:
    """Return False for a cast that may change a number within the bounds, by its sign or by dropping bits."""
    cast = producer(value, *CASTS)
    if cast is None:
        return True
    before, now = bits(cast.operands[0]), bits(value)
    if now >= before and (cast.name == "arith.index_castui" or now == before):
        return True
    return bounds.max < 1 << min(before, now) - 1


def _guard_in_place(assumption: Assumption, message: str) -> bool:
    if not guards.runs_on_host(assumption.operation):
        return False
    with ir.InsertionPoint(assumption.operation), assumption.operation.location:
        guards.guard_range(assumption.operand, assumption.rows, message)
    return True


def _stated(assumption: Assumption | None) -> str:
    place = None if assumption is None else position(assumption.operation.location)
    return f" (line {place.line} of the source)" if place else ""


def _named_by(hint: Hint, functions: list[Function]) -> list[Input]:
    """List the inputs that a hint names, and refuse a hint that names none."""
    chosen = [each for each in functions if hint.function in (None, each.name)]
    found = [input_ for each in chosen for input_ in hintable_inputs(each) if input_.is_named_by(hint)]
    if found:
        return found
    if hint.constant is not None:
        cause = "constN is a dispatch's push constant, and the source is a program"
    elif not chosen:
        cause = f"the public functions are {', '.join(each.name for each in functions[:20]) or 'none'}"
    else:
        cause = "; ".join(
            f"the dynamic dimensions and integer scalars of {each.name} are "
            + (", ".join(map(str, hintable_inputs(each))) or "none")
            for each in chosen[:5]
        )
    raise StepError(FAILURE_KIND_HINT, f"hint {hint} names nothing: {cause}")
