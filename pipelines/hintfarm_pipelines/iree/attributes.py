"""Reads and writes the attributes and types that have no Python class, by printing and parsing them."""

import json
from collections.abc import Sequence

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen

from hintfarm_core.ranges import LARGEST, UNBOUNDED, Interval
from hintfarm_core.targets import ROCDL

_PARAMETERS = ("#stream.parameter.named<", "#flow.parameter.named<")
# The lowerings that deal their work out in turn to however many threads there are. The others lay their data
# out for the size that they chose.
_ANY_SIZE = (
    "BaseLowering",
    "BaseDistribute",
    "BaseVectorize",
    "WinogradVectorize",
    "Distribute",
    "TileAndFuse",
)
_TORCH_TENSORS = ("!torch.vtensor<[", "!torch.tensor<[")


def parameters(attribute: ir.Attribute | ir.Type) -> list[str]:
    """Split the parameters of a flat attribute or type."""
    return str(attribute).partition("<")[2].removesuffix(">").split(", ")


def read_assumption(attribute: ir.Attribute) -> Interval:
    pairs = (each.split(" = ") for each in parameters(attribute) if each)
    fields = {name: int(number) & LARGEST for name, number in pairs}
    return Interval(fields.get("umin", 0), fields.get("umax", UNBOUNDED), fields.get("udiv", 1))


def assumption_fields(values: Interval) -> str:
    # IREE's backends use a range only when it states both ends, so a maximum brings the minimum along.
    stated = {
        "umin": values.min if values.min or values.bounded else None,
        "umax": values.max if values.bounded else None,
        "udiv": None if values.multiple == 1 else values.multiple,
    }
    return ", ".join(f"{name} = {number}" for name, number in stated.items() if number is not None)


def assumption(values: Interval | None) -> ir.Attribute:
    """Build what `util.assume.int` says of one operand. None says nothing."""
    if values is not None and values.multiple == 0:
        values = Interval(0, 0)
    fields = "" if values is None else assumption_fields(values) or "umin = 0"
    return ir.Attribute.parse(f"[#util.int.assumption<{fields}>]")


def no_pipeline(
    workgroup_size: Sequence[int] | None = None, subgroup_size: int | None = None
) -> iree_codegen.TranslationInfoAttr:
    """Build the `translation_info` of a function that is already made of loops and ids."""
    return iree_codegen.TranslationInfoAttr.get(
        ir.Attribute.parse("#iree_codegen.no_pipeline"),
        workgroup_size=None if workgroup_size is None else list(workgroup_size),
        subgroup_size=subgroup_size,
    )


def one_thread(backend: str) -> iree_codegen.TranslationInfoAttr:
    """Build the `translation_info` that turns a function into plain loops for a single thread."""
    kind = "pipeline" if backend == ROCDL else "spirv_pipeline"
    pipeline = ir.Attribute.parse(f"#iree_gpu.{kind}<BaseLowering>")
    return iree_codegen.TranslationInfoAttr.get(pipeline, workgroup_size=[1, 1, 1])


def fits_any_size(translation: iree_codegen.TranslationInfoAttr) -> bool:
    """Say whether a lowering is right for any workgroup size."""
    return parameters(translation.pass_pipeline)[0] in _ANY_SIZE


def is_untiled(function: ir.Operation) -> bool:
    """Say whether IREE has fallen back on one thread for each element of a Vulkan kernel's result."""
    return "<BaseDistribute>" in _translation_text(function)


def _translation_text(function: ir.Operation) -> str:
    return str(function.attributes["translation_info"]) if "translation_info" in function.attributes else ""


def uses_cooperative_matrices(function: ir.Operation) -> bool:
    return "CooperativeMatrixVectorize" in _translation_text(function)


def tile_sizes(config: ir.Attribute) -> list[list[int]]:
    """Read each level of the `lowering_config` of a SPIR-V kernel."""
    levels, _ = json.JSONDecoder().raw_decode(str(config).partition("tile_sizes = ")[2])
    return list(levels)


def lowering_config(levels: list[list[int]]) -> ir.Attribute:
    return ir.Attribute.parse(f"#iree_codegen.lowering_config<tile_sizes = {levels}>")


def reduction_kind(reduction: ir.Operation) -> str:
    """Name how a reduction over a vector or a subgroup combines, as in `add` or `maximumf`."""
    return str(reduction.attributes[_kind_name(reduction)]).replace(" ", "<").rpartition("<")[2].rstrip(">")


