"""Nodes that move elements: slices, padding, joins, reshapes, gathers and scatters."""

import math
from functools import reduce

import numpy as np

from tests.differential.bounds import Bounds, exact, wrap
from tests.differential.graph import Axis, apply, constant, outer, static
from tests.differential.linalg import empty, tensor


def derived(name, *operands):
    """Make the axis whose size an integer operation gives for some axes and numbers."""
    axes = [static(each) if isinstance(each, int) else each for each in operands]
    size = outer(reduce(lambda a, b: apply(name, a, b), (each.size for each in axes)))
    if any(each.static is None for each in axes):
        return Axis(size)

    def known(node):
        return node.compute(known)

    return static(int(known(size).low))


def _sizes(scope, axes):
    return ", ".join(scope(each.size) if each.static is None else str(each.static) for each in axes)


def _window(scope, offsets, axes, steps):
    return f"[{_sizes(scope, offsets)}] [{_sizes(scope, axes)}] {list(steps)}"


def _cuts(frame, offsets, axes, steps):
    spans = zip(frame.shape(offsets), frame.shape(axes), steps, strict=True)
    return tuple(slice(offset, offset + size * step, step) for offset, size, step in spans)


def _pairwise(function, *bounds):
    return Bounds(*map(function, *bounds))


def sliced(source, offsets, axes, steps):
    """The offsets are axes too, since they are static or dynamic in the same way."""

    def write(scope):
        window = _window(scope, offsets, axes, steps)
        return scope.assign(f"tensor.extract_slice {scope(source)}{window} : {source.type} to {result.type}")

    def compute(frame):
        return frame(source).map(lambda array: array[_cuts(frame, offsets, axes, steps)])

    return (result := tensor(source.kind, axes, write, compute))


def inserted(part, whole, offsets, steps):
    def write(scope):
        place = f"{scope(whole)}{_window(scope, offsets, part.axes, steps)}"
        return scope.assign(f"tensor.insert_slice {scope(part)} into {place} : {part.type} into {whole.type}")

    def compute(frame):
        def insert(new, old):
            array = old.copy()
            array[_cuts(frame, offsets, part.axes, steps)] = new
            return array

        return _pairwise(insert, frame(part), frame(whole))

    return tensor(whole.kind, whole.axes, write, compute)


def padded(source, before, after, value):
    margins = zip(source.axes, before, after, strict=True)
    axes = [derived("addi", axis, low + high) if low + high else axis for axis, low, high in margins]
    scalar = constant(value, source.kind)

    def write(scope):
        indices = ", ".join(f"{scope.fresh()}: index" for _ in axes)
        return scope.assign(
            f"tensor.pad {scope(source)} low{list(before)} high{list(after)} {{\n^bb0({indices}):\n"
            f"  tensor.yield {scope.typed(scalar)}\n}} : {source.type} to {result.type}"
        )

    def compute(frame):
        widths = list(zip(before, after, strict=True))
        return frame(source).map(lambda array: np.pad(array, widths, constant_values=frame(scalar).low))

    return (result := tensor(source.kind, axes, write, compute))


def joined(parts, place):
    axes = list(parts[0].axes)
    axes[place] = derived("addi", *(each.axes[place] for each in parts))

    def write(scope):
        types = f"({', '.join(each.type for each in parts)}) -> {result.type}"
        return scope.assign(f"tensor.concat dim({place}) {', '.join(map(scope, parts))} : {types}")

    def compute(frame):
        return _pairwise(lambda *arrays: np.concatenate(arrays, place), *map(frame, parts))

    return (result := tensor(parts[0].kind, axes, write, compute))


def collapsed(source):
    """Merge the first two axes."""
    axes = (derived("muli", *source.axes[:2]), *source.axes[2:])
    groups = [[0, 1], *([place] for place in range(2, len(source.axes)))]

    def write(scope):
        return scope.assign(
            f"tensor.collapse_shape {scope(source)} {groups} : {source.type} into {result.type}"
        )

    def compute(frame):
        return frame(source).map(lambda array: array.reshape(math.prod(array.shape[:2]), *array.shape[2:]))

    return (result := tensor(source.kind, axes, write, compute))


def gathered(table, indices):
    axes = (*indices.axes, *table.axes[1:])

    def write(scope):
        blank = empty(axes, table.kind)
        operands = f"ins({scope.typed(table, indices)}) outs({scope.typed(blank)})"
        return scope.assign(f"iree_linalg_ext.gather dimension_map = [0] {operands} -> {blank.type}")

    return tensor(table.kind, axes, write, lambda frame: frame(table).map(lambda a: a[frame(indices).low]))


def scattered(updates, indices, table, adds):
    """Replace distinct rows of a table, or add to any rows. The sums must be exact."""
    kind = table.kind

    def write(scope):
        total = f"  %total = arith.add{'f' if kind.is_float else 'i'} %new, %old : {kind}\n"
        return scope.assign(
            f"iree_linalg_ext.scatter dimension_map = [0] unique_indices({str(not adds).lower()})\n"
            f"    ins({scope.typed(updates, indices)}) outs({scope.typed(table)}) {{\n"
            f"^bb0(%new: {kind}, %old: {kind}):\n{total if adds else ''}"
            f"  iree_linalg_ext.yield {'%total' if adds else '%new'} : {kind}\n}} -> {table.type}"
        )

    def compute(frame):
        array, rows = frame(table).low.copy(), frame(indices).low
        if adds:
            np.add.at(array, rows, frame(updates).low)
        else:
            array[rows] = frame(updates).low
        return exact(array if kind.is_float else wrap(array, kind))

    return tensor(kind, table.axes, write, compute)
