"""Checks compiler flags against an allow-list.

A flag passes only if it can neither name a file, run a program nor undo the request's target.
"""

import re
from fnmatch import fnmatchcase

from hintfarm_core.errors import RequestError

# These act before or after code generation, so a kernel is compiled, and keyed, without them.
_HOST_FLAGS = (
    "--iree-dispatch-creation-*",
    "--iree-flow-enable-pad-handling",
    "--iree-flow-inline-constants-max-byte-length",
    "--iree-flow-zero-fill-empty-tensors",
    "--iree-global-opt-*",
    "--iree-global-optimization-opt-level",
    "--iree-hal-force-indirect-command-buffers",
    "--iree-hal-indirect-command-buffers",
    "--iree-hal-memoization",
    "--iree-input-*",
    "--iree-opt-aggressively-propagate-transposes",
    "--iree-opt-const-*",
    "--iree-opt-data-tiling",
    "--iree-opt-generalize-matmul",
    "--iree-opt-numeric-precision-reduction",
    "--iree-opt-outer-dim-concat",
    "--iree-opt-strip-assertions",
    "--iree-preprocessing-pass-pipeline",
    "--iree-scheduling-initialization-mode",
    "--iree-scheduling-optimize-bindings",
    "--iree-stream-affinity-solver-max-iterations",
    "--iree-stream-emulate-memset",
    "--iree-stream-partitioning-favor",
    "--iree-stream-resource-*",
    "--iree-torch-*",
    "--iree-vm-bytecode-module-strip-*",
    "--iree-vm-emit-polyglot-zip",
    "--iree-vm-target-*",
)
_KERNEL_FLAGS = (
    "--iree-codegen-block-dynamic-dimensions-of-contractions",
    "--iree-codegen-enable-default-tuning-specs",
    "--iree-codegen-linalg-max-constant-fold-elements",
    "--iree-codegen-llvmgpu-*",
    "--iree-codegen-reorder-workgroups-strategy",
    "--iree-hal-executable-debug-level",
    "--iree-linalgext-attention-softmax-max",
    "--iree-llvmgpu-enable-*",
    "--iree-llvmgpu-prefetch-num-stages",
    "--iree-llvmgpu-set-workgroup-distribution-along",
    "--iree-llvmgpu-shared-memory-limit",
    "--iree-llvmgpu-use-direct-load",
    "--iree-opt-level",
    "--iree-rocdl-enable-buffer-instructions",
    "--iree-rocm-denormal-fp-math-f32",
    "--iree-rocm-enable-*",
    "--iree-rocm-encoding-layout-resolver",
    "--iree-rocm-llvm-*",
    "--iree-rocm-specialize-dispatches",
    "--iree-rocm-target-features",
    "--iree-rocm-waves-per-eu",
    "--iree-spirv-index-bits",
)
ALLOWED_FLAGS = tuple(sorted(_HOST_FLAGS + _KERNEL_FLAGS))

# Checked first, so that no flag of a later compiler slips in under a `*` above.
_DENY_LIST = (
    (r"tuning-spec-path|transform-dialect-library", "it names a file; send the tuning spec as content"),
    (
        r"-(rocm|vulkan)-target$|vulkan-target-features|hal-target-(device|backends)|container-type",
        "the request's targets decide this",
    ),
    (r"-with$|plugin", "it runs a program on the worker"),
    (
        r"dump|substitute|bitcode|parameters|-parameter-|-(file|filename|name|path|dir|to|from|listing)$",
        "it names a file on the worker",
    ),
)
# A pass can take a file as an option, so a preprocessing pipeline may hold only these.
_PASSES = (
    *("builtin.module", "func.func", "util.func", "canonicalize", "cse"),
    *("iree-dispatch-creation-*", "iree-flow-canonicalize", "iree-global-opt-*", "iree-linalg-ext-convert-*"),
    *("iree-preprocessing-convert-*", "iree-preprocessing-fold-*", "iree-preprocessing-generalize-*"),
    *("iree-preprocessing-make-*", "iree-preprocessing-pad-*", "iree-preprocessing-sink-*"),
    "iree-preprocessing-transpose-*",
)
_FLAG = re.compile(r"--?(?P<name>[a-z0-9][a-z0-9-]*)(?P<value>=[ -~]*)?")


def parse_flag(text: str) -> str:
    """Return an allowed flag as `--name` or `--name=value`."""
    flag = _FLAG.fullmatch(text.strip())
    if flag is None:
        raise RequestError(f"flag {text!r}: write each flag on its own, as --name or --name=value")
    name, value = f"--{flag['name']}", flag["value"] or ""
    renamed = name.replace("--iree-hip-", "--iree-rocm-")
    cause = _why_refused(renamed, value)
    if renamed != name:
        raise RequestError(
            f"flag {name} is now named {renamed}" + (f", and is refused: {cause}" if cause else "")
        )
    if cause:
        raise RequestError(f"flag {name} is refused: {cause}")
    return name + value


def is_kernel_flag(flag: str) -> bool:
    """Return whether an allowed flag can change the code that a given dispatch is compiled to."""
    return not _matches(flag.partition("=")[0], _HOST_FLAGS)


def _why_refused(name: str, value: str) -> str | None:
    for pattern, cause in _DENY_LIST:
        if re.search(pattern, name):
            return cause
    if not _matches(name, ALLOWED_FLAGS):
        return "it is not on the allow-list, which `hintfarm targets --flags` shows"
    if name == "--iree-preprocessing-pass-pipeline":
        # No slash, quote or inner brace, so that what is skipped here is only a list of plain options.
        passes = re.sub(r"\{[\w =,.-]*\}", " ", value[1:])
        for word in re.findall(r"[^(), ]+", passes):
            if not re.fullmatch(r"[\w.-]+", word) or not _matches(word, _PASSES):
                return f"the pass {word!r} is not allowed"
    return None


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
