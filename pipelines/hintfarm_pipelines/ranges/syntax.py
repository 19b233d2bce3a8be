"""Small questions about operations and values."""

from collections import defaultdict

from iree.compiler import ir

# The bindings import a dialect's module when they first meet one of its operations, which takes longer than
# compiling a small kernel. Here it happens once, in the process that jobs are forked from.
from iree.compiler.dialects import (  # noqa: F401
    affine,
    amdgpu,
    arith,
    builtin,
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
    tensor,
    util,
    vector,
)

Index = defaultdict[str, list[ir.Operation]]

_CONSTANTS = ("arith.constant", "llvm.mlir.constant", "spirv.Constant")


def index_by_name(root: ir.Operation) -> Index:
    """Every operation below one, inner ones first. A walk with `op_class` costs more than this."""
    found: Index = defaultdict(list)
    advance = ir.WalkResult.ADVANCE

    def visit(operation: ir.Operation) -> ir.WalkResult:
        found[operation.name].append(operation)
        return advance

    root.walk(visit)
    return found


def producer(value: ir.Value, *names: str) -> ir.Operation | None:
    """The operation that gives a value, if it is of one of these kinds, or of any when none is named."""
    owner = value.owner
    if isinstance(owner, ir.Block) or (names and owner.operation.name not in names):
        return None
    return owner.operation


def literal(value: ir.Value) -> int | None:
    """The number that a value is, if it is a scalar integer constant. A set top bit makes it negative."""
    constant = producer(value, *_CONSTANTS)
    number = constant.attributes["value"] if constant else None
    return int(number.value) if isinstance(number, ir.IntegerAttr | ir.BoolAttr) else None


def parameters(attribute: ir.Attribute) -> list[str]:
    """The parameters of a flat attribute that has no Python class, and so can only be printed."""
    return str(attribute).partition("<")[2].removesuffix(">").split(", ")


def terminator(block: ir.Block) -> ir.Operation:
    return block.operations[len(block.operations) - 1].operation


def element_of(value: ir.Value) -> ir.Type:
    """The type of a shaped value's elements, or a scalar's own."""
    return getattr(value.type, "element_type", value.type)


def is_index(value: ir.Value) -> bool:
    return isinstance(value.type, ir.IndexType)


def bits(value: ir.Value) -> int:
    """The width of a scalar integer. MLIR reasons about `index` as 64 bits."""
    return 64 if is_index(value) else int(value.type.width)


def is_integer(value: ir.Value) -> bool:
    return isinstance(value.type, ir.IndexType | ir.IntegerType)
