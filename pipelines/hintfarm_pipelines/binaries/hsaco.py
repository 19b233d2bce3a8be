"""Read an AMD code object: an ELF file whose note describes each kernel in MessagePack."""

import hashlib
import io
from typing import Any, TypeVar

import msgpack
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import NoteSection, Section, Symbol, SymbolTableSection

from hintfarm_core.v1.kernel_report_pb2 import KernelReport, RocdlResources
from hintfarm_pipelines.binaries.amd_chips import CHIPS, occupancy
from hintfarm_pipelines.binaries.amd_instructions import instruction_mix
from hintfarm_pipelines.binaries.errors import BinaryError

_Section = TypeVar("_Section", bound=Section)

_ARCHITECTURES = {chip.machine: name for name, chip in CHIPS.items()}
# The distance from a descriptor to its code, which moves with the length of the names.
_ENTRY_OFFSET = slice(16, 24)


class _Elf(ELFFile):
    """Keeps its sections, which pyelftools would parse again at each request."""

    def __init__(self, binary: bytes) -> None:
        self._sections: dict[int, Section] = {}
        super().__init__(io.BytesIO(binary))

    def section(self, index: int) -> Section:
        if index not in self._sections:
            self._sections[index] = self.get_section(index)
        return self._sections[index]

    def first(self, kind: type[_Section]) -> _Section:
        return next(each for each in map(self.section, range(self.num_sections())) if isinstance(each, kind))


def read_kernel(binary: bytes, name: str, architecture: str) -> KernelReport:
    """Describe one kernel, and refuse a code object that was built for another architecture."""
    try:
        return _read_kernel(_Elf(binary), name, architecture)
    except BinaryError:
        raise
    except Exception as error:
        # On damaged input pyelftools, msgpack and protobuf raise a dozen unrelated types between them.
        raise BinaryError(f"the code object is damaged: {type(error).__name__}: {error}") from error


def _read_kernel(elf: _Elf, name: str, architecture: str) -> KernelReport:
    found = _ARCHITECTURES.get(elf["e_flags"] & 0xFF) if elf["e_machine"] == "EM_AMDGPU" else None
    if found != architecture:
        raise BinaryError(f"the code object is for {found or 'an unknown processor'}, not for {architecture}")
    kernels = _kernels(elf.first(NoteSection))
    if name not in kernels:
        raise BinaryError(f"the code object has no kernel {name!r}; it has {', '.join(kernels) or 'none'}")
    kernel, chip = kernels[name], CHIPS[architecture]
    symbols = {each.name: each for each in elf.first(SymbolTableSection).iter_symbols()}
    code = _contents(elf, symbols[name])
    descriptors = [symbols[each[".symbol"]] for each in kernels.values()]
    needs = RocdlResources(
        vgprs=kernel[".vgpr_count"],
        agprs=kernel.get(".agpr_count", 0),
        sgprs=kernel[".sgpr_count"],
        vgpr_spills=kernel[".vgpr_spill_count"],
        sgpr_spills=kernel[".sgpr_spill_count"],
        lds_bytes=kernel[".group_segment_fixed_size"],
        scratch_bytes=kernel[".private_segment_fixed_size"],
        max_flat_workgroup_size=kernel[".max_flat_workgroup_size"],
    )
    wave_size = kernel[".wavefront_size"]
    needs.occupancy = occupancy(chip, needs, wave_size, bool(kernel.get(".workgroup_processor_mode")))
    return KernelReport(
        name=name,
        workgroup_size=kernel.get(".reqd_workgroup_size"),
        subgroup_size=wave_size,
        code_size=len(code),
        code_sha256=_code_hash(elf, symbols[kernel[".symbol"]], code, descriptors),
        instructions=instruction_mix(code, chip.generation),
        rocdl=needs,
    )


def _kernels(notes: NoteSection) -> dict[str, dict[str, Any]]:
    note = next(each for each in notes.iter_notes() if each["n_name"] == "AMDGPU")
    return {each[".name"]: each for each in msgpack.unpackb(note["n_descdata"]).get("amdhsa.kernels", ())}


def _contents(elf: _Elf, symbol: Symbol) -> bytes:
    section = elf.section(symbol["st_shndx"])
    start = symbol["st_value"] - section["sh_addr"]
    if not 0 <= start <= section["sh_size"] - symbol["st_size"]:
        raise BinaryError(f"the code object is damaged: {symbol.name!r} lies outside its section")
    elf.stream.seek(section["sh_offset"] + start)
    contents: bytes = elf.stream.read(symbol["st_size"])
    if len(contents) != symbol["st_size"]:
        raise BinaryError(f"the code object is damaged: {symbol.name!r} is cut short")
    return contents


def _code_hash(elf: _Elf, descriptor: Symbol, code: bytes, descriptors: list[Symbol]) -> str:
    """Hash the processor, the kernel's descriptor, the constant data beside the descriptors, and the code."""
    settings = bytearray(_contents(elf, descriptor))
    del settings[_ENTRY_OFFSET]
    section = elf.section(descriptor["st_shndx"])
    elf.stream.seek(section["sh_offset"])
    constants = bytearray(elf.stream.read(section["sh_size"]))
    for start in sorted((each["st_value"] - section["sh_addr"] for each in descriptors), reverse=True):
        del constants[start : start + descriptor["st_size"]]
    parts = [elf["e_flags"], bytes(settings), bytes(constants), code]
    return hashlib.sha256(msgpack.packb(parts)).hexdigest()
