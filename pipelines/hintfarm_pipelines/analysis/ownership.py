"""Decides whether an operation may overwrite a tensor in place, and if not, where to copy the tensor.

It may if the program owns the tensor's storage, and has no later use for anything that may share it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from iree.compiler import ir

from hintfarm_pipelines.iree import flow
from hintfarm_pipelines.iree.flow import Use, is_tensor, uses, written
from hintfarm_pipelines.iree.operations import descendants, groups, producer, terminator, users

# Their results have storage of their own, or that of an operand which they may overwrite.
_MAKERS = {flow.DISPATCH, flow.UPDATE, flow.EMPTY, "flow.call", "flow.tensor.store", "flow.tensor.splat"}
_LOAD, _STORE, _CALL = "util.global.load", "util.global.store", "util.call"
# Through these a tensor reaches code that may keep it.
_EXITS = {"hal.tensor.export", "util.return", "cf.br", "cf.cond_br", "cf.switch", _STORE, _CALL}
_BRANCHES = ("scf.if", "scf.index_switch")


class Ownership:
    """Answers for the host code of one module."""

    def __init__(self, operations: Sequence[ir.Operation]) -> None:
        self._output_storage = {groups(each)[2][0] for each in operations if each.name == flow.ALIAS}
        self._accesses: dict[str, list[ir.Operation]] = defaultdict(list)
        for operation in operations:
            if operation.name in (_LOAD, _STORE):
                self._accesses[_global(operation)].append(operation)

    def copies_for(self, use: Use, pending: frozenset[Use] = frozenset()) -> list[Use]:
        """List the operands to replace by copies, so that an operand may be overwritten.

        A value that a loop carries is copied before the loop where that is enough. `pending` holds the
        operands whose answers depend on this one.
        """
        if use in pending:
            return []
        if repeats(use.value, use.user) or is_needed_after(use.value, use.user, but=use):
            return [use]
        if not (origins := _origins(use.value)):
            return [] if self._owns(use) else [use]
        earlier = [copy for origin in origins for copy in self.copies_for(origin, pending | {use})]
        return earlier if all(map(flow.has_known_sizes, earlier)) else [use]

    def _owns(self, use: Use) -> bool:
        source = producer(use.value)
        if source is None:
            function = use.value.owner.owner.operation
            ties = function.attributes["tied_operands"] if "tied_operands" in function.attributes else ()  # noqa: SIM401
            return use.value.owner == function.regions[0].blocks[0] and any(
                each.value == ir.BlockArgument(use.value).arg_number for each in ties
            )
        if source.name == flow.IMPORT:
            return "consume" in source.attributes or source.operands[0] in self._output_storage
        if source.name == _LOAD:
            return self._is_replaced(source) and self._is_unshared(_global(source))
        is_tied = ir.OpResult(use.value).result_number in written(source)
        return is_tied or source.name in _MAKERS or _is_part(source)

    def _is_replaced(self, load: ir.Operation) -> bool:
        """Say whether a global gets a new value before anything else can read the loaded one from it."""
        name = _global(load)
        if any(
            each != load and _function(each) == _function(load)
            for each in self._accesses[name]
            if each.name == _LOAD
        ):
            return False
        for view in load.block.operations:
            if load.is_before_in_block(view):
                if view.operation.name == _STORE and _global(view.operation) == name:
                    return True
                if descendants(view.operation, {_CALL}):
                    return False
        return False

    def _is_unshared(self, name: str) -> bool:
        """Say whether nothing but a global ever holds on to its storage."""
        for access in self._accesses[name]:
            for root in [access.result] if access.name == _LOAD else storage_roots(access.operands[0]):
                source = producer(root)
                is_own = source and (
                    source.name in _MAKERS or _is_part(source) or source in self._accesses[name]
                )
                if not is_own or any(
                    use.user.name in _EXITS and use.user not in self._accesses[name]
                    for use in sharing_uses(root)
                ):
                    return False
        return True


def repeats(value: ir.Value, operation: ir.Operation) -> bool:
    """Say whether an operation may run more than once for one run of the code that makes a value."""
    block = value.owner if isinstance(value.owner, ir.Block) else value.owner.operation.block
    while operation.block != block:
        operation = operation.parent
        if operation.name not in _BRANCHES:
            return True
    return False


def is_needed_after(value: ir.Value, point: ir.Operation, but: Use | None = None) -> bool:
    """Say whether a value's storage may be read at or after an operation, other than through one operand."""
    for use in uses(value):
        if use == but:
            continue
        if use.user.name in _EXITS or not precedes(use.user, point):
            return True
        # IREE turns the insertion of a slice into one copy, whose two ranges must not overlap.
        if use.user.name == flow.SLICE and point.name == flow.UPDATE and point in users(use.user.result):
            return True
        if any(is_needed_after(each, point) for each in _shares(use)):
            return True
    return False


