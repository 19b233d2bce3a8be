"""Reads slices and changes of shape, which move no data: they only change where an element is found."""

from iree.compiler import ir

from hintfarm_pipelines.iree import dispatches
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import (
    ZERO,
    Index,
    Point,
    delinearize,
    linearize,
    product,
)
from hintfarm_pipelines.rewrites.fast_paths.codegen.sizes import Sizes
from hintfarm_pipelines.rewrites.fast_paths.codegen.tensors import Tensor, UnsupportedError, View

_SLICES = (dispatches.TENSOR_LOAD, "tensor.extract_slice")
_EXPAND, _COLLAPSE, _CAST = "tensor.expand_shape", "tensor.collapse_shape", "tensor.cast"
OPERATIONS = (*_SLICES, _EXPAND, _COLLAPSE, _CAST)


def read(operation: ir.Operation, source: Tensor, sizes: Sizes) -> Tensor:
    if operation.name in _SLICES:
        return sliced(operation, source, operation.result.type, sizes)
    if operation.name == _CAST:
        return source
    groups = [[each.value for each in group] for group in operation.attributes["reassociation"]]
    if operation.name == _COLLAPSE:
        return _collapsed(source, [[source.shape[each] for each in group] for group in groups])
    shape = sizes.mixed(operation.attributes["static_output_shape"], list(operation.operands)[1:])

    def locate(point: Point) -> Point:
        return tuple(
            linearize([point[each] for each in group], [shape[each] for each in group]) for group in groups
        )

    return View(shape, source.element, source, locate)


def sliced(operation: ir.Operation, source: Tensor, type_: ir.ShapedType, sizes: Sizes) -> View:
    """Read the slice that an operation loads or stores. Its type may leave out dimensions of size 1."""
    view = operation.opview
    offsets = sizes.mixed(view.static_offsets, view.offsets)
    shape = sizes.mixed(view.static_sizes, view.sizes)
    strides = sizes.mixed(view.static_strides, view.strides)
    kept: list[int] = []
    for dimension, size in enumerate(view.static_sizes):
        if type_.shape[len(kept) :][:1] == [size]:
            kept.append(dimension)
        elif size != 1:
            raise UnsupportedError("a slice whose type does not state its sizes")

    def locate(point: Point) -> Point:
        indices = dict(zip(kept, point, strict=True))
        return tuple(offset + indices.get(each, ZERO) * strides[each] for each, offset in enumerate(offsets))

    return View(tuple(shape[each] for each in kept), source.element, source, locate)


def _collapsed(source: Tensor, groups: list[list[Index]]) -> View:
    def locate(point: Point) -> Point:
        parts = (delinearize(index, sizes) for index, sizes in zip(point, groups, strict=True))
        return sum(parts, ()) if groups else (ZERO,) * len(source.shape)

    return View(tuple(map(product, groups)), source.element, source, locate)