def set_reduction_kind(reduction: ir.Operation, kind: str) -> None:
    spelling = str(reduction.attributes[_kind_name(reduction)]).replace(reduction_kind(reduction), kind)
    reduction.attributes[_kind_name(reduction)] = ir.Attribute.parse(spelling)


def _kind_name(reduction: ir.Operation) -> str:
    return "kind" if reduction.name.startswith("vector.") else "op"


def ignores_nans(operation: ir.Operation) -> bool:
    flags = parameters(operation.attributes["fastmath"]) if "fastmath" in operation.attributes else []
    return not {"nnan", "fast"}.isdisjoint(",".join(flags).split(","))


def read_layout(export: ir.Operation) -> tuple[int, list[bool]]:
    """Return an export's number of push constants, and for each binding whether it is read-only."""
    head, *bindings = str(export.attributes["layout"]).split("#hal.pipeline.binding<")
    constants = int(head.partition("constants = ")[2].partition(",")[0] or 0)
    return constants, ["ReadOnly" in each.partition(">")[0] for each in bindings]


def binding_type(subspan: ir.Operation) -> ir.ShapedType:
    """Return the tensor or memref type of a binding."""
    type_ = subspan.result.type
    if isinstance(type_, ir.ShapedType):
        return type_
    # It prints as `!iree_tensor_ext.dispatch.tensor<readonly:tensor<4x?xf32>>`.
    inner = ir.Type.parse(str(type_).partition(":")[2].removesuffix(">"), type_.context)
    return (
        inner
        if isinstance(inner, ir.ShapedType)
        else ir.RankedTensorType.get([], inner, loc=subspan.location)
    )


def static_sizes(subspan: ir.Operation) -> list[int]:
    return [size for size in binding_type(subspan).shape if size >= 0]


def named_parameter(value: ir.Attribute) -> tuple[str, str] | None:
    """Return the scope and key of an external parameter, or None for any other attribute."""
    # Dense weights have a class of their own, and are too large to print.
    if type(value) is not ir.Attribute or not (text := str(value)).startswith(_PARAMETERS):
        return None
    # It prints unescaped, as <"scope"::"key"> or <"key">.
    scope, _, key = text.partition('<"')[2].rpartition('">')[0].rpartition('"::"')
    return scope, key


def torch_tensor(type_: ir.Type) -> tuple[list[int | None], str] | None:
    """Return the sizes and the element type of a torch tensor, or None for any other type."""
    if not (text := str(type_)).startswith(_TORCH_TENSORS):
        return None
    sizes, _, element = text.partition("[")[2].removesuffix(">").partition("],")
    return [None if size == "?" else int(size) for size in sizes.split(",") if size], element


def with_torch_sizes(type_: ir.Type, sizes: Sequence[int | None]) -> ir.Type:
    kind, _, rest = str(type_).partition("[")
    spelt = ",".join("?" if each is None else str(each) for each in sizes)
    return ir.Type.parse(f"{kind}[{spelt}]{rest.partition(']')[2]}", type_.context)


def resource_integers(constant: ir.Operation, name: str) -> list[int]:
    """Read a small attribute of 64-bit integers, dense or in a resource. Return nothing for another type."""
    value = constant.attributes[name] if name in constant.attributes else None  # noqa: SIM401
    if value is None or not str(value.type).endswith("i64>"):
        return []
    if isinstance(value, ir.DenseIntElementsAttr):
        return list(value)
    # Only an operation with no parent prints its resources. Their first four bytes give the alignment.
    digits = str(constant.clone(ip=False)).partition(': "0x')[2].partition('"')[0]
    return list(memoryview(bytes.fromhex(digits[8:])).cast("q"))


def forbid_inlining(function: ir.Operation) -> None:
    function.attributes["inlining_policy"] = ir.Attribute.parse("#util.inline.never", function.context)


def byte_vector(data: bytes) -> ir.Attribute:
    return ir.Attribute.parse(_dense(data))


def executable_objects(data: bytes) -> ir.Attribute:
    """Build the `objects` of a variant whose code is a finished binary."""
    return ir.Attribute.parse(f"[#hal.executable.object<{{data = {_dense(data)}}}>]")


def _dense(data: bytes) -> str:
    return f'dense<"0x{data.hex()}"> : vector<{len(data)}xi8>'


def overflow_flags(operation: ir.Operation) -> int:
    """Return the bits of an LLVM operation's no-wrap flags."""
    # To print an operation in place, MLIR numbers every value of its function.
    alone = operation.clone(ip=False).operation
    printed = alone.get_asm(print_generic_op_form=True)
    alone.erase()
    return int(printed.partition("overflowFlags = ")[2][:1] or 0)