def precedes(first: ir.Operation, second: ir.Operation) -> bool:
    """Say whether an operation is over before another starts, or stands in another branch."""
    for outer in _ancestors(first):
        for other in _ancestors(second):
            if outer == other:
                return outer.name in _BRANCHES and outer not in (first, second)
            if outer.block == other.block:
                return bool(outer.is_before_in_block(other))
    return False


def storage_roots(value: ir.Value) -> set[ir.Value]:
    """Follow views, loops and in-place updates back to the values that a value's storage may come from."""
    roots, seen, queue = set(), {value}, [value]
    for each in queue:
        source = producer(each)
        tied = written(source).get(ir.OpResult(each).result_number) if source else None
        origins = {use.value for use in ([tied] if tied else _origins(each))}
        if not origins:
            roots.add(each)
        queue += origins - seen
        seen |= origins
    return roots


def sharing_uses(value: ir.Value) -> Iterator[Use]:
    """Yield each use of a value, and of every later value that may have its storage."""
    seen, queue = {value}, [value]
    for each in queue:
        for use in uses(each):
            yield use
            updated = [use.user.results[result] for result, tied in written(use.user).items() if tied == use]
            carried = [
                argument
                for region in use.user.regions
                for argument in region.blocks[0].arguments
                if is_tensor(argument)
            ]
            new = {*_shares(use), *updated, *carried} - seen
            queue += new
            seen |= new


def _shares(use: Use) -> list[ir.Value]:
    """List the results that may have an operand's storage with nothing written to it."""
    user = use.user
    if user.name in _MAKERS or user.name == flow.ALIAS or _is_part(user):
        return []
    holder = user.parent if user.name in ("scf.yield", "scf.condition") else user
    return [each for each in holder.results if is_tensor(each)]


def _origins(value: ir.Value) -> list[Use]:
    """List the operands from which a view, a branch or a loop takes a value."""
    is_argument = isinstance(value.owner, ir.Block)
    holder = (value.owner.owner if is_argument else value.owner).operation
    place = ir.BlockArgument(value).arg_number if is_argument else ir.OpResult(value).result_number
    if holder.name in flow.VIEWS or holder.name in (flow.BARRIER, "hal.tensor.barrier"):
        return [Use(holder, place)]
    if holder.name not in (*_BRANCHES, "scf.for", "scf.while"):
        return []
    ends = [terminator(region.blocks[0]) for region in holder.regions]
    if holder.name == "scf.for":
        return [Use(holder, place + 3 - is_argument), Use(ends[0], place - is_argument)]
    if holder.name != "scf.while":
        return [Use(end, place) for end in ends]
    if is_argument and value.owner == ends[0].block:
        return [Use(holder, place), Use(ends[1], place)]
    return [Use(ends[0], place + 1)]


def _is_part(operation: ir.Operation) -> bool:
    """Say whether an operation is a slice that cannot turn out to be the whole, and so is a copy."""
    if operation.name != flow.SLICE:
        return False
    (source,), source_sizes, _, _, result_sizes = groups(operation)
    return bool(source.type != operation.result.type or source_sizes != result_sizes)


def _ancestors(operation: ir.Operation) -> Iterator[ir.Operation]:
    """Yield an operation and those around it inside its function."""
    while operation.parent.name != "builtin.module":
        yield operation
        operation = operation.parent


def _function(operation: ir.Operation) -> ir.Operation:
    return [*_ancestors(operation)][-1].parent


def _global(access: ir.Operation) -> str:
    return str(access.attributes["global"].value)
