"""Refuses MLIR that would make the compiler open a file or run a program, whatever the sandbox allows."""

from iree.compiler import ir

from hintfarm_core.errors import RequestError
from hintfarm_core.flags import parse_flag
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_FORBIDDEN
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.iree.locations import at_line
from hintfarm_pipelines.iree.operations import descendants, outline

_NESTED = "holds serialised MLIR, which cannot be checked; send a tuning spec as content"
_ASSEMBLY = "holds assembly, which can include a file of the worker's"
_LINKER = "instructs the linker, which can then read a file of the worker's"
# Each as the generic printer spells it. Quotes in a string are printed escaped, so no string passes for
# a marker that has one.
_FORBIDDEN = {
    '#hal.executable.object<{path = "': "an object with a path names a file of the worker's",
    '#iree_codegen.pass_pipeline<"': "#iree_codegen.pass_pipeline runs passes, which can read files",
    '"llvm.inline_asm"(': f"llvm.inline_asm {_ASSEMBLY}",
    "llvm.module_asm = ": f"llvm.module_asm {_ASSEMBLY}",
    '"llvm.linker_options"(': f"llvm.linker_options {_LINKER}",
    "llvm.dependent_libraries = ": f"llvm.dependent_libraries {_LINKER}",
    '"llvm.named_metadata"(': f"llvm.named_metadata {_LINKER}",
    '"transform.util.deserialize_module"(': f"transform.util.deserialize_module {_NESTED}",
    # These come without " = ", as a transform script names the attribute that it adds in a string.
    "iree_codegen.tuning_spec_mlirbc": f"iree_codegen.tuning_spec_mlirbc {_NESTED}",
    "iree_codegen_external_symbols": f"iree_codegen_external_symbols {_NESTED}",
    '"llvm.module_asm"': f"llvm.module_asm {_ASSEMBLY}",
    '"llvm.dependent_libraries"': f"llvm.dependent_libraries {_LINKER}",
}
_PIPELINE = '#util.preprocessing_pipeline<"'
_PASS = "transform.apply_registered_pass"


def screen(module: ir.Operation, text: str, what: str) -> None:
    """Check a module, given its outline."""
    if not any(marker in text for marker in (*_FORBIDDEN, _PIPELINE, _PASS)):
        return
    for operation in descendants(module):
        if cause := _why_forbidden(operation):
            raise StepError(FAILURE_KIND_FORBIDDEN, f"the {what} is refused: {at_line(operation)}{cause}")


def _why_forbidden(operation: ir.Operation) -> str | None:
    text = outline(operation, regions=False)
    for marker, cause in _FORBIDDEN.items():
        if marker in text:
            return cause
    pipelines = [rest.partition('"')[0] for rest in text.split(_PIPELINE)[1:]]
    if operation.name == _PASS:
        pipelines.append(operation.attributes["pass_name"].value)
    for pipeline in pipelines:
        try:
            parse_flag(f"--iree-preprocessing-pass-pipeline={pipeline}")
        except RequestError:
            return f"{pipeline[:200]!r} has a pass that is not allowed, as passes can read files"
    return None
