"""Reads and builds the host operations of IREE's HAL dialect."""

from collections.abc import Iterator
from typing import NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import arith

from hintfarm_pipelines.iree.operations import children, descendants, emit, groups

_DISPATCH, _CONDITION = "hal.command_buffer.dispatch", "hal.executable.condition"
# The runtime's numbers: device-local memory, and use as a storage buffer.
_DEVICE_LOCAL, _DISPATCH_STORAGE = 0x30, 0xC00
_ANY_QUEUE = -1


class Binding(NamedTuple):
    """One range of a buffer that a recorded dispatch uses."""

    dispatch: ir.Operation
    # Where the buffer, the offset and the length stand among the dispatch's operands.
    places: tuple[int, ...]

    @property
    def values(self) -> tuple[ir.Value, ...]:
        return tuple(self.dispatch.operands[place] for place in self.places)

    @property
    def device(self) -> ir.Value:
        return self.dispatch.operands[0].owner.operands[0]


def bindings(module: ir.Operation) -> Iterator[Binding]:
    """Yield the bindings that name a buffer. Those that name a slot of a table have constant sizes."""
    for dispatch in descendants(module, {_DISPATCH}):
        count = len(groups(dispatch)[-1])
        first = len(dispatch.operands) - 3 * count
        for place in range(first, first + count):
            if not isinstance(dispatch.operands[place].type, ir.IndexType):
                yield Binding(dispatch, (place, place + count, place + 2 * count))


def allocate(device: ir.Value, size: ir.Value) -> ir.Value:
    """Add the allocation of a buffer that a kernel may bind."""
    i32, i64 = ir.IntegerType.get_signless(32), ir.IntegerType.get_signless(64)
    allocator = emit("hal.device.allocator", ir.Type.parse("!hal.allocator"), [device])
    kind = [
        arith.constant(*each) for each in ((i64, _ANY_QUEUE), (i32, _DEVICE_LOCAL), (i32, _DISPATCH_STORAGE))
    ]
    return emit("hal.allocator.allocate", ir.Type.parse("!hal.buffer"), [allocator, *kind, size])


def load_condition(variant: ir.Operation) -> ir.Block:
    """Return the code that runs before a variant is loaded. Its argument is the device."""
    if condition := next(children(variant, _CONDITION), None):
        return condition.regions[0].blocks[0]
    device, boolean = ir.Type.parse("!hal.device"), ir.IntegerType.get_signless(1)
    signature = {"function_type": ir.TypeAttr.get(ir.FunctionType.get([device], [boolean]))}
    start = ir.InsertionPoint.at_block_begin(variant.regions[0].blocks[0])
    block = (
        ir.Operation.create(_CONDITION, attributes=signature, regions=1, ip=start)
        .regions[0]
        .blocks.append(device)
    )
    with ir.InsertionPoint(block):
        ir.Operation.create("hal.return", operands=[arith.constant(boolean, 1)])
    return block


def query(device: ir.Value, category: str, key: str, default: int) -> ir.Value:
    """Add a question to a device. A runtime that does not know the key answers with the default."""
    i64 = ir.IntegerType.get_signless(64)
    attributes = {
        "category": ir.StringAttr.get(category),
        "key": ir.StringAttr.get(key),
        "default_value": ir.IntegerAttr.get(i64, default),
    }
    results = [ir.IntegerType.get_signless(1), i64]
    return ir.Operation.create("hal.device.query", results, [device], attributes).results[1]


def binaries(module: ir.Operation) -> list[ir.Operation]:
    return descendants(module, {"hal.executable.binary"})


def binary_data(binary: ir.Operation) -> bytes:
    return bytes(memoryview(binary.attributes["data"]))
