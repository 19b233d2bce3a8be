"""Finds what emitted code tells its backend: `range` attributes, `llvm.assume` and `OpAssumeTrueKHR`."""

from collections.abc import Iterator
from typing import TypeAlias

from iree.compiler import ir

from hintfarm_core.ranges import Interval
from hintfarm_core.v1 import kernel_report_pb2
from hintfarm_core.v1.kernel_report_pb2 import AnnotationKind
from hintfarm_pipelines.iree.attributes import parameters
from hintfarm_pipelines.iree.operations import Index, literal, producer

WORD = 1 << 32
ANY = Interval.unsigned(64)

_ASSUMES = {
    "llvm.intr.assume": kernel_report_pb2.ANNOTATION_KIND_LLVM_ASSUME,
    "spirv.KHR.AssumeTrue": kernel_report_pb2.ANNOTATION_KIND_OP_ASSUME_TRUE,
}
_AND = ("llvm.and", "spirv.LogicalAnd")
_REMAINDER = ("llvm.urem", "spirv.UMod")
_MASK = ("llvm.and", "spirv.BitwiseAnd")
_WIDEN = ("llvm.zext", "spirv.UConvert")
_OR = ("llvm.or", "spirv.BitwiseOr")
_SHIFT = ("llvm.shl", "spirv.ShiftLeftLogical")
# The unsigned comparisons: LLVM's by their predicate's number, SPIR-V's by their name.
_COMPARISONS = {
    0: "==",
    6: "<",
    7: "<=",
    8: ">",
    9: ">=",
    "spirv.IEqual": "==",
    "spirv.ULessThan": "<",
    "spirv.ULessThanEqual": "<=",
    "spirv.UGreaterThan": ">",
    "spirv.UGreaterThanEqual": ">=",
}


# The push constants that hold a value, low word first, or else the value itself.
Subject: TypeAlias = tuple[int, ...] | ir.Value


class EmittedFacts:
    """The annotations of one `llvm.func` or `spirv.func`."""

    def __init__(self, function: ir.Operation, operations: Index, constant_count: int) -> None:
        self.stated: dict[Subject, dict[AnnotationKind.ValueType, Interval]] = {}
        # Constants whose `range` is the empty set, which makes them poison.
        self.emptied: list[int] = []
        if function.name == "llvm.func":
            self._ordinals = _llvm_constants(function, constant_count)
            self._read_ranges(function)
        else:
            self._ordinals = _spirv_constants(operations)
        # The constants that any operation reads.
        self.read = {ordinal for value, ordinal in self._ordinals.items() if next(iter(value.uses), None)}
        for name, kind in _ASSUMES.items():
            for assume in operations[name]:
                for value, bounds in _facts(assume.operands[0]):
                    self._add(self._constants(value) or value, kind, bounds)

    def _add(self, subject: Subject, kind: AnnotationKind.ValueType, bounds: Interval) -> None:
        known = self.stated.setdefault(subject, {})
        known[kind] = known.get(kind, ANY).intersect(bounds)

    def _read_ranges(self, function: ir.Operation) -> None:
        for argument, ordinal in self._ordinals.items():
            attributes = function.attributes["arg_attrs"][argument.arg_number]
            if "llvm.range" in attributes:
                # After the type come the bounds: half open, wrapping and signed.
                lower, upper = (int(each) % WORD for each in parameters(attributes["llvm.range"])[1:])
                if lower == upper == 0:
                    self.emptied.append(ordinal)
                elif lower <= (upper - 1) % WORD:
                    self._add(
                        (ordinal,),
                        kernel_report_pb2.ANNOTATION_KIND_RANGE,
                        Interval(lower, (upper - 1) % WORD),
                    )

    def _constants(self, value: ir.Value) -> tuple[int, ...]:
        """Return the push constants of which a value is the plain reading, if it is one."""
        if value in self._ordinals:
            return (self._ordinals[value],)
        operation = producer(value)
        if operation is None:
            return ()
        if operation.name in _WIDEN and value.type.width >= 32:
            inner = self._constants(operation.operands[0])
            return inner if value.type.width >= 32 * len(inner) else ()
        if operation.name in _OR:
            first, second = operation.operands
            for low, high in ((first, second), (second, first)):
                shift = producer(high)
                if shift is not None and shift.name in _SHIFT and _unsigned(shift.operands[1]) == 32:
                    words = self._constants(low), self._constants(shift.operands[0])
                    return words[0] + words[1] if len(words[0]) == len(words[1]) == 1 else ()
        return ()


def _llvm_constants(function: ir.Operation, count: int) -> dict[ir.Value, int]:
    """Find the push constants, which are the last parameters. A kernel that reads none has no parameters."""
    arguments = list(function.regions[0].blocks[0].arguments)
    return {value: ordinal for ordinal, value in enumerate(arguments[len(arguments) - count :])}


def _spirv_constants(operations: Index) -> dict[ir.Value, int]:
    """Find the push constants, which are loads from the one array in push-constant storage."""
    ordinals = {}
    for address in operations["spirv.mlir.addressof"]:
        if address.attributes["variable"].value == "__push_constant_var__":
            for use in address.result.uses:
                chain = use.owner.operation
                if (ordinal := _unsigned(chain.operands[len(chain.operands) - 1])) is not None:
                    ordinals.update({load.owner.result: ordinal for load in chain.result.uses})
    return ordinals


def _facts(condition: ir.Value) -> Iterator[tuple[ir.Value, Interval]]:
    """Yield what a true condition says of the values that it compares with literals."""
    pending, seen = [condition], set()
    while pending:
        operation = producer(value := pending.pop())
        if operation is None or value in seen:
            continue
        seen.add(value)
        if operation.name in _AND:
            pending.extend(operation.operands)
        elif relation := _COMPARISONS.get(
            operation.attributes["predicate"].value if operation.name == "llvm.icmp" else operation.name
        ):
            subject, other = operation.operands
            if (number := _unsigned(other)) is not None:
                yield _compared(subject, relation, number)


def _compared(subject: ir.Value, relation: str, number: int) -> tuple[ir.Value, Interval]:
    # A 64-bit remainder may be narrowed before it is compared.
    narrowing = producer(subject, "llvm.trunc", "spirv.SConvert", "spirv.UConvert")
    operation = producer(narrowing.operands[0], *_REMAINDER) if narrowing else producer(subject)
    if relation == "==" and number == 0 and operation is not None and len(operation.operands) == 2:
        right = _unsigned(operation.operands[1])
        if right and operation.name in _REMAINDER:
            return operation.operands[0], Interval(0, ANY.max, right)
        if right and operation.name in _MASK and right & (right + 1) == 0:
            return operation.operands[0], Interval(0, ANY.max, right + 1)
    minimum = {"==": number, ">=": number, ">": number + 1}.get(relation, 0)
    maximum = {"==": number, "<=": number, "<": number - 1}.get(relation, ANY.max)
    return subject, Interval(minimum, maximum)


def _unsigned(value: ir.Value) -> int | None:
    """Return the unsigned value of a scalar integer constant."""
    number = literal(value)
    return None if number is None else number % (1 << int(value.type.width))
