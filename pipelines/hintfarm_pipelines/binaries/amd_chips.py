"""Lists each AMD architecture's resources, and computes the occupancy that follows from them."""

from enum import IntEnum
from typing import NamedTuple

from hintfarm_core.ranges import ceildiv
from hintfarm_core.v1.kernel_report_pb2 import RocdlResources


class Generation(IntEnum):
    """A family of instruction encodings."""

    GFX9 = 90
    GFX11 = 110
    GFX12 = 120
    GFX1250 = 125


class Chip(NamedTuple):
    # EF_AMDGPU_MACH, the low byte of an ELF header's flags.
    machine: int
    generation: Generation
    max_waves: int
    # The registers that the waves of one SIMD share and the step in which they are given out, both for
    # waves of the native width: 64 on GFX9, 32 after it.
    vgprs: int
    vgpr_granule: int
    # The step in which LDS is given out, and that of one compute unit.
    lds_granule: int = 1024
    lds_bytes: int = 64 << 10


CHIPS = {
    "gfx908": Chip(0x30, Generation.GFX9, 10, 256, 4, 512),
    "gfx90a": Chip(0x3F, Generation.GFX9, 8, 512, 8, 512),
    "gfx942": Chip(0x4C, Generation.GFX9, 8, 512, 8, 512),
    "gfx950": Chip(0x4F, Generation.GFX9, 8, 512, 8, 1280, 160 << 10),
    "gfx1100": Chip(0x41, Generation.GFX11, 16, 1536, 24),
    "gfx1101": Chip(0x46, Generation.GFX11, 16, 1536, 24),
    "gfx1103": Chip(0x44, Generation.GFX11, 16, 1024, 16),
    "gfx1150": Chip(0x43, Generation.GFX11, 16, 1024, 16),
    "gfx1151": Chip(0x4A, Generation.GFX11, 16, 1536, 24),
    "gfx1200": Chip(0x48, Generation.GFX12, 16, 1536, 24),
    "gfx1201": Chip(0x4E, Generation.GFX12, 16, 1536, 24),
    "gfx1250": Chip(0x49, Generation.GFX1250, 16, 1024, 16, 2048, 320 << 10),
}
# On GFX9. Later chips give every wave the same SGPRs.
_SGPRS_PER_SIMD = 800
_SGPR_GRANULE = 16
_TRAP_HANDLER_SGPRS = 16


def occupancy(chip: Chip, needs: RocdlResources, wave_size: int, paired_units: bool) -> int:
    """Return the waves for each SIMD that registers, LDS and barriers allow, as LLVM reckons them.

    `paired_units` is RDNA's workgroup processor mode, in which two compute units pool SIMDs and LDS.
    """
    narrowing = 2 if chip.generation > Generation.GFX9 and wave_size == 64 else 1
    granule = chip.vgpr_granule // narrowing
    limits = [
        chip.max_waves,
        chip.vgprs // narrowing // _allocated(needs.vgprs, granule),
        _waves_of_whole_workgroups(chip, needs, wave_size, paired_units),
    ]
    if chip.generation == Generation.GFX9:
        limits.append(_SGPRS_PER_SIMD // _allocated(needs.sgprs + _TRAP_HANDLER_SGPRS, _SGPR_GRANULE))
    return max(min(limits), 1)


def _waves_of_whole_workgroups(chip: Chip, needs: RocdlResources, wave_size: int, paired_units: bool) -> int:
    units = 2 if paired_units else 1
    simds = 2 * units if chip.generation in (Generation.GFX11, Generation.GFX12) else 4
    waves = ceildiv(max(needs.max_flat_workgroup_size, 1), wave_size)
    workgroups = chip.max_waves * simds // waves
    if needs.lds_bytes:
        workgroups = min(workgroups, chip.lds_bytes * units // _allocated(needs.lds_bytes, chip.lds_granule))
    if waves > 1:
        # Each workgroup of several waves holds one of a compute unit's barriers.
        workgroups = min(workgroups, 16 * units)
    return ceildiv(workgroups * waves, simds)


def _allocated(need: int, granule: int) -> int:
    return ceildiv(max(need, 1), granule) * granule
