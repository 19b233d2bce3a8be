"""Follow a view of a buffer back to positions in the buffer itself, counted in elements."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from iree.compiler import ir

from hintfarm_pipelines.rewrites.narrow_types.support import UnsupportedError
from hintfarm_pipelines.rewrites.scalars import Word, index

# A number that is known at compile time, or an index.
Size = int | Word
VIEWS = (
    *(f"memref.{name}" for name in ("assume_alignment", "cast", "subview", "expand_shape", "collapse_shape")),
    "bufferization.to_buffer",
)


@dataclass(frozen=True)
class View:
    offset: Size
    sizes: Sequence[Size]
    strides: Sequence[Size]

    def position(self, indices: Iterable[Size]) -> Word:
        terms = map(times, indices, self.strides)
        return reduce(Word.__add__, terms, as_index(self.offset))


def as_index(size: Size) -> Word:
    return index(size) if isinstance(size, int) else size


def times(a: Size, b: Size) -> Size:
    return a * b if isinstance(a, int) and isinstance(b, int) else as_index(a) * b


def whole(type_: ir.ShapedType, dynamic_sizes: Iterable[ir.Value], offset: Size = 0) -> View:
    """View all of a buffer. It is row-major, but for the strides that its type gives."""
    sizes = _mixed(type_.shape, iter(dynamic_sizes))
    strides = _row_major(sizes, 1)
    if isinstance(type_, ir.MemRefType):
        stated = type_.get_strides_and_offset()[0]
        strides = [
            packed if _is_dynamic(each) else each for each, packed in zip(stated, strides, strict=True)
        ]
    return View(offset, sizes, strides)


def through(operation: ir.Operation, source: View) -> View:
    """Apply one of `VIEWS`."""
    attributes, dynamic = operation.attributes, iter(list(operation.operands)[1:])
    if operation.name == "memref.subview":
        offsets, sizes, steps = (
            _mixed(attributes[f"static_{name}"], dynamic) for name in ("offsets", "sizes", "strides")
        )
        kept = _kept_dimensions(list(attributes["static_sizes"]), operation.result.type.shape)
        strides = [times(steps[each], source.strides[each]) for each in kept]
        return View(source.position(offsets), [sizes[each] for each in kept], strides)
    if "reassociation" not in attributes:
        return source
    groups = [[each.value for each in group] for group in attributes["reassociation"]]
    if operation.name == "memref.expand_shape":
        sizes = _mixed(attributes["static_output_shape"], dynamic)
        strides = [
            stride
            for group, inner in zip(groups, source.strides, strict=True)
            for stride in _row_major([sizes[each] for each in group], inner)
        ]
        return replace(source, sizes=sizes, strides=strides or [1] * len(sizes))
    # The stride of a dimension of size 1 means nothing.
    innermost = [
        max((each for each in group if source.sizes[each] != 1), default=group[-1]) for group in groups
    ]
    sizes = [reduce(times, (source.sizes[each] for each in group)) for group in groups]
    return replace(source, sizes=sizes, strides=[source.strides[each] for each in innermost])


def _is_dynamic(number: int) -> bool:
    return bool(number == ir.ShapedType.get_dynamic_size())


def _mixed(static: Iterable[int], dynamic: Iterator[ir.Value]) -> list[Size]:
    return [Word(next(dynamic)) if _is_dynamic(each) else each for each in static]


def _row_major(sizes: Sequence[Size], innermost: Size) -> list[Size]:
    strides = [innermost]
    for size in reversed(sizes[1:]):
        strides.insert(0, times(size, strides[0]))
    return strides[: len(sizes)]


def _kept_dimensions(sizes: Sequence[int], shape: Sequence[int]) -> list[int]:
    """A subview drops only dimensions of size 1, and which of those it keeps changes no position."""
    kept: list[int] = []
    for dimension, size in enumerate(sizes):
        if len(kept) < len(shape) and size == shape[len(kept)]:
            kept.append(dimension)
    if len(kept) != len(shape):
        raise UnsupportedError
    return kept
