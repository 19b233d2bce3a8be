"""Reads a code object: its image, its metadata and each kernel's descriptor."""

import io
import struct
from functools import cached_property
from typing import Any, NamedTuple

import msgpack
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from hintfarm_runtime.emulator.chips import CHIPS, Chip
from hintfarm_runtime.emulator.disassembly import disassemble
from hintfarm_runtime.emulator.errors import EmulatorError
from hintfarm_runtime.emulator.program import Program

_METADATA_NOTE = 32
# The entry's distance from the descriptor, COMPUTE_PGM_RSRC2, and the kernel's code properties.
_DESCRIPTOR = struct.Struct("<16xq28xIH")


class Argument(NamedTuple):
    # The metadata's `.value_kind`, such as global_buffer or hidden_block_count_x.
    kind: str
    offset: int
    size: int


class Kernel(NamedTuple):
    name: str
    code: "CodeObject"
    entry: int
    lanes: int
    most_threads: int
    lds_bytes: int
    # For each lane.
    scratch_bytes: int
    kernarg_bytes: int
    # The caller gives the first, and the launcher the hidden ones.
    arguments: list[Argument]
    hidden_arguments: list[Argument]
    # The descriptor's bits that say which registers a wave starts with.
    resources: int
    properties: int


class CodeObject:
    def __init__(self, data: bytes) -> None:
        self._data = data
        try:
            self._read(ELFFile(io.BytesIO(data)))
        except (ELFError, KeyError, StopIteration, ValueError) as error:
            raise EmulatorError(f"this is no AMD code object: {error!r}") from error

    def _read(self, elf: Any) -> None:
        notes = (note for section in elf.iter_sections("SHT_NOTE") for note in section.iter_notes())
        metadata = msgpack.unpackb(next(n["n_descdata"] for n in notes if n["n_type"] == _METADATA_NOTE))
        name = metadata["amdhsa.target"].partition(":")[0].rpartition("-")[2]
        if name not in CHIPS:
            raise EmulatorError(f"the emulator has no {name}, only {', '.join(CHIPS)}")
        self.chip: Chip = CHIPS[name]
        self._kernels = {each[".name"]: each for each in metadata["amdhsa.kernels"]}
        symbols = elf.get_section_by_name(".dynsym").iter_symbols()
        self._symbols = {each.name: each["st_value"] for each in symbols}
        # As a loader maps it. Code finds its constants in here, from its own address.
        self.image = bytearray()
        for segment in elf.iter_segments("PT_LOAD"):
            self.image = self.image.ljust(segment["p_vaddr"], b"\0") + segment.data()

    @cached_property
    def program(self) -> Program:
        return Program(disassemble(self._data, self.chip), self.chip)

    def kernel(self, name: str) -> Kernel:
        if name not in self._kernels:
            raise EmulatorError(f"the code object has no kernel {name}, only {', '.join(self._kernels)}")
        fields = self._kernels[name]
        descriptor = self._symbols[fields[".symbol"]]
        distance, resources, properties = _DESCRIPTOR.unpack_from(self.image, descriptor)
        arguments = [Argument(a[".value_kind"], a[".offset"], a[".size"]) for a in fields.get(".args", ())]
        return Kernel(
            name,
            self,
            descriptor + distance,
            fields[".wavefront_size"],
            fields[".max_flat_workgroup_size"],
            fields[".group_segment_fixed_size"],
            fields[".private_segment_fixed_size"],
            fields[".kernarg_segment_size"],
            [each for each in arguments if not each.kind.startswith("hidden_")],
            [each for each in arguments if each.kind.startswith("hidden_")],
            resources,
            properties,
        )
