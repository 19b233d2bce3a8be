"""Finds, inspects and builds operations and values."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

from iree.compiler import ir

# The bindings import a dialect's module when they first meet one of its operations, which takes longer than
# compiling a small kernel. Here it happens once, in the process that jobs are forked from.
from iree.compiler.dialects import (  # noqa: F401
    affine,
    amdgpu,
    arith,
    builtin,
    cf,
    flow,
    func,
    gpu,
    hal,
    iree_codegen,
    iree_gpu,
    iree_tensor_ext,
    linalg,
    llvm,
    math,
    memref,
    rocdl,
    scf,
    shape,
    stream,
    tensor,
    tosa,
    transform,
    util,
    vector,
)

Index = defaultdict[str, list[ir.Operation]]

_CONSTANTS = ("arith.constant", "llvm.mlir.constant", "spirv.Constant")


def index_by_name(root: ir.Operation) -> Index:
    """List every operation below one by name, inner ones first. A walk with `op_class` costs more."""
    found: Index = defaultdict(list)
    advance = ir.WalkResult.ADVANCE

    def visit(operation: ir.Operation) -> ir.WalkResult:
        found[operation.name].append(operation)
        return advance

    root.walk(visit)
    return found


def descendants(root: ir.Operation, names: Container[str] | None = None) -> list[ir.Operation]:
    """List the root and the operations in it, or only those with some names, in the order of the text."""
    found = []

    def visit(operation: ir.Operation) -> ir.WalkResult:
        if names is None or operation.name in names:
            found.append(operation)
        return ir.WalkResult.ADVANCE

    root.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found


def children(parent: ir.Operation, *names: str) -> Iterator[ir.Operation]:
    """Yield the operations with some names that stand directly in an operation's body."""
    for view in parent.regions[0].blocks[0].operations:
        if view.operation.name in names:
            yield view.operation


def symbol(operation: ir.Operation) -> str:
    return str(operation.attributes["sym_name"].value)


def is_public(operation: ir.Operation) -> bool:
    attributes = operation.attributes
    return "sym_visibility" not in attributes or attributes["sym_visibility"].value == "public"


def users(value: ir.Value) -> list[ir.Operation]:
    return [use.owner.operation for use in value.uses]


def producer(value: ir.Value, *names: str) -> ir.Operation | None:
    """Return the operation that defines a value, if it has one of the names or no name is given."""
    owner = value.owner
    if isinstance(owner, ir.Block) or (names and owner.operation.name not in names):
        return None
    return owner.operation


def literal(value: ir.Value) -> int | None:
    """Return the value of a scalar integer constant. A set top bit makes it negative."""
    constant = producer(value, *_CONSTANTS)
    number = constant.attributes["value"] if constant else None
    return int(number.value) if isinstance(number, ir.IntegerAttr | ir.BoolAttr) else None


def groups(operation: ir.Operation) -> list[list[ir.Value]]:
    """Split an operation's operands into their declared groups."""
    operands = iter(operation.operands)
    return [[next(operands) for _ in range(size)] for size in operation.attributes["operandSegmentSizes"]]


def terminator(block: ir.Block) -> ir.Operation:
    return block.operations[len(block.operations) - 1].operation


def element_of(value: ir.Value) -> ir.Type:
    """Return the type of a shaped value's elements, or a scalar's own."""
    return getattr(value.type, "element_type", value.type)


def is_index(value: ir.Value) -> bool:
    return isinstance(value.type, ir.IndexType)


def bits(value: ir.Value) -> int:
    """Return the width of a scalar integer. MLIR reasons about `index` as 64 bits."""
    return 64 if is_index(value) else int(value.type.width)


def is_integer(value: ir.Value) -> bool:
    return isinstance(value.type, ir.IndexType | ir.IntegerType)


def emit(
    name: str, type_: ir.Type, operands: Sequence[ir.Value] = (), **attributes: ir.Attribute
) -> ir.Value:
    """Add an operation with one result at the current insertion point."""
    return ir.Operation.create(name, [type_], list(operands), attributes).result


def unsigned_constant(like: ir.Value, number: int) -> ir.Value:
    """Add a constant of a value's type. MLIR takes one with its top bit set as a negative number."""
    return arith.constant(like.type, number - (number >> (bits(like) - 1) << bits(like)))


def dynamic_sizes(subspan: ir.Operation) -> list[ir.Value]:
    """Return the values that give a binding's dynamic dimensions."""
    return list(subspan.operands)[subspan.attributes["operandSegmentSizes"][0] :]


def outline(operation: ir.Operation, *, regions: bool = True) -> str:
    """Print every name, type and attribute of an operation in one spelling, without weights.

    The bindings cannot look inside most of IREE's attributes, and any of them can hold another. Printing
    reaches them all, and undoes the aliases, escapes and bytecode that the source may have used.
    """
    return str(
        operation.get_asm(
            print_generic_op_form=True,
            use_local_scope=True,
            assume_verified=True,
            large_elements_limit=1,
            large_resource_limit=0,
            skip_regions=not regions,
        )
    )


def constant_like(value: ir.Value, number: float) -> ir.Value:
    """Emit a constant of a value's type, which is a scalar or a vector."""
    element = element_of(value)
    scalar = (ir.FloatAttr if isinstance(element, ir.FloatType) else ir.IntegerAttr).get(element, number)
    is_vector = isinstance(value.type, ir.VectorType)
    attribute = ir.DenseElementsAttr.get_splat(value.type, scalar) if is_vector else scalar
    return ir.Operation.create("arith.constant", [value.type], attributes={"value": attribute}).result
