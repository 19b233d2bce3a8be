"""Runs a batch of waves to their end, and decides which of them run together."""

from collections import Counter

import numpy as np

from hintfarm_runtime.emulator.errors import EmulatorError
from hintfarm_runtime.emulator.program import END, Program, located
from hintfarm_runtime.emulator.waves import Array, Waves


def run_waves(program: Program, entry: int, waves: Waves, in_turn: bool) -> Counter[int]:
    """Return, by the address of each block, how many waves have run it.

    With `in_turn`, each wave of a workgroup runs up to a barrier before the next one starts. That is slower,
    but a kernel that lacks a barrier then gives a wrong result.
    """
    addresses, visits = np.full(waves.count, entry), Counter[int]()
    everyone = np.arange(waves.count)
    turns = [everyone[each :: waves.per_group] for each in range(waves.per_group)] if in_turn else [everyone]
    while (addresses != END).any():
        for numbers in turns:
            _run_to_barrier(program, waves, numbers[addresses[numbers] != END], addresses, visits)
    return visits


def _run_to_barrier(
    program: Program, waves: Waves, left: Array, addresses: Array, visits: Counter[int]
) -> None:
    """The waves at the lowest address run first, so those that a branch has parted soon meet again."""
    while len(left):
        places = addresses[left]
        address = int(places.min())
        is_running = places == address
        running = left[is_running]
        if not np.array_equal(running, waves.numbers):
            waves.select(running)
        block = program.block(address)
        visits[address] += len(running)
        for instruction, step in block.steps:
            try:
                step(waves)
            except EmulatorError as error:
                raise located(error, instruction) from None
        successor = block.successor(waves)
        addresses[running] = successor
        if block.is_barrier or successor is END:
            left = left[~is_running]
