"""Reads a dispatch function into a graph of tensors. It accepts only the operations listed here."""

from collections.abc import Sequence

from iree.compiler import ir
from iree.compiler.dialects import linalg

from hintfarm_pipelines.iree import dispatches
from hintfarm_pipelines.iree.attributes import binding_type
from hintfarm_pipelines.iree.executable import SUBSPAN
from hintfarm_pipelines.iree.operations import dynamic_sizes, element_of
from hintfarm_pipelines.rewrites.fast_paths.codegen import views
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import ZERO, Point
from hintfarm_pipelines.rewrites.fast_paths.codegen.sizes import Sizes
from hintfarm_pipelines.rewrites.fast_paths.codegen.tensors import (
    EXTRACT,
    LOOP_INDICES,
    Attention,
    Body,
    Buffer,
    Constant,
    Operand,
    Store,
    Structured,
    Subscript,
    Tensor,
    UnsupportedError,
)

_ARITHMETIC = ("arith.", "math.")
_INDEXING = ("affine.apply", "affine.min", "affine.max", "affine.delinearize_index", "affine.linearize_index")
_SCALARS = ir.IntegerType | ir.FloatType | ir.IndexType


class Dispatch:
    """A function's stores, from which all of its tensors can be reached."""

    def __init__(self, function: ir.Operation) -> None:
        self.function = function
        self.stores: list[Store] = []
        # What generated code replaces: all but the constants and the arithmetic on push constants.
        self.operations: list[ir.Operation] = []
        self._tensors: dict[ir.Value, Tensor] = {}
        # The scalars that come from tensors.
        self._extracted: set[ir.Value] = set()
        self._sizes = Sizes(function, self._extracted)
        *operations, _ = (view.operation for view in function.regions[0].blocks[0].operations)
        for operation in operations:
            if self._read(operation):
                self.operations.append(operation)
        if not self.stores:
            raise UnsupportedError("a kernel that stores no tensor")

    def _read(self, operation: ir.Operation) -> bool:
        operands = list(operation.operands)
        if operation.name == SUBSPAN:
            self._tensors[operation.result] = self._buffer(operation)
        elif operation.name == dispatches.TENSOR_STORE:
            tensor, buffer = self._operand(operands[0]), self._tensors[operands[1]]
            self.stores.append(Store(tensor, views.sliced(operation, buffer, operands[0].type, self._sizes)))
        elif any(map(_is_tensor, operation.results)):
            self._tensors.update(zip(operation.results, self._results(operation), strict=True))
            return bool(operation.name != "arith.constant")
        elif any(each in self._tensors or each in self._extracted for each in operands):
            self._extracted.update(_scalar(operation).results)
        else:
            if operation.name not in dispatches.ARGUMENT_OPERATIONS:
                _scalar(operation)
            return False
        return True

    def _buffer(self, subspan: ir.Operation) -> Buffer:
        type_, offset = binding_type(subspan), subspan.opview.byte_offset
        if not isinstance(type_, ir.RankedTensorType):
            raise UnsupportedError(f"a binding of type {type_}")
        shape = self._sizes.shape(_plain(type_), dynamic_sizes(subspan))
        return Buffer(shape, type_.element_type, subspan, ZERO if offset is None else self._sizes.of(offset))

    def _results(self, operation: ir.Operation) -> Sequence[Tensor]:
        name, type_ = operation.name, _plain(operation.results[0].type)
        if name == "tensor.empty":
            return [Tensor(self._sizes.shape(type_, operation.operands), type_.element_type)]
        if name == "arith.constant":
            return [Constant(self._sizes.shape(type_, ()), type_.element_type, operation.result)]
        if name in views.OPERATIONS:
            return [views.read(operation, self._tensors[operation.operands[0]], self._sizes)]
        read = self._elementwise if name.startswith(_ARITHMETIC) else self._structured
        return read(operation).results()

    def _structured(self, operation: ir.Operation) -> Structured:
        is_attention = operation.name in (dispatches.ATTENTION, dispatches.ONLINE_ATTENTION)
        maps = operation.attributes["indexing_maps"] if is_attention else linalg.get_indexing_maps(operation)
        if maps is None or len(operation.regions) != 1:
            raise UnsupportedError(operation.name)
        operands = [
            Operand(self._operand(value), tuple(map(_subscript, each.value.results)))
            for value, each in zip(operation.operands, maps, strict=True)
        ]
        inputs, outputs = operands[: -len(operation.results)], operands[-len(operation.results) :]
        block = operation.regions[0].blocks[0]
        *operations, end = (view.operation for view in block.operations)
        body = self._body(list(block.arguments), [_scalar(each) for each in operations], list(end.operands))
        parts = (len(self.operations), _loop_sizes(maps[0].value.n_dims, operands), inputs, outputs, body)
        if not all(each.is_whole for each in outputs):
            raise UnsupportedError(f"a {operation.name} that writes a part of its result")
        if is_attention:
            return Attention(*parts, dispatches.keeps_base_two(operation))
        if len(body.arguments) != len(operands) or any(each.loops != outputs[0].loops for each in outputs):
            raise UnsupportedError(f"this {operation.name}")
        return Structured(*parts)

    def _elementwise(self, operation: ir.Operation) -> Structured:
        """Read an `arith` or `math` operation on whole tensors."""
        arguments = [each for each in dict.fromkeys(operation.operands) if _is_tensor(each)]
        shape = self._tensors[arguments[0]].shape
        same = tuple(Subscript({loop: 1}) for loop in range(len(shape)))
        inputs = [Operand(self._tensors[each], same) for each in arguments]
        outputs = [Operand(Tensor(shape, element_of(each)), same) for each in operation.results]
        body = self._body(arguments, [operation], list(operation.results))
        return Structured(len(self.operations), shape, inputs, outputs, body)

    def _operand(self, value: ir.Value) -> Tensor:
        """Return a tensor, or a scalar as a tensor of rank 0."""
        if value in self._tensors:
            return self._tensors[value]
        output, body = Operand(Tensor((), value.type), ()), self._body([], [], [value])
        return Structured(len(self.operations), (), [], [output], body).results()[0]

    def _body(self, arguments: list[ir.Value], inner: list[ir.Operation], results: list[ir.Value]) -> Body:
        """Make a body, which starts with the operations behind the extracted scalars that it uses."""
        used = {*results, *(value for each in inner for value in each.operands)}
        operations = list(inner)
        for operation in reversed(self.operations) if used & self._extracted else ():
            if used & self._extracted & set(operation.results):
                operations.insert(0, operation)
                used.update(operation.operands)
        sources = [each.operands[0] for each in operations if each.name == EXTRACT]
        return Body(arguments, operations, results, {each: self._tensors[each] for each in sources})


