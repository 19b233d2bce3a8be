"""Turns the values that give a dispatch's sizes and offsets into indices that know their hints."""

from collections.abc import Container, Iterable

from iree.compiler import ir

from hintfarm_pipelines.analysis.integers import Analysis
from hintfarm_pipelines.analysis.terms import Term
from hintfarm_pipelines.hints.arguments import read_arguments
from hintfarm_pipelines.iree.executable import WORKLOAD
from hintfarm_pipelines.iree.operations import index_by_name
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import Index, Point, as_index, multiple
from hintfarm_pipelines.rewrites.fast_paths.codegen.tensors import UnsupportedError


class Sizes:
    """Gives equal values the same index."""

    def __init__(self, function: ir.Operation, extracted: Container[ir.Value]) -> None:
        operations = index_by_name(function)
        self._analysis = Analysis(read_arguments(function, operations), (1, 1, 1), None, 64)
        self._extracted = extracted
        self._indices: dict[Term, Index] = {}
        # The workgroup count can be computed only from these, so they stand for their equals.
        for mark in operations[WORKLOAD]:
            self.of(mark.result)

    def of(self, value: ir.Value) -> Index:
        if value in self._extracted:
            raise UnsupportedError("a size or an offset that is read from a tensor")
        term = self._analysis.unsigned(value)
        if term not in self._indices:
            self._indices[term] = multiple(value, term.range)
        return self._indices[term]

    def mixed(self, static: Iterable[int], dynamic: Iterable[ir.Value]) -> Point:
        """Read a list in which MLIR's mark for a dynamic number stands for the next of some values."""
        values, mark = iter(dynamic), ir.ShapedType.get_dynamic_size()
        return tuple(self.of(next(values)) if each == mark else as_index(each) for each in static)

    def shape(self, type_: ir.ShapedType, dynamic: Iterable[ir.Value]) -> Point:
        return self.mixed(type_.shape, dynamic)
