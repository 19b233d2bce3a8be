"""Checks compiler flags against an allow-list.

A flag passes only if it can neither name a file of the worker's, run a program nor undo the request's target.
"""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from hintfarm_core.errors import RequestError
from hintfarm_core.output_flags import OUTPUT_FLAGS, canonical_value

# These act before or after code generation, so a kernel is compiled, and keyed, without them.
_HOST_FLAGS = (
    *OUTPUT_FLAGS,
    "--iree-dispatch-creation-*",
    "--iree-execution-model",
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
    "--iree-parameter-export-minimum-size",
    "--iree-preprocessing-pass-pipeline",
    "--iree-scheduling-initialization-mode",
    "--iree-scheduling-optimize-bindings",
    "--iree-stream-affinity-solver-max-iterations",
    "--iree-stream-emulate-memset",
    "--iree-stream-partitioning-favor",
    "--iree-stream-resource-*",
    "--iree-torch-*",
    "--iree-vm-bytecode-module-output-format",
    "--iree-vm-bytecode-module-strip-*",
    "--iree-vm-emit-polyglot-zip",
    "--iree-vm-target-*",
)
_KERNEL_FLAGS = (
    "--iree-codegen-add-tuner-attributes",
    "--iree-codegen-block-dynamic-dimensions-of-contractions",
    "--iree-codegen-enable-default-tuning-specs",
    "--iree-codegen-linalg-max-constant-fold-elements",
    "--iree-codegen-llvmgpu-*",
    "--iree-codegen-reorder-workgroups-strategy",
    "--iree-config-add-tuner-attributes",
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
    "--iree-vulkan-dispatch-abi",
)
ALLOWED_FLAGS = tuple(sorted(_HOST_FLAGS + _KERNEL_FLAGS))

# For some flags, each value that is allowed with its canonical form, and why no other is.
_VALUES = {
    "--iree-execution-model": (
        {"async-internal": "async-internal", "async-external": "async-external"},
        "only async-internal and async-external run on a GPU",
    ),
    # `all` lets the runtime choose, and every device has descriptors.
    "--iree-vulkan-dispatch-abi": (
        {"descriptors": "descriptors", "all": "descriptors"},
        "the farm's kernels take their buffers through descriptors; use descriptors or all",
    ),
}
# Checked before the patterns above, so that no flag of a later compiler slips in under a `*`.
_DENY_LIST = (
    (
        r"tuning-spec-path|transform-dialect-library",
        "it names a file; send the tuning spec as content, with --tuning-spec",
    ),
    (
        r"-(rocm|vulkan)-target$|vulkan-target-features|hal-target-(device|backends)|container-type",
        "the request's targets decide this; use -t",
    ),
    (r"llvmcpu|vmvx|cuda|metal|webgpu|hal-local", "it is for a backend other than ROCDL and Vulkan"),
    (r"-with$|plugin", "it runs a program on the worker"),
    (
        r"^--(o|output-format)$",
        "the farm returns a module and the kernels' binaries; use -o for their folder",
    ),
    (r"^--compile-(from|mode)$", "the farm detects the form of the source; leave it out"),
    (
        r"^--mlir-(print|timing|elide|pass)",
        "it changes what the compiler prints; use --intermediates or --compile-to",
    ),
    (r"parameter-(import|splat|encoder)", "it names a file on the worker; keep the weights as parameters"),
    (r"statistics", "it writes a file on the worker; --report gives each kernel's figures"),
    (
        r"dump|substitute|bitcode|parameters|-(file|filename|name|path|dir|to|from|listing)$",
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
    try:
        value = _checked_value(renamed, value)
    except RequestError as error:
        also = f"is now named {renamed}, and " * (renamed != name)
        raise RequestError(f"flag {name} {also}is refused: {error}") from None
    if renamed != name:
        raise RequestError(f"flag {name} is now named {renamed}")
    return name + value


def parse_flags(texts: Iterable[str]) -> list[str]:
    """Do as `parse_flag` does, and name every flag that is refused."""
    flags, refusals = [], []
    for text in texts:
        try:
            flags.append(parse_flag(text))
        except RequestError as error:
            refusals.append(str(error))
    if refusals:
        raise RequestError("\n".join(dict.fromkeys(refusals)))
    return flags


def is_kernel_flag(flag: str) -> bool:
    """Return whether an allowed flag can change the code that a given dispatch is compiled to."""
    return not _matches(flag.partition("=")[0], _HOST_FLAGS)


def _checked_value(name: str, value: str) -> str:
    """Return a flag's value with its `=`, or raise the cause for which the flag is refused."""
    if name in OUTPUT_FLAGS:
        return f"={canonical_value(name, value[1:])}"
    for pattern, cause in _DENY_LIST if name not in ALLOWED_FLAGS else ():
        if re.search(pattern, name):
            raise RequestError(cause)
    if not _matches(name, ALLOWED_FLAGS):
        from difflib import get_close_matches

        nearest = "".join(
            f"; did you mean {each}?" for each in get_close_matches(name, ALLOWED_FLAGS, 1, 0.85)
        )
        raise RequestError(f"it is not on the allow-list, which `hintfarm targets --flags` shows{nearest}")
    if name in _VALUES:
        allowed, cause = _VALUES[name]
        if value[1:] not in allowed:
            raise RequestError(cause)
        return f"={allowed[value[1:]]}"
    if name == "--iree-preprocessing-pass-pipeline":
        # No slash, quote or inner brace, so that what is skipped here is only a list of plain options.
        passes = re.sub(r"\{[\w =,.-]*\}", " ", value[1:])
        for word in re.findall(r"[^(), ]+", passes):
            if not re.fullmatch(r"[\w.-]+", word) or not _matches(word, _PASSES):
                raise RequestError(f"the pass {word!r} is not allowed")
    return value


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
