"""Adds the required subgroup size to a Vulkan executable.

IREE leaves that size out when it wraps a finished SPIR-V module. The driver then picks one, and a kernel
that was compiled for subgroups of 32 gives wrong results in subgroups of 64.

The container is a header and a FlatBuffer (vulkan_executable_def.fbs). FlatBuffers refer only forwards, so a
table can be replaced by appending another and redirecting the one reference to it.
"""

import struct
from collections.abc import Mapping
from typing import NamedTuple

_CONTENT_SIZE_AT = 8
# A vtable of four fields, then a table of them whose string follows at once.
_PIPELINE = struct.Struct("<6H i 4I I")
_VTABLE_BYTES, _TABLE_BYTES = 12, 20


class Pipeline(NamedTuple):
    """The first four fields of a PipelineDef, which are all that IREE writes for a finished module."""

    shader_module: int
    entry_point: str
    layout: int
    subgroup_size: int


def pipelines(container: bytes) -> dict[int, Pipeline]:
    """Each pipeline, by the place of the reference to it."""
    root = _follow(container, len(container) - struct.unpack_from("<Q", container, _CONTENT_SIZE_AT)[0])
    vector = _follow(container, _field(container, root, 0))
    found = {}
    for reference in range(vector + 4, vector + 4 + 4 * _word(container, vector), 4):
        module, name, layout, size = (
            _field(container, _follow(container, reference), each) for each in range(4)
        )
        text = _follow(container, name)
        found[reference] = Pipeline(
            module and _word(container, module),
            container[text + 4 : text + 4 + _word(container, text)].decode(),
            layout and _word(container, layout),
            size and _word(container, size),
        )
    return found


def require_subgroup_sizes(container: bytes, sizes: Mapping[str, int]) -> bytes:
    """`sizes` is by entry point."""
    patched = bytearray(container)
    for reference, pipeline in pipelines(container).items():
        if size := sizes.get(pipeline.entry_point):
            patched += bytes(-len(patched) % 4)
            struct.pack_into("<I", patched, reference, len(patched) + _VTABLE_BYTES - reference)
            name = pipeline.entry_point.encode()
            vtable = (_VTABLE_BYTES, _TABLE_BYTES, 4, 8, 12, 16)
            table = (_VTABLE_BYTES, pipeline.shader_module, _TABLE_BYTES - 8, pipeline.layout, size)
            patched += _PIPELINE.pack(*vtable, *table, len(name)) + name + b"\0"
    patched += bytes(-len(patched) % 4)
    (content_size,) = struct.unpack_from("<Q", container, _CONTENT_SIZE_AT)
    struct.pack_into("<Q", patched, _CONTENT_SIZE_AT, content_size + len(patched) - len(container))
    return bytes(patched)


def _word(data: bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 4], "little")


def _follow(data: bytes, at: int) -> int:
    return at + _word(data, at)


def _field(data: bytes, table: int, number: int) -> int:
    """Where a table keeps a field, or 0 if the field has its default."""
    vtable = table - struct.unpack_from("<i", data, table)[0]
    (vtable_bytes,) = struct.unpack_from("<H", data, vtable)
    offset: int = (
        struct.unpack_from("<H", data, vtable + 4 + 2 * number)[0] if 4 + 2 * number < vtable_bytes else 0
    )
    return offset and table + offset
