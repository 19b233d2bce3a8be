"""Lists the GPUs that hintfarm compiles for.

The list is closed because IREE answers an unknown Vulkan target with a segmentation fault.
"""

from typing import NamedTuple

from hintfarm_core.errors import RequestError

ROCDL = "rocdl"
SPIRV = "spirv"
ASSUME_SUFFIX = "+assume"

# A product is a target of its own: IREE tunes for its number of compute units.
_AMD_PRODUCTS = {
    "gfx908": ("mi100",),
    "gfx90a": ("mi210", "mi250", "mi250x"),
    "gfx942": ("mi300a", "mi300x", "mi308x", "mi325x"),
    "gfx950": ("mi350x", "mi355x"),
    "gfx1100": ("rx7900xt", "rx7900xtx", "w7800", "w7900"),
    "gfx1101": ("rx7700xt", "rx7800xt", "v710", "w7700"),
    "gfx1103": ("phoenix",),
    "gfx1150": ("strix-point",),
    "gfx1151": ("strix-halo",),
    "gfx1200": ("rx9060xt",),
    "gfx1201": ("r9700", "rx9070", "rx9070xt"),
    "gfx1250": (),
}
_VULKAN_BASELINE = "vp_android_baseline_2022"
_VULKAN_ARCHITECTURES = (
    *("rdna1", "rdna2", "rdna3", "rdna4"),
    *("pascal", "volta", "turing", "ampere", "ada"),
    *("valhall1", "valhall2", "valhall3", "valhall4", "arm5gen", "adreno"),
)


class Target(NamedTuple):
    name: str
    backend: str
    architecture: str
    # The value of --iree-rocm-target or --iree-vulkan-target.
    iree_name: str
    # The Vulkan driver has SPV_KHR_expect_assume.
    assume: bool = False


TARGETS = {
    target.name: target
    for target in (
        *(Target(name, ROCDL, gfx, name) for gfx, names in _AMD_PRODUCTS.items() for name in (gfx, *names)),
        Target("vulkan", SPIRV, _VULKAN_BASELINE, _VULKAN_BASELINE),
        *(Target(f"vulkan-{name}", SPIRV, name, name) for name in _VULKAN_ARCHITECTURES),
    )
}


def parse_target(text: str) -> Target:
    """Look a target up by name, ignoring case."""
    name = text.strip().lower()
    base = name.removesuffix(ASSUME_SUFFIX)
    target = TARGETS.get(base)
    if target is None:
        raise RequestError(f"unknown target {text!r}{_nearest(base)}; `hintfarm targets` lists them all")
    if base == name:
        return target
    if target.backend != SPIRV:
        raise RequestError(
            f"target {text!r}: {ASSUME_SUFFIX} is for Vulkan targets; {base} always gets hints"
        )
    return target._replace(name=name, assume=True)


def _nearest(name: str) -> str:
    import difflib

    prefixed = f"vulkan-{name}"
    nearest = [prefixed] if prefixed in TARGETS else difflib.get_close_matches(name, TARGETS)
    return f" (nearest: {', '.join(nearest or ('gfx942', 'vulkan', 'vulkan-ampere'))})"
