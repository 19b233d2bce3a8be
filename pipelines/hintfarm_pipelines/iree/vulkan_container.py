"""Reads a Vulkan executable, and adds the required subgroup size to it.

IREE leaves that size out when it wraps a finished SPIR-V module. The driver then picks one, and a kernel
that was compiled for subgroups of 32 gives wrong results in subgroups of 64.

The container is a header and a FlatBuffer, whose schema is IREE's vulkan_executable_def.fbs. The new
FlatBuffer holds the old one whole, and refers to its shader and layouts from a new list of pipelines.
"""

import struct
from collections.abc import Mapping
from typing import NamedTuple

from flatbuffers import Builder, Table, encode, number_types, packer

# The magic, the version and the size of the FlatBuffer.
_HEADER = struct.Struct("<4sIQ48x")
# The fields of an ExecutableDef: its pipelines, its shader modules, and three other vectors.
_PIPELINES, _SHADERS, _EXECUTABLE_FIELDS = 0, 3, 5
# The fields of a PipelineDef that IREE writes for a finished module, and the one that it leaves out.
_SHADER, _ENTRY_POINT, _LAYOUT, _SUBGROUP_SIZE = range(4)


class Pipeline(NamedTuple):
    shader_module: int
    entry_point: str
    layout: int
    subgroup_size: int


def read_pipelines(container: bytes) -> list[Pipeline]:
    return [_read_pipeline(each) for each in _tables(_root(container), _PIPELINES)]


def read_shader(container: bytes) -> bytes:
    """Return the SPIR-V. IREE stores one copy of the same module for each entry point."""
    shader = _tables(_root(container), _SHADERS)[0]
    words = shader.Offset(_slot(0))
    return bytes(shader.Bytes[shader.Vector(words) :][: 4 * shader.VectorLen(words)])


def require_subgroup_sizes(container: bytes, sizes: Mapping[str, int]) -> bytes:
    """Return the container with a subgroup size for each entry point that `sizes` names."""
    root, builder = _root(container), Builder(len(container))
    # A builder counts offsets back from its end, and a vector's length stands before its bytes.
    old = builder.CreateByteVector(root.Bytes + bytes(-len(root.Bytes) % 8)) - 4
    tables = [
        _add_pipeline(builder, each._replace(subgroup_size=sizes.get(each.entry_point, 0)))
        for each in read_pipelines(container)
    ]
    builder.StartVector(4, len(tables), 4)
    for table in reversed(tables):
        builder.PrependUOffsetTRelative(table)
    pipelines = builder.EndVector()
    builder.StartObject(_EXECUTABLE_FIELDS)
    builder.PrependUOffsetTRelativeSlot(_PIPELINES, pipelines, 0)
    for number in range(_PIPELINES + 1, _EXECUTABLE_FIELDS):
        if field := root.Offset(_slot(number)):
            builder.PrependUOffsetTRelativeSlot(number, old - root.Indirect(root.Pos + field), 0)
    magic, version, _ = _HEADER.unpack_from(container)
    builder.Finish(builder.EndObject(), magic)
    content = bytes(builder.Output())
    return _HEADER.pack(magic, version, len(content)) + content


def _root(container: bytes) -> Table:
    content = container[_HEADER.size :]
    return Table(content, encode.Get(packer.uoffset, content, 0))


def _tables(parent: Table, field: int) -> list[Table]:
    vector = parent.Offset(_slot(field))
    places = (parent.Vector(vector) + 4 * each for each in range(parent.VectorLen(vector)))
    return [Table(parent.Bytes, parent.Indirect(place)) for place in places]


def _slot(field: int) -> int:
    return 4 + 2 * field


def _read_pipeline(table: Table) -> Pipeline:
    shader, layout, size = (
        table.GetSlot(_slot(field), 0, number_types.Uint32Flags)
        for field in (_SHADER, _LAYOUT, _SUBGROUP_SIZE)
    )
    return Pipeline(
        shader, table.String(table.Pos + table.Offset(_slot(_ENTRY_POINT))).decode(), layout, size
    )


def _add_pipeline(builder: Builder, pipeline: Pipeline) -> int:
    name = builder.CreateString(pipeline.entry_point)
    builder.StartObject(len(pipeline))
    builder.PrependUint32Slot(_SHADER, pipeline.shader_module, 0)
    builder.PrependUOffsetTRelativeSlot(_ENTRY_POINT, name, 0)
    builder.PrependUint32Slot(_LAYOUT, pipeline.layout, 0)
    builder.PrependUint32Slot(_SUBGROUP_SIZE, pipeline.subgroup_size, 0)
    return int(builder.EndObject())
