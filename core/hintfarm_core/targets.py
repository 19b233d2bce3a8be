"""Lists the GPUs that hintfarm compiles for.

The list is closed because IREE answers an unknown Vulkan target with a segmentation fault. Any other Vulkan
GPU is given by its features and limits.
"""

import re
from typing import NamedTuple

from hintfarm_core.errors import RequestError
from hintfarm_core.vulkan_device import VulkanDevice, parse_device

ROCDL = "rocdl"
SPIRV = "spirv"
ASSUME_SUFFIX = "+assume"
# The client replaces this with the features and limits of its own device.
LOCAL = "local"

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
# Each architecture's products. IREE reaches these GPUs only through Vulkan, so their names need no prefix.
_VULKAN_PRODUCTS = {
    **dict.fromkeys(("rdna1", "rdna2", "rdna3", "rdna4", "pascal", "volta", "turing"), ()),
    "ampere": ("a100", "rtx3070", "rtx3070ti", "rtx3080", "rtx3080ti", "rtx3090", "rtx3090ti"),
    "ada": ("rtx4060", "rtx4070", "rtx4080", "rtx4090"),
    "valhall1": ("mali-g57", "mali-g77"),
    "valhall2": ("mali-g78",),
    "valhall3": ("mali-g310", "mali-g510", "mali-g710"),
    "valhall4": ("mali-g615", "mali-g715"),
    "arm5gen": ("mali-g720", "mali-g725", "mali-g1"),
    "adreno": (),
}
# IREE's other names for those architectures, which are known only after `vulkan-`.
_VULKAN_ALIASES = {
    "rdna1": r"gfx101[0-3]",
    "rdna2": r"gfx103[0-6]",
    "rdna3": r"gfx110[0-3]|gfx115[01]",
    "rdna4": r"gfx120[01]",
    "pascal": r"sm_6[012]",
    "volta": r"sm_7[02]",
    "turing": r"sm_75",
    "ampere": r"sm_8[067]",
    "ada": r"sm_89",
    "blackwell": r"sm_12[01]",
    "adreno": r"adreno-[0-9]{3}l?",
}


class Target(NamedTuple):
    name: str
    backend: str
    architecture: str
    # The value of --iree-rocm-target or --iree-vulkan-target.
    iree_name: str
    # The Vulkan driver has SPV_KHR_expect_assume.
    assume: bool = False
    # Set if the name gives features and limits. The architecture is then the vendor, and IREE has no name.
    device: VulkanDevice | None = None

    @property
    def is_portable(self) -> bool:
        return self.architecture == _VULKAN_BASELINE


TARGETS = {
    target.name: target
    for target in (
        *(Target(name, ROCDL, gfx, name) for gfx, names in _AMD_PRODUCTS.items() for name in (gfx, *names)),
        Target("vulkan", SPIRV, _VULKAN_BASELINE, _VULKAN_BASELINE),
        *(Target(f"vulkan-{name}", SPIRV, name, name) for name in _VULKAN_PRODUCTS),
        *(Target(name, SPIRV, family, name) for family, names in _VULKAN_PRODUCTS.items() for name in names),
    )
}


def parse_target(text: str) -> Target:
    """Look a target up by name, or read a device's features and limits. Case is ignored."""
    base, *words = text.strip().lower().split("+")
    described = [word for word in words if f"+{word}" != ASSUME_SUFFIX]
    if base == LOCAL:
        raise RequestError(
            f"the target {LOCAL} stands for a device of the caller's, and cannot be used here; "
            "`hintfarm targets --devices` prints the name to give in its place"
        )
    target = TARGETS.get(base) or _vulkan_alias(base)
    if target is None:
        raise RequestError(f"unknown target {text!r}{_nearest(base)}; `hintfarm targets` lists them all")
    if described:
        if not target.is_portable:
            raise RequestError(f"target {text!r}: only `vulkan` takes features and limits")
        try:
            device = parse_device(described)
        except RequestError as error:
            raise RequestError(f"target {text!r}: {error}") from None
        target = Target(device.name, SPIRV, device.vendor or "device", "", device=device)
    if described == words:
        return target
    if target.backend != SPIRV:
        raise RequestError(
            f"target {text!r}: {ASSUME_SUFFIX} is for Vulkan targets; {base} always gets hints"
        )
    return target._replace(name=target.name + ASSUME_SUFFIX, assume=True)


def _vulkan_alias(name: str) -> Target | None:
    prefix, _, chip = name.partition("-")
    if prefix != "vulkan":
        return None
    product = TARGETS.get(chip)
    if product and product.backend == SPIRV and product.iree_name == chip:
        return product._replace(name=name)
    for family, pattern in _VULKAN_ALIASES.items():
        if re.fullmatch(pattern, product.architecture if product else chip):
            return Target(name, SPIRV, family, chip)
    return None


def _nearest(name: str) -> str:
    import difflib

    prefixed = f"vulkan-{name}"
    is_vulkan = prefixed in TARGETS or _vulkan_alias(prefixed)
    nearest = [prefixed] if is_vulkan else difflib.get_close_matches(name, TARGETS)
    return f" (nearest: {', '.join(nearest or ('gfx942', 'vulkan', 'vulkan-ampere'))})"
