"""Rewrite the operations that only move the elements of vectors, or regroup their bits."""

from collections.abc import Sequence
from itertools import chain
from math import prod

from iree.compiler import ir

from hintfarm_pipelines.iree.operations import is_index
from hintfarm_pipelines.rewrites.narrow_types.integers import resized
from hintfarm_pipelines.rewrites.narrow_types.support import UnsupportedError
from hintfarm_pipelines.rewrites.narrow_types.values import (
    Element,
    Values,
    element_type,
    from_bits,
    shape_of,
    to_bits,
)
from hintfarm_pipelines.rewrites.scalars import Integer, Word

MOVES = tuple(
    f"vector.{name}"
    for name in (
        *("broadcast", "from_elements", "to_elements", "shape_cast", "shuffle", "interleave"),
        *("extract", "extract_strided_slice", "insert", "insert_strided_slice"),
    )
)


def move(operation: ir.Operation, values: Values) -> None:
    """Rewrite one of `MOVES`. IREE has already unrolled each vector to one dimension longer than 1."""
    shapes = [shape_of(each.type) for each in (*operation.operands, *operation.results)]
    if any(prod(shape) != max(shape, default=1) for shape in shapes):
        raise UnsupportedError
    if any(map(is_index, operation.operands)):
        _move_at_dynamic_position(operation, values)
        return
    count = prod(shapes[-1])
    moved = _moved(operation, [values.read(each) for each in operation.operands], count)
    for place, result in enumerate(operation.results):
        values.write(result, moved[place * count : (place + 1) * count])


def _moved(operation: ir.Operation, operands: list[list[Element]], count: int) -> list[Element]:
    """Give a list that starts with the elements of the results."""
    name, joined = operation.name.removeprefix("vector."), list(chain(*operands))
    if name == "broadcast":
        return joined * count
    if name == "shuffle":
        return [joined[place] for place in operation.attributes["mask"]]
    if name == "interleave":
        return list(chain(*zip(*operands, strict=True)))
    if not name.startswith(("extract", "insert")):
        return joined
    position = operation.attributes["offsets" if name.endswith("slice") else "static_position"]
    start = sum(getattr(each, "value", each) for each in position)
    if name.startswith("extract"):
        return joined[start:]
    part, whole = operands
    return [*whole[:start], *part, *whole[start + len(part) :]]


def _move_at_dynamic_position(operation: ir.Operation, values: Values) -> None:
    *new, whole, position = operation.operands
    if len(shape_of(whole.type)) != 1:
        raise UnsupportedError
    elements = values.read(whole)
    chosen = [Word(position).equals(place) for place in range(len(elements))]
    if new:
        (element,) = values.read(new[0])
        values.write(
            operation.result, [is_.select(element, old) for is_, old in zip(chosen, elements, strict=True)]
        )
        return
    element = elements[0]
    for is_, each in zip(chosen[1:], elements[1:], strict=True):
        element = is_.select(each, element)
    values.write(operation.result, [element])


def bitcast(operation: ir.Operation, values: Values) -> None:
    source, result = element_type(operation.operands[0].type), element_type(operation.result.type)
    if max(source.width, result.width) % min(source.width, result.width):
        raise UnsupportedError
    bits = [to_bits(each, source) for each in values.read(operation.operands[0])]
    values.write(
        operation.result, [from_bits(each, result) for each in regrouped(bits, source.width, result.width)]
    )


def regrouped(numbers: Sequence[Integer], width: int, new_width: int) -> list[Integer]:
    """Split or join integers. The first lies in the lowest bits."""
    if new_width <= width:
        starts = range(0, width, new_width)
        return [resized(number >> start, width, new_width) for number in numbers for start in starts]
    count, joined = new_width // width, []
    for first in range(0, len(numbers), count):
        whole, *rest = (resized(each, width, new_width) for each in numbers[first : first + count])
        for place, part in enumerate(rest, start=1):
            whole |= part << place * width
        joined.append(whole)
    return joined
