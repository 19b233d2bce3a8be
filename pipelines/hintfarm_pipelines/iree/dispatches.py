"""Names the operations of a dispatch that is still made of tensors, and builds those of generated code."""

from iree.compiler import ir
from iree.compiler.dialects import hal, iree_codegen

from hintfarm_pipelines.iree.executable import LOAD, WORKLOAD
from hintfarm_pipelines.iree.operations import descendants

TENSOR_LOAD, TENSOR_STORE = "iree_tensor_ext.dispatch.tensor.load", "iree_tensor_ext.dispatch.tensor.store"
STORES = (TENSOR_STORE, "iree_codegen.store_to_buffer")
ATTENTION, ONLINE_ATTENTION = "iree_linalg_ext.attention", "iree_linalg_ext.online_attention"
LOOP_INDEX, GATHER = "iree_linalg_ext.index", "iree_linalg_ext.gather"
# What a dispatch does to its push constants, beside arithmetic.
ARGUMENT_OPERATIONS = (LOAD, WORKLOAD, "util.assume.int")

_DIALECTS = ("amdgpu", "arith", "gpu", "iree_codegen", "iree_gpu", "math", "memref", "rocdl", "scf", "vector")
_COUNT_FROM_MARKS = "iree_tensor_ext.dispatch.workgroup_count_from_slice"
_CONFIGURATION = ("translation_info", "lowering_config", "compilation_info")


def is_open(export: ir.Operation, function: ir.Operation) -> bool:
    """Say whether the source leaves a kernel's tiles, workgroup size and workgroup count to the compiler."""
    counts = descendants(export, {_COUNT_FROM_MARKS})
    if len(counts) != 1 or "workgroup_size" in export.attributes:
        return False
    body = counts[0].block.operations
    return list(body[len(body) - 1].operands) == list(counts[0].results) and not has_configuration(function)


def has_configuration(function: ir.Operation) -> bool:
    return any(name in each.attributes for each in descendants(function) for name in _CONFIGURATION)


def leaves_count_to_compiler(export: ir.Operation) -> bool:
    return bool(descendants(export, {_COUNT_FROM_MARKS}))


def is_dynamic(function: ir.Operation) -> bool:
    """Say whether any of a function's tensors has a dynamic dimension."""
    types = (result.type for operation in descendants(function) for result in operation.results)
    return any(isinstance(each, ir.RankedTensorType) and not each.has_static_shape for each in types)


def computes_tensor(operation: ir.Operation) -> bool:
    """Say whether an operation is one of those whose loops IREE deals out to threads."""
    return operation.name.startswith(("linalg.", "iree_linalg_ext.")) and any(
        isinstance(each.type, ir.RankedTensorType) for each in operation.results
    )


def has_attention(function: ir.Operation) -> bool:
    return bool(descendants(function, {ATTENTION, ONLINE_ATTENTION}))


def has_fft(function: ir.Operation) -> bool:
    return bool(descendants(function, {"iree_linalg_ext.fft"}))


def has_top_k(function: ir.Operation) -> bool:
    return bool(descendants(function, {"iree_linalg_ext.topk"}))


def keeps_base_two(attention: ir.Operation) -> bool:
    """Say whether an attention computes in powers of two, which its online form shows in its results."""
    attributes = attention.attributes
    config = attributes["decomposition_config"] if "decomposition_config" in attributes else {}  # noqa: SIM401
    return "use_exp2" not in config or bool(config["use_exp2"].value)


def load_dialects(context: ir.Context) -> None:
    """Load the dialects of generated code. The parser has loaded only those of the source."""
    for name in _DIALECTS:
        context.get_dialect_descriptor(name)


def flat_subspan(subspan: ir.Operation, element: ir.Type, count: ir.Value, has_offset: bool) -> ir.Value:
    """Add a view of a subspan's bytes as a memref of one dimension."""
    dynamic, view = ir.ShapedType.get_dynamic_size(), subspan.opview
    layout = ir.StridedLayoutAttr.get(dynamic, [1]) if has_offset else None
    space = ir.Attribute.parse("#hal.descriptor_type<storage_buffer>")
    return hal.InterfaceBindingSubspanOp(
        ir.MemRefType.get([dynamic], element, layout, space),
        view.layout,
        view.binding,
        [count],
        byte_offset=view.byte_offset,
        alignment=view.alignment,
        descriptor_flags=view.descriptor_flags,
    ).result


def workgroup_memref(element: ir.Type, count: int) -> ir.MemRefType:
    return ir.MemRefType.get(
        [count], element, memory_space=ir.Attribute.parse("#gpu.address_space<workgroup>")
    )


def workgroup_id(axis: int = 0) -> ir.Value:
    return hal.InterfaceWorkgroupIDOp(axis).result


def workgroup_count(axis: int = 0) -> ir.Value:
    return hal.InterfaceWorkgroupCountOp(axis).result


def workgroup_barrier() -> None:
    """Add a barrier for a workgroup's threads and its shared memory."""
    shared = ir.Attribute.parse("[#gpu.address_space<workgroup>]")
    ir.Operation.create("gpu.barrier", attributes={"address_spaces": shared})


def state_workgroup_count(*counts: ir.Value) -> None:
    """Ask for workgroups along x, y and z. IREE copies the arithmetic behind them into the count region."""
    iree_codegen.WorkgroupCountHintOp(counts, [ir.ShapedType.get_dynamic_size()] * len(counts))
