"""Runs a kernel's integer code in Python, with real wrap-around, as the truth for the analysis."""

import operator
from contextlib import contextmanager
from functools import cache

from iree.compiler import ir

from hintfarm_core.ranges import ceildiv
from hintfarm_pipelines.analysis.integers import Analysis
from hintfarm_pipelines.hints.arguments import read_arguments
from hintfarm_pipelines.iree.operations import index_by_name

THREADS = 4
LAYOUT = "#hal.pipeline.layout<constants = 2, bindings = [#hal.pipeline.binding<storage_buffer>]>"


class UndefinedError(Exception):
    """The code divides by zero or breaks a hint, so nothing is claimed of it."""


context = cache(ir.Context)


@contextmanager
def analysed(body, ranges, index_bits):
    """Parse a kernel with the index values %a and %b, hinted as `ranges`, and %thread."""
    lines = ["%thread = gpu.thread_id x"]
    for ordinal, (name, values) in enumerate(zip("ab", ranges, strict=True)):
        hint = f"umin = {values.min}, umax = {values.max}, udiv = {values.multiple or 1}"
        lines += [
            f"%{name}32 = hal.interface.constant.load layout({LAYOUT}) ordinal({ordinal}) : i32",
            f"%{name}64 = arith.index_castui %{name}32 : i32 to index",
            f"%{name} = util.assume.int %{name}64<{hint}> : index",
        ]
    with context():
        module = ir.Module.parse(
            "\n".join(["func.func @main(%out: memref<1xindex>) {", *lines, body, "return }"])
        )
        function = module.body.operations[0].operation
        operations = index_by_name(function)
        yield (
            function,
            operations,
            Analysis(read_arguments(function, operations), (THREADS, 1, 1), None, index_bits),
        )


def _truncating(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_BINARY = {
    **{
        "add": operator.add,
        "sub": operator.sub,
        "mul": operator.mul,
        "and": operator.and_,
        "or": operator.or_,
    },
    **{"min": min, "max": max, "shl": operator.lshift, "shr": operator.rshift},
    **{"div": _truncating, "floordiv": operator.floordiv, "ceildiv": ceildiv},
    "rem": lambda a, b: a - _truncating(a, b) * b,
}
_AFFINE = {
    ir.AffineAddExpr: operator.add,
    ir.AffineMulExpr: operator.mul,
    ir.AffineFloorDivExpr: operator.floordiv,
    ir.AffineCeilDivExpr: ceildiv,
    ir.AffineModExpr: operator.mod,
}


class Machine:
    """One thread. `seen` lists each value with each number that it took, and `stored` what was written."""

    def __init__(self, function, constants, thread, index_bits):
        self._constants, self._thread, self._index_bits = constants, thread, index_bits
        self._values, self.seen, self.stored = {}, [], []
        try:
            self._run(function.regions[0].blocks[0], [])
        except ZeroDivisionError as error:
            raise UndefinedError from error

    def _bits(self, value):
        return self._index_bits if isinstance(value.type, ir.IndexType) else value.type.width

    def _wrap(self, number, like):
        half = 1 << self._bits(like) - 1
        return (number + half) % (2 * half) - half

    def _set(self, values, numbers):
        for value, number in zip(values, numbers, strict=False):
            self._values[value] = self._wrap(number, value)
            self.seen.append((value, self._values[value]))

    def _run(self, block, arguments):
        self._set(block.arguments, arguments)
        *operations, end = block.operations
        for view in operations:
            self._set(view.results, self._results(view.operation))
        return [self._values[each] for each in end.operands]

    def _results(self, operation):
        name = operation.name
        numbers = [self._values.get(each) for each in operation.operands]
        if name == "scf.for":
            start, stop, step, *carried = numbers
            for variable in range(start, stop, step):
                carried = self._run(operation.regions[0].blocks[0], [variable, *carried])
            return carried
        if name == "scf.if":
            return self._run(operation.regions[0 if numbers[0] else 1].blocks[0], [])
        if name == "memref.store":
            self.stored.append(numbers[0])
            return []
        if name == "hal.interface.constant.load":
            return [self._constants[operation.attributes["ordinal"].value]]
        if name == "affine.delinearize_index":
            if numbers[1] <= 0:
                raise UndefinedError
            return divmod(*numbers)
        if name.startswith("affine."):
            results = [
                self._affine(each, numbers, operation) for each in operation.attributes["map"].value.results
            ]
            return [max(results) if name == "affine.max" else min(results)]
        if name.startswith("arith."):
            return [self._arithmetic(operation, numbers)]
        return {"gpu.thread_id": [self._thread], "util.assume.int": numbers}[name]

    def _arithmetic(self, operation, numbers):
        name = operation.name.removeprefix("arith.")
        if name.endswith("ui"):
            numbers = [
                n % (1 << self._bits(each)) for n, each in zip(numbers, operation.operands, strict=True)
            ]
        if name == "constant":
            return operation.attributes["value"].value
        if name == "cmpi":
            assert operation.attributes["predicate"].value == 2
            return int(numbers[0] < numbers[1])
        if name == "select":
            return numbers[1] if numbers[0] else numbers[2]
        if len(numbers) == 1:
            return numbers[0]
        return _BINARY[name[:-2] if name.endswith(("si", "ui")) else name[:-1]](*numbers)

    def _affine(self, expression, symbols, operation):
        if isinstance(expression, ir.AffineConstantExpr):
            return expression.value
        if isinstance(expression, ir.AffineSymbolExpr):
            return symbols[expression.position]
        sides = (self._affine(side, symbols, operation) for side in (expression.lhs, expression.rhs))
        return self._wrap(_AFFINE[type(expression)](*sides), operation.result)
