"""Tells the compiler the range of a function's input."""

from iree.compiler import ir

from hintfarm_core.hintable_inputs import Input
from hintfarm_core.ranges import Interval
from hintfarm_pipelines.hints.assumptions import Assumption, assume, assume_everywhere, credit_caller
from hintfarm_pipelines.iree.operations import bits, producer, users
from hintfarm_pipelines.program.inputs import CASTS, VIEW_DIM, Entry


class InputBounds:
    """States ranges on the inputs of one function. `own` are the assumptions that it has already."""

    def __init__(self, entry: Entry, own: list[Assumption]) -> None:
        self.entry = entry
        self.own = own
        self.ties = entry.ties()

    def state(self, input_: Input, bounds: Interval, hint: str) -> None:
        """Make every use of an input see its range. `hint` names the range if it is refused."""
        given = self.entry.given(input_)
        for assumption in self.own:
            if input_ in self.inputs_under(assumption) and _keeps_value(assumption.operand, bounds):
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

    def inputs_under(self, assumption: Assumption) -> list[Input]:
        value = assumption.operand
        cast = producer(value, *CASTS) if isinstance(value.type, ir.IndexType) else None
        direct = self.entry.input_of(value if cast is None else cast.operands[0])
        tied = [input_ for input_, size in self.ties if size == assumption.result]
        return [*([] if direct is None else [direct]), *tied]


def _keeps_value(value: ir.Value, bounds: Interval) -> bool:
    """Return False for a cast that may change a number within the bounds, by its sign or by dropping bits."""
    cast = producer(value, *CASTS)
    if cast is None:
        return True
    before, now = bits(cast.operands[0]), bits(value)
    if now >= before and (cast.name == "arith.index_castui" or now == before):
        return True
    return bounds.max < 1 << min(before, now) - 1
