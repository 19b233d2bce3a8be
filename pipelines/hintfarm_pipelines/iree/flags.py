"""Spells the flags that hintfarm gives the compiler, and reads those that the caller gave."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from hintfarm_core.flags import is_kernel_flag
from hintfarm_core.output_flags import for_compiler
from hintfarm_core.targets import ROCDL, Target, parse_target
from hintfarm_core.v1.compile_pb2 import CompileOptions
from hintfarm_core.v1.step_pb2 import Step
from hintfarm_pipelines.iree.vulkan_device import device_attribute, spirv_features

INDEX_BITS = "--iree-spirv-index-bits"
DUMP_SOURCES = "--iree-hal-dump-executable-sources-to"


def target_flags(target: Target) -> list[str]:
    """Return the flags with which `iree-compile` builds for a target."""
    if target.backend == ROCDL:
        return ["--iree-hal-target-device=hip", f"--iree-rocm-target={target.iree_name}"]
    if target.device:
        return [f"--iree-hal-target-device={device_attribute(target.device, target.assume)}"]
    flags = ["--iree-hal-target-device=vulkan", f"--iree-vulkan-target={target.iree_name}"]
    if target.assume:
        # This flag replaces the target's default features, so they are repeated.
        features = spirv_features("1.3" if target.is_portable else "1.6", assume=True)
        flags.append(f"--iree-vulkan-target-features={features}")
    return flags


def process_flags(step: Step) -> list[str]:
    """Return the flags of the process that runs a step. Each kernel is a binary of its own."""
    target = target_flags(parse_target(step.target)) if step.target else []
    return [*target, *for_compiler(step.options.flags), "--iree-hal-link-executables=false"]


def tuning_spec_flag(path: Path | str) -> str:
    return f"--iree-codegen-tuning-spec-path={path}"


def output_flags(listings: Path | None) -> list[str]:
    """Make the serialiser leave a bare code object. Listings run LLVM's backend a second time."""
    flags = ["--iree-rocm-container-type=hsaco"]
    return [*flags, f"--iree-hal-dump-executable-intermediates-to={listings}"] if listings else flags


def index_bits(target: Target, options: CompileOptions) -> int:
    """Return the width of `index` in the emitted code."""
    given = [flag for flag in options.flags if flag.startswith(INDEX_BITS)]
    return 64 if target.backend == ROCDL or given[-1:] == [f"{INDEX_BITS}=64"] else 32


def changes_rocm_target(flags: Sequence[str]) -> bool:
    return any(flag.startswith("--iree-rocm-") for flag in flags)


def reproducer(step: Step, file: str = "source.mlir", *, dispatch: bool = False) -> str:
    """Return the `iree-compile` command that does a step's work."""
    flags = [each for each in step.options.flags if is_kernel_flag(each) or not dispatch]
    if step.options.HasField("tuning_spec"):
        flags.append(tuning_spec_flag("tuning_spec.mlir"))
    target = target_flags(parse_target(step.target or "vulkan"))
    mode = ["--compile-mode=hal-executable"] if dispatch else [] if step.target else ["--compile-to=stream"]
    return shlex.join(["iree-compile", file, *mode, *target, *flags, "-o", "/dev/null"])
