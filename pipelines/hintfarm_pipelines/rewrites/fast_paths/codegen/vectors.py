"""Applies one operation to many scalars, four at a time where their types allow.

The rest of the generator thinks in scalars. A scalar stays inside its vector until something needs it alone.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from iree.compiler import ir

from hintfarm_pipelines.iree.operations import emit
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import Index

WIDTH = 4


class Lane(NamedTuple):
    vector: ir.Value
    place: int


Scalar: TypeAlias = ir.Value | Lane
Scalars = list[Scalar]
# Makes an operation of these operands and result types, and gives its results.
Make = Callable[[Sequence[ir.Value], Sequence[ir.Type]], Sequence[ir.Value]]


def element_type(scalar: Scalar) -> ir.Type:
    return scalar.vector.type.element_type if isinstance(scalar, Lane) else scalar.type


def lanes(*values: ir.Value) -> Scalars:
    """The scalars of some vectors and scalars, in order."""
    found: Scalars = []
    for value in values:
        is_vector = isinstance(value.type, ir.VectorType)
        found += [Lane(value, place) for place in range(value.type.shape[0])] if is_vector else [value]
    return found


def alone(builder: Builder, scalar: Scalar) -> ir.Value:
    if not isinstance(scalar, Lane):
        return scalar
    place = ir.DenseI64ArrayAttr.get([scalar.place])
    return builder.once(
        scalar, lambda: emit("vector.extract", element_type(scalar), [scalar.vector], static_position=place)
    )


def pack(builder: Builder, scalars: Sequence[Scalar]) -> ir.Value:
    """One vector of the scalars, or the only one."""
    first = scalars[0]
    if len(scalars) == 1:
        return alone(builder, first)
    if isinstance(first, Lane) and lanes(first.vector) == list(scalars):
        return first.vector

    def make() -> ir.Value:
        type_ = ir.VectorType.get([len(scalars)], element_type(first))
        if len(set(scalars)) == 1:
            return builder.create("vector.broadcast", type_, alone(builder, first))
        return builder.create("vector.from_elements", type_, *(alone(builder, each) for each in scalars))

    return builder.once(("pack", *scalars), make)


def packed(builder: Builder, scalars: Sequence[Scalar]) -> list[ir.Value]:
    """As few values as hold scalars of one type. `lanes` undoes it."""
    return [pack(builder, scalars[part]) for part in _parts(len(scalars), [element_type(scalars[0])])]


def apply(
    builder: Builder, make: Make, operands: Sequence[Scalars], types: Sequence[ir.Type]
) -> list[Scalars]:
    """For each result, its value at each place of the operands. Equal operands are computed on once."""
    places = list(zip(*operands, strict=True))
    distinct = list(dict.fromkeys(places))
    results: dict[tuple[Scalar, ...], tuple[Scalar, ...]] = {}
    for part in _parts(len(distinct), [*types, *map(element_type, distinct[0])]):
        some = distinct[part]
        values = [pack(builder, column) for column in zip(*some, strict=True)]
        wide = [ir.VectorType.get([len(some)], each) for each in types] if len(some) > 1 else types
        results.update(zip(some, zip(*map(lanes, make(values, wide)), strict=True), strict=True))
    return [[results[place][number] for place in places] for number in range(len(types))]


def compute(builder: Builder, name: str, *operands: Scalars, result: ir.Type | None = None) -> Scalars:
    """Apply an operation that has no attributes. By default its result has the last operand's type."""
    return apply(
        builder,
        lambda values, types: [builder.create(name, types[0], *values)],
        operands,
        [result or element_type(operands[-1][0])],
    )[0]


def repeat(
    builder: Builder,
    stop: Index,
    body: Callable[[Index, list[Scalars]], Sequence[Scalars]],
    initial: Sequence[Scalars],
    start: Index | int = 0,
    step: Index | int = 1,
) -> list[Scalars]:
    """A loop that carries some lists of scalars, each of one type."""

    def flat(lists: Sequence[Scalars]) -> list[ir.Value]:
        return [value for each in lists for value in packed(builder, each)]

    def nested(values: list[ir.Value]) -> list[Scalars]:
        scalars = iter(lanes(*values))
        return [[next(scalars) for _ in each] for each in initial]

    return nested(
        builder.loop(
            stop, lambda index, values: flat(body(index, nested(values))), flat(initial), start, step
        )
    )


def _parts(count: int, types: Sequence[ir.Type]) -> Iterator[slice]:
    whole = count - count % WIDTH if all(map(_has_vectors, types)) else 0
    yield from (slice(start, start + WIDTH) for start in range(0, whole, WIDTH))
    yield from (slice(start, start + 1) for start in range(whole, count))


def _has_vectors(element: ir.Type) -> bool:
    if isinstance(element, ir.IntegerType):
        return element.width in (1, 32)
    return isinstance(element, ir.F32Type | ir.F16Type)
