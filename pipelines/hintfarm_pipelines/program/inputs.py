"""Finds the values in a public function's body that stand for its scalars and dimensions."""

from collections.abc import Sequence

from iree.compiler import ir

from hintfarm_core.hintable_inputs import Input, hintable_inputs
from hintfarm_core.hints import Hint
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_HINT
from hintfarm_core.v1.report_pb2 import Function
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.hints.assumptions import assumption_of
from hintfarm_pipelines.iree.operations import descendants, emit, literal, producer
from hintfarm_pipelines.program.signatures import IMPORT, arguments

VIEW_DIM = "hal.buffer_view.dim"
TIE = "flow.tensor.tie_shape"
CASTS = ("arith.index_cast", "arith.index_castui")


class Entry:
    """A public function once its ABI is fixed, which gives every input dialect the same form."""

    def __init__(self, name: str, function: ir.Operation) -> None:
        self.name = name
        self.function = function
        self.block = function.regions[0].blocks[0]
        self.arguments = arguments(function)
        # What is added here comes before everything that the source does, in the order of adding.
        self._first = self.block.operations[0].operation
        self.start = ir.InsertionPoint(self._first)
        self._given: dict[Input, ir.Value] = {}
        self._recomputed: dict[ir.Value, ir.Value | None] = {}

    def given(self, input_: Input) -> ir.Value:
        """Return an input as the caller passed it, with no assumption on it."""
        if input_.dimension is None:
            return self.arguments[input_.argument]
        if input_ not in self._given:
            index = ir.IndexType.get()
            with self.start:
                view = self.arguments[input_.argument]
                self._given[input_] = emit(
                    VIEW_DIM, index, [view], index=ir.IntegerAttr.get(index, input_.dimension)
                )
        return self._given[input_]

    def is_added(self, operation: ir.Operation) -> bool:
        """Say whether an operation was put at the start."""
        return bool(operation.block == self.block and operation.is_before_in_block(self._first))

    def input_of(self, value: ir.Value) -> Input | None:
        """Return the input that a value is a plain copy of."""
        if assumption := assumption_of(value):
            return self.input_of(assumption.operand)
        if dim := producer(value, VIEW_DIM):
            argument = self._argument_number(dim.operands[0])
            return None if argument is None else Input(self.name, argument, dim.attributes["index"].value)
        if dim := producer(value, "tensor.dim"):
            argument, dimension = self._imported(dim.operands[0]), literal(dim.operands[1])
            return None if argument is None or dimension is None else Input(self.name, argument, dimension)
        argument = self._argument_number(value)
        return None if argument is None else Input(self.name, argument)

    def recompute(self, value: ir.Value) -> ir.Value | None:
        """Work a value out at the start, from the inputs alone and with no assumption, if it can be."""
        if value not in self._recomputed:
            self._recomputed[value] = self._recompute(value)
        return self._recomputed[value]

    def ties(self) -> list[tuple[Input, ir.Value]]:
        """List the inputs' dimensions that the source replaces by other values, as torch's shapes do."""
        found = []
        for tie in descendants(self.function, {TIE}):
            tensor, *sizes = tie.operands
            argument = self._imported(tensor)
            if argument is not None and tie.block == self.block:
                dynamic = [each for each in range(tensor.type.rank) if tensor.type.is_dynamic_dim(each)]
                pairs = (
                    (Input(self.name, argument, each), size)
                    for each, size in zip(dynamic, sizes, strict=True)
                )
                found += [(input_, size) for input_, size in pairs if self.input_of(size) != input_]
        return found

    def _recompute(self, value: ir.Value) -> ir.Value | None:
        if (input_ := self.input_of(value)) is not None:
            return self.given(input_)
        if assumption := assumption_of(value):
            return self.recompute(assumption.operand)
        operation = producer(value)
        if operation is None or not operation.name.startswith(("arith.", "affine.")) or operation.regions:
            return None
        operands = [self.recompute(operand) for operand in operation.operands]
        if any(operand is None for operand in operands):
            return None
        copy = operation.clone(ip=self.start)
        for place, operand in enumerate(operands):
            copy.operands[place] = operand
        return copy.results[ir.OpResult(value).result_number]

    def _argument_number(self, value: ir.Value) -> int | None:
        return self.arguments.index(value) if value in self.arguments else None

    def _imported(self, tensor: ir.Value) -> int | None:
        """Return the number of the argument that a tensor was imported from."""
        if tie := producer(tensor, TIE, "tensor.cast"):
            return self._imported(tie.operands[0])
        imported = producer(tensor, IMPORT)
        return None if imported is None else self._argument_number(imported.operands[0])


def named_inputs(hint: Hint, functions: Sequence[Function], noun: str) -> list[Input]:
    """List the inputs that a hint or preference names, and refuse one that names none."""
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
    raise StepError(FAILURE_KIND_HINT, f"{noun} {hint} names nothing: {cause}")