def _is_tensor(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType)


def _plain(type_: ir.Type) -> ir.RankedTensorType:
    if type_.encoding is not None or not isinstance(type_.element_type, _SCALARS) or 0 in type_.shape:
        raise UnsupportedError(f"the type {type_}")
    return type_


def _scalar(operation: ir.Operation) -> ir.Operation:
    known = operation.name.startswith(_ARITHMETIC) or operation.name in (*_INDEXING, *LOOP_INDICES, EXTRACT)
    if not known or not all(isinstance(each.type, _SCALARS) for each in operation.results):
        raise UnsupportedError(operation.name)
    return operation


def _subscript(expression: ir.AffineExpr) -> Subscript:
    if isinstance(expression, ir.AffineDimExpr):
        return Subscript({expression.position: 1})
    if isinstance(expression, ir.AffineConstantExpr):
        return Subscript({}, expression.value)
    if isinstance(expression, ir.AffineAddExpr | ir.AffineMulExpr):
        (left, offset), (right, number) = _subscript(expression.lhs), _subscript(expression.rhs)
        if isinstance(expression, ir.AffineAddExpr):
            return Subscript(
                {loop: left.get(loop, 0) + right.get(loop, 0) for loop in left | right}, offset + number
            )
        if not right:
            return Subscript({loop: stride * number for loop, stride in left.items()}, offset * number)
    raise UnsupportedError(f"the subscript {expression}")


def _loop_sizes(count: int, operands: list[Operand]) -> Point:
    """Give each loop the best known of the sizes that it runs over. They are equal when the kernel runs."""
    dimensions = [pair for each in operands for pair in zip(each.subscripts, each.tensor.shape, strict=True)]
    candidates = [[size for subscript, size in dimensions if subscript.loop == loop] for loop in range(count)]
    if not all(candidates):
        raise UnsupportedError("a loop whose size is no operand's")
    return tuple(
        max(sizes, key=lambda size: (size.constant is not None, size.divisor)) for sizes in candidates
    )
