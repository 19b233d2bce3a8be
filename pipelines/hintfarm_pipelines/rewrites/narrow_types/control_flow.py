"""Rewrite loops, branches and assumptions so that they pass a carried value on as its carriers."""

from itertools import dropwhile

from iree.compiler import ir

from hintfarm_pipelines.rewrites.narrow_types.support import UnsupportedError
from hintfarm_pipelines.rewrites.narrow_types.values import Values

OPERATIONS = ("scf.for", "scf.while", "scf.if", "scf.yield", "scf.condition")


def rewrite(operation: ir.Operation, values: Values) -> list[ir.BlockArgument]:
    """Move the regions to a new operation. Give the block arguments to erase once nothing uses them."""
    if operation.name == "scf.for" and values.is_carried(operation.operands[0]):
        raise UnsupportedError("count the loop in index or i32")
    new = ir.Operation.create(
        operation.name,
        [type_ for result in operation.results for type_ in values.carrier_types(result)],
        [carrier for operand in operation.operands for carrier in values.carriers(operand)],
        {name: operation.attributes[name] for name in operation.attributes},
        regions=len(operation.regions),
    )
    replaced = []
    for old_region, region in zip(operation.regions, new.regions, strict=True):
        for block in list(old_region.blocks):
            block.append_to(region)
            # An induction variable stays the first argument, where the range analysis looks for it.
            for argument in list(dropwhile(lambda each: not values.is_carried(each), block.arguments)):
                types = values.carrier_types(argument)
                values.adopt(argument, (block.add_argument(each, operation.location) for each in types))
                replaced.append(argument)
    results = iter(new.results)
    for result in operation.results:
        values.adopt(result, results)
    return replaced


def drop_assumptions(assume: ir.Operation, values: Values) -> None:
    """Keep only what is assumed of native values."""
    kept = []
    for place, (operand, result) in enumerate(zip(assume.operands, assume.results, strict=True)):
        if values.is_carried(operand):
            values.write(result, values.read(operand))
        else:
            kept.append(place)
    if kept:
        operands = [assume.operands[place] for place in kept]
        assumptions = ir.ArrayAttr.get([assume.attributes["assumptions"][place] for place in kept])
        new = ir.Operation.create(
            assume.name, [each.type for each in operands], operands, {"assumptions": assumptions}
        )
        for place, result in zip(kept, new.results, strict=True):
            assume.results[place].replace_all_uses_with(result)
