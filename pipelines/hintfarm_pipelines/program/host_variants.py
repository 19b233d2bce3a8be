"""Gives a program's public function a copy for each preferred bucket, and makes the host choose among them.

A copy assumes only what the host has tested just before it calls that copy. It keeps every guard.
"""

from collections.abc import Sequence
from functools import reduce

from iree.compiler import ir
from iree.compiler.dialects import arith, scf

from hintfarm_core.hintable_inputs import Input, Promises
from hintfarm_core.preferences import Bucket
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.hints.assumptions import assumptions_in
from hintfarm_pipelines.hints.guards import within
from hintfarm_pipelines.iree.attributes import forbid_inlining
from hintfarm_pipelines.iree.driver import Phase
from hintfarm_pipelines.iree.operations import bits, symbol
from hintfarm_pipelines.program.input_bounds import InputBounds
from hintfarm_pipelines.program.inputs import Entry, named_inputs
from hintfarm_pipelines.program.preferences import Inputs, Preferences, free_symbol
from hintfarm_pipelines.program.signatures import arguments, entry_points
from hintfarm_pipelines.program.source import Source

_CALL, _RETURN = "util.call", "util.return"
_INDEX_BITS = 64


def add_host_variants(source: Source) -> None:
    """Add the variants. This must follow the hints, so that each copy has them and their guards."""
    if not source.options.prefer:
        return
    report, functions = source.plan.report, entry_points(source.module)
    promises = Promises([report])

    def width(input_: Input) -> int:
        is_scalar = input_.dimension is None
        return bits(arguments(functions[input_.function])[input_.argument]) if is_scalar else _INDEX_BITS

    preferences = Preferences(
        source,
        Inputs(
            lambda hint: named_inputs(hint, report.functions, "preference"),
            lambda input_: promises.at([input_]),
            width,
        ),
    )
    is_scheduled = source.plan.phase == Phase.STREAM
    obstacle = "the source's dispatches are formed already; send the program that it came from"
    for name, function in functions.items():
        copies: list[tuple[Bucket, ir.Operation]] = []
        with function.location:
            for bucket in preferences.to_build(name, obstacle if is_scheduled else ""):
                # Of two equal executables IREE keeps the first, which should be the general variant's.
                last = ir.InsertionPoint(function.block)
                copy = _private_copy(function, f"{name}$preferred{len(copies) + 1}", last)
                try:
                    _narrow(Entry(name, copy), bucket)
                except StepError as error:
                    preferences.unreachable(bucket, error.failure.message)
                    copy.erase()
                else:
                    preferences.built(name, bucket)
                    copies.append((bucket, copy))
            if copies:
                report.variants.add(function=name)
                general = _private_copy(function, f"{name}$general", ir.InsertionPoint(function))
                source.plan.variant_functions.extend([*(symbol(each) for _, each in copies), symbol(general)])
                _choose(name, function, copies, general)
    preferences.warn_of_unused()


def _private_copy(function: ir.Operation, name: str, place: ir.InsertionPoint) -> ir.Operation:
    name = free_symbol(function.parent, name)
    copy = function.clone(ip=place).operation
    copy.attributes["sym_name"] = ir.StringAttr.get(name)
    copy.attributes["sym_visibility"] = ir.StringAttr.get("private")
    # As a function of its own, it is scheduled as if it were the whole program.
    forbid_inlining(copy)
    return copy


def _narrow(entry: Entry, bucket: Bucket) -> None:
    bounds = InputBounds(entry, assumptions_in(entry.function))
    for input_, values in sorted(bucket.bounds.items(), key=str):
        bounds.state(input_, values, str(bucket))


def _choose(
    name: str, function: ir.Operation, copies: Sequence[tuple[Bucket, ir.Operation]], general: ir.Operation
) -> None:
    """Replace a function's body by a call of the first copy whose bucket holds the arguments."""
    chooser = ir.Operation.create(
        function.name,
        attributes={each: function.attributes[each] for each in function.attributes},
        regions=1,
        ip=ir.InsertionPoint(function),
    )
    block = chooser.regions[0].blocks.append(*function.regions[0].blocks[0].arguments.types)
    results = function.attributes["function_type"].value.results
    function.erase()
    end = ir.Operation.create(_RETURN, ip=ir.InsertionPoint(block))
    entry = Entry(name, chooser)
    given = {input_: entry.given(input_) for bucket, _ in copies for input_ in bucket.bounds}
    end.erase()

    def call(callee: ir.Operation) -> Sequence[ir.Value]:
        attributes = {"callee": ir.FlatSymbolRefAttr.get(symbol(callee))}
        return list(ir.Operation.create(_CALL, results, list(block.arguments), attributes).results)

    def first_of(rest: Sequence[tuple[Bucket, ir.Operation]]) -> Sequence[ir.Value]:
        if not rest:
            return call(general)
        bucket, copy = rest[0]
        tests = (within(given[input_], values) for input_, values in bucket.bounds.items())
        branch = scf.IfOp(reduce(arith.andi, tests), results, has_else=True)
        with ir.InsertionPoint(branch.then_block):
            scf.yield_(call(copy))
        with ir.InsertionPoint(branch.else_block):
            scf.yield_(first_of(rest[1:]))
        return list(branch.results)

    with ir.InsertionPoint(block):
        ir.Operation.create(_RETURN, operands=list(first_of(copies)))
