"""Starts a kernel as the hardware does: with its arguments in memory, and its ids in registers."""

import math
import struct
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from hintfarm_runtime.emulator.code_object import Kernel
from hintfarm_runtime.emulator.counts import Counts
from hintfarm_runtime.emulator.errors import EmulatorError
from hintfarm_runtime.emulator.instructions.addressing import SWIZZLED
from hintfarm_runtime.emulator.memory import Memory
from hintfarm_runtime.emulator.scheduler import run_waves
from hintfarm_runtime.emulator.waves import EXEC, TTMP, Array, Waves

# More lanes at once would no longer fit the processor's cache.
_BATCH_LANES = 2**15
_LDS_BYTES = 2**16
_LARGER_LDS_BYTES = {"gfx950": 160 * 2**10}
# The compiler loads the arguments in blocks, and may read past the last one.
_KERNARG_BLOCK = 64


def launch(
    kernel: Kernel,
    memory: Memory,
    grid: Sequence[int],
    block: Sequence[int],
    arguments: bytes,
    shared_bytes: int = 0,
    in_turn: bool = False,
) -> Counts:
    """Run `grid` workgroups of `block` threads. `arguments` are packed as the kernel's metadata says."""
    try:
        with ExitStack() as stack, np.errstate(all="ignore"):

            def place(data: bytes | bytearray) -> int:
                stack.callback(memory.free, address := memory.allocate(len(data)))
                memory.view(address, len(data))[:] = np.frombuffer(data, np.uint8)
                return address

            _check_limits(kernel, block, shared_bytes)
            kernarg = place(_kernarg(kernel, grid, block, arguments, shared_bytes))
            user = _user_registers(kernel, place(_dispatch_packet(grid, block)), kernarg)
            return _run(kernel, memory, place(kernel.code.image), grid, block, user, shared_bytes, in_turn)
    except EmulatorError as error:
        raise EmulatorError(f"{kernel.name}: {error}") from None


def _check_limits(kernel: Kernel, block: Sequence[int], shared_bytes: int) -> None:
    if not 0 < math.prod(block) <= kernel.most_threads:
        raise EmulatorError(f"it takes 1 to {kernel.most_threads} threads, not {math.prod(block)}")
    if kernel.lds_bytes + shared_bytes > (most := _LARGER_LDS_BYTES.get(kernel.code.chip.name, _LDS_BYTES)):
        raise EmulatorError(
            f"it needs {kernel.lds_bytes + shared_bytes:,} bytes of LDS, and there are {most:,}"
        )


def _kernarg(
    kernel: Kernel, grid: Sequence[int], block: Sequence[int], given: bytes, shared_bytes: int
) -> bytearray:
    data = bytearray(given.ljust(kernel.kernarg_bytes + _KERNARG_BLOCK, b"\0"))
    hidden = {"hidden_grid_dims": 3, "hidden_dynamic_lds_size": shared_bytes}
    for axis, count, size in zip("xyz", grid, block, strict=True):
        hidden |= {f"hidden_block_count_{axis}": count, f"hidden_group_size_{axis}": size}
    for kind, offset, size in kernel.hidden_arguments:
        data[offset : offset + size] = hidden.get(kind, 0).to_bytes(size, "little")
    return data


def _dispatch_packet(grid: Sequence[int], block: Sequence[int]) -> bytes:
    return struct.pack(
        "<4x3H2x3I40x", *block, *(count * size for count, size in zip(grid, block, strict=True))
    )


def _user_registers(kernel: Kernel, packet: int, kernarg: int) -> list[int]:
    """List the first scalar registers. The descriptor has a bit for each part that the kernel wants."""
    parts = [
        [0, SWIZZLED, 2**32 - 1, 0],  # the buffer descriptor of scratch memory
        [packet % 2**32, packet >> 32],
        [0, 0],  # the queue
        [kernarg % 2**32, kernarg >> 32],
        [0, 0],  # the dispatch's id
        [0, 0],  # the address of scratch memory
        [kernel.scratch_bytes],
    ]
    return [word for bit, part in enumerate(parts) if kernel.properties >> bit & 1 for word in part]


def _run(
    kernel: Kernel,
    memory: Memory,
    code_address: int,
    grid: Sequence[int],
    block: Sequence[int],
    user: list[int],
    shared_bytes: int,
    in_turn: bool,
) -> Counts:
    program, per_group = kernel.code.program, -(-math.prod(block) // kernel.lanes)
    counts = Counts(workgroups=math.prod(grid), waves=math.prod(grid) * per_group)
    batch, visits = (
        max(_BATCH_LANES // (per_group * kernel.lanes), 1) * (per_group if in_turn else 1),
        Counter[int](),
    )
    for first in range(0, counts.workgroups, batch):
        groups = np.arange(first, min(first + batch, counts.workgroups))
        shape, sizes = (
            (len(groups), per_group, kernel.lanes),
            (kernel.lds_bytes + shared_bytes, kernel.scratch_bytes),
        )
        waves = Waves(memory, counts, code_address, shape, program.registers, *sizes)
        for place, word in enumerate(user):
            waves.set_scalar(place, word)
        _set_workgroup_ids(
            kernel, waves, np.unravel_index(groups.repeat(per_group)[:, None], grid, order="F")
        )
        _set_thread_ids(waves, block)
        visits += run_waves(program, kernel.entry, waves, in_turn)
    for address, times in visits.items():
        found = program.block(address)
        counts.by_opcode.update({name: count * times for name, count in found.by_opcode.items()})
        counts.by_class.update({name: count * times for name, count in found.by_class.items()})
    return counts


def _set_workgroup_ids(kernel: Kernel, waves: Waves, ids: Sequence[Array]) -> None:
    if kernel.code.chip.generation >= 12:
        waves.set_scalar(TTMP + 9, ids[0])
        waves.set_scalar(TTMP + 8, waves.numbers[:, None] % waves.per_group << 25)
        waves.set_scalar(TTMP + 7, ids[1] | ids[2] << 16)
        return
    # They follow the user registers, and are followed by the wave's offset into scratch memory.
    wanted = [each for axis, each in enumerate(ids) if kernel.resources >> 7 + axis & 1]
    for place, value in enumerate([*wanted, ids[0] * 0], kernel.resources >> 1 & 31):
        waves.set_scalar(place, value)


def _set_thread_ids(waves: Waves, block: Sequence[int]) -> None:
    thread = waves.numbers[:, None] % waves.per_group * waves.lanes + np.arange(waves.lanes)
    x, y, z = thread % block[0], thread // block[0] % block[1], thread // (block[0] * block[1])
    waves.set_vector(0, (x | y << 10 | z << 20).astype(np.uint32), None)
    waves.set_scalar(EXEC + 1, 0)
    waves.set_mask(EXEC, thread < math.prod(block))
