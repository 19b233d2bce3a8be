"""Names each kernel after its content, so that equal kernels share a cache key."""

import hashlib
import re

from iree.compiler import ir

from hintfarm_pipelines.hints.assumptions import ASSUME
from hintfarm_pipelines.iree.executable import EXPORT
from hintfarm_pipelines.iree.operations import children, descendants, producer, symbol

# IREE calls an export FUNCTION_dispatch_NUMBER_SUMMARY, where the summary is like `matmul_Dx384x384_f32`.
_GENERATED = re.compile(r".*_(?:dispatch|encoding)_\d+(?:_(?P<summary>\w+))?", re.ASCII)
_SUMMARY_CHARACTERS = 80
_FILE_CHARACTERS = 100
_HASH_DIGITS = 10
# What a target's configuration adds to an operation.
_CONFIGURATION = ("lowering_config", "compilation_info", "root_op")


def summary(export: str) -> str | None:
    """Return what a dispatch does, from the name that IREE gave it, or None for any other name."""
    match = _GENERATED.fullmatch(export)
    return None if match is None else (match["summary"] or "dispatch")[:_SUMMARY_CHARACTERS]


def rename(variant: ir.Operation, stem: str) -> str:
    """Name a variant's one export, its function and its executable after their content."""
    export = next(children(variant, EXPORT))
    code = next(children(variant, "builtin.module"))
    function = next(each for each in children(code, "func.func") if symbol(each) == symbol(export))
    named = (variant.parent, export, function)
    for operation in named:
        operation.attributes["sym_name"] = ir.StringAttr.get(stem)
    # Without the target, so that a kernel has the same name in every target's profile.
    content = "".join(each.get_asm(use_local_scope=True, assume_verified=True) for each in (export, code))
    name = f"{stem}_{_hash(content)[:_HASH_DIGITS]}"
    for operation in named:
        operation.attributes["sym_name"] = ir.StringAttr.get(name)
    return name


def rename_for_files(executable: ir.Operation) -> str:
    """Make an executable's symbol, which can be any text, safe to name its artifacts after."""
    name = symbol(executable)
    safe = re.sub(r"[^\w$.-]|^[.-]", "_", name, flags=re.ASCII)[:_FILE_CHARACTERS]
    if safe != name:
        safe += f"_{_hash(name)[:_HASH_DIGITS]}"
        executable.attributes["sym_name"] = ir.StringAttr.get(safe)
    return safe


def fingerprint(function: ir.Operation) -> str:
    """Hash a function's arithmetic on tensors. Its buffers and sizes are left out: hints change them."""
    body = [view.operation for block in function.regions[0].blocks for view in block.operations]
    work = [each for each in body if each.name.startswith(("linalg.", "iree_linalg_ext.", "scf."))]
    parts = []
    for root in work or body:
        for operation in descendants(root):
            if operation.name != ASSUME:
                parts += [operation.name, *map(_operand, operation.operands)]
                attributes = operation.attributes
                parts += [str(attributes[name]) for name in attributes if name not in _CONFIGURATION]
    return _hash("\n".join(parts))[:16]


def _operand(value: ir.Value) -> str:
    constant = producer(value, "arith.constant")
    return str(value.type if constant is None else constant.attributes["value"])


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
