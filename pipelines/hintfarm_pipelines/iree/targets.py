"""Reads a `#hal.executable.target`, and finds what ties an executable's code to one."""

import re

from iree.compiler import ir
from iree.compiler.dialects import iree_gpu

from hintfarm_core.targets import ROCDL, SPIRV, Target
from hintfarm_pipelines.iree.driver import Driver, Phase
from hintfarm_pipelines.iree.executable import VARIANT
from hintfarm_pipelines.iree.operations import descendants, outline, users

# IREE's name for each backend.
BACKENDS = {ROCDL: "rocm", SPIRV: "vulkan-spirv"}

_TUNING = ("lowering_config", "compilation_info")
_TIED_OPERATIONS = ("amdgpu.", "rocdl.", "nvgpu.", "nvvm.", "llvm.", "spirv.", "iree_codegen.ukernel.")
_TIED_ATTRIBUTES = {
    "#amdgpu.": "an AMD address space",
    "mma_layout<": "the layout of a matrix instruction",
    "#iree_encoding.layout<": "a data-tiled layout",
    "iree_codegen.ukernel": "a microkernel",
}
# The compiler gives this a variant for the target of its flags.
_PROBE = b"""hal.executable.source public @probe {
  hal.executable.export public @probe
    layout(#hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer>]>)
}"""


def target_of_flags(driver: Driver) -> ir.Attribute:
    module = driver.parse(_PROBE, "probe")
    driver.run_phases(module, Phase.STREAM, Phase.SOURCES)
    return descendants(module, {VARIANT})[0].attributes["target"]


def identity(target: ir.Attribute) -> tuple[str, str]:
    """Return IREE's names for a target's backend and architecture."""
    text = str(target)
    return text.split('"')[1], text.partition(' = #iree_gpu.target<arch = "')[2].partition('"')[0]


def is_discrete_gpu(target: ir.Attribute) -> bool:
    """Say whether a Vulkan target is one of AMD's or NVIDIA's."""
    return identity(target)[1].startswith(
        ("gfx", "rdna", "sm_", "pascal", "volta", "turing", "ampere", "ada")
    )


def limits(target: ir.Attribute) -> iree_gpu.TargetInfo:
    return iree_gpu.TargetInfo.get_gpu_target_info(target)


def most_workgroups(target: ir.Attribute) -> list[int]:
    """Return how many workgroups a launch may have along x, y and z."""
    listed = str(target).partition("max_workgroup_counts = [")[2].partition("]")[0]
    return [int(each) for each in listed.split(",")]


def without_cross_lane_instructions(target: ir.Attribute) -> ir.Attribute:
    """Return a target that is the same, but for its matrix and subgroup instructions."""
    text = re.sub(r"subgroup = +[\w|]+", "subgroup = none", str(target))
    return ir.Attribute.parse(re.sub(r", (scaled_)?mma = \[.*?\]", "", text))


def supported_types(target: ir.Attribute, feature: str) -> list[str]:
    """List the types that a target can `compute` in, such as `int64`, or has as `storage`, such as `b16`."""
    return str(re.findall(rf"{feature} = +([\w|]+)", str(target))[0]).split("|")


def computed_types(target: ir.Attribute) -> frozenset[str]:
    """List the types that a target has arithmetic for, as MLIR spells them."""
    listed = supported_types(target, "compute")
    return frozenset(["i1", *(name.replace("int", "i").replace("fp", "f") for name in listed)])


def stored_widths(target: ir.Attribute) -> frozenset[int]:
    """List the widths of the elements that a target's buffers can hold."""
    return frozenset(int(name[1:]) for name in supported_types(target, "storage"))


def has_defaults(attribute: ir.Attribute, target: Target) -> bool:
    """Say whether an attribute has the format and features that its architecture gets without flags."""
    text = str(attribute)
    if target.backend == ROCDL:
        return all(word in text for word in ('"rocm-hsaco-fb"', 'abi = "hip"', 'features = ""'))
    return "ExpectAssume" not in text and '"vulkan-spirv-fb"' in text


def remove_configuration(variant: ir.Operation) -> bool:
    """Remove tile sizes and buffer descriptors, so that IREE chooses afresh. Say whether it had sizes."""
    tuned = False
    for operation in descendants(variant):
        attributes = operation.attributes
        names = [name for name in _TUNING if name in attributes]
        # Without a pipeline, it is the workgroup size of hand-written code.
        if "translation_info" in attributes and "no_pipeline" not in str(attributes["translation_info"]):
            names.append("translation_info")
        for name in names:
            del attributes[name]
        tuned |= bool(names)
    for cast in descendants(variant, {"amdgpu.fat_raw_buffer_cast"}):
        if all(user.name.endswith(("load_from_buffer", "store_to_buffer")) for user in users(cast.result)):
            cast.result.replace_all_uses_with(cast.operands[0])
            cast.erase()
    return tuned


def first_tied(code: ir.Operation) -> tuple[ir.Operation, str] | None:
    """Find and describe the first operation that only the code's present target can run."""
    for operation in descendants(code):
        text = outline(operation, regions=False)
        holds = next((f" with {what}" for mark, what in _TIED_ATTRIBUTES.items() if mark in text), "")
        if holds or operation.name.startswith(_TIED_OPERATIONS):
            return operation, operation.name + holds
    return None


def first_foreign_instruction(code: ir.Operation, target: ir.Attribute) -> tuple[ir.Operation, str] | None:
    """Find the first operation that names a matrix instruction which the target lacks, and that name."""
    mark = "#iree_gpu.mma_layout<"
    for rest in outline(code).split(mark)[1:]:
        name = rest.partition(">")[0].partition(",")[0]
        if f"<{name}" not in str(target):
            return next(
                each for each in descendants(code) if mark + name in outline(each, regions=False)
            ), name
    return None
