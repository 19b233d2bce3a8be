"""Runs the instructions that compute on both halves of a register, or on a mix of f16 and f32."""

from functools import partial

import numpy as np

from hintfarm_runtime.emulator.chips import Chip
from hintfarm_runtime.emulator.disassembly import Instruction
from hintfarm_runtime.emulator.instructions import numbers
from hintfarm_runtime.emulator.instructions.arithmetic import OPERATIONS
from hintfarm_runtime.emulator.instructions.table import Binder, Operation, allow_modifiers
from hintfarm_runtime.emulator.instructions.vector import clamped
from hintfarm_runtime.emulator.operands import TYPES, Read, destination, reader, register, writer
from hintfarm_runtime.emulator.waves import Array, Step, Waves

_PACKED = (
    "add_f32 mul_f32 fma_f32 add_f16 mul_f16 fma_f16 min_f16 max_f16 min_num_f16 max_num_f16 minimum_f16 "
    "maximum_f16 minimum3_f16 maximum3_f16 add_u16 add_i16 sub_u16 sub_i16 mul_lo_u16 mad_u16 mad_i16 "
    "min_u16 min_i16 max_u16 max_i16 lshlrev_b16 lshrrev_b16 ashrrev_i16"
)


def _half_reader(text: str, kind: str, is_high: int, is_negated: int = 0) -> Read:
    source = register(text)
    if TYPES[kind].itemsize == 2:
        read = reader(text, kind, "WORD_1" if is_high else "WORD_0")
    elif source:
        read = reader(f"{'v' if source.is_vector else 's'}{source.first + is_high}", kind)
    else:
        read = reader("0" if is_high else text, kind)
    return (lambda waves: -read(waves)) if is_negated else read


def _both_halves(operation: Operation, instruction: Instruction, _: Chip) -> Step:
    allow_modifiers(instruction, "op_sel", "op_sel_hi", "neg_lo", "neg_hi", "clamp")
    (kind,), (target, *sources) = operation.results, instruction.operands
    halves = [
        [_half_reader(text, kind, *how) for text, *how in zip(sources, selected, negated, strict=False)]
        for selected, negated in (
            (instruction.numbers("op_sel"), instruction.numbers("neg_lo")),
            (instruction.numbers("op_sel_hi", 1), instruction.numbers("neg_hi")),
        )
    ]

    def compute(values: list[Array]) -> Array:
        if "clamp" not in instruction.modifiers:
            return operation.function(*values).astype(TYPES[kind])  # type: ignore[no-any-return]
        if kind.startswith("f"):
            return clamped(operation.function(*values)).astype(TYPES[kind])
        return numbers.saturate(operation.function(*(each.astype(np.int64) for each in values)), TYPES[kind])

    store = _pair_writer(target, kind)
    return lambda waves: store(waves, *(compute([read(waves) for read in half]) for half in halves))


def _pair_writer(target: str, kind: str) -> "partial[None]":
    def store_words(first: int, waves: Waves, low: Array, high: Array) -> None:
        waves.set_vector(first, low.view(np.uint32), waves.active)
        waves.set_vector(first + 1, high.view(np.uint32), waves.active)

    def store_halves(first: int, waves: Waves, low: Array, high: Array) -> None:
        waves.set_vector(first, numbers.pack(low, high), waves.active)

    return partial(store_halves if TYPES[kind].itemsize == 2 else store_words, destination(target).first)


def _move(instruction: Instruction, _: Chip) -> Step:
    """Take one word from each of two pairs."""
    allow_modifiers(instruction, "op_sel", "op_sel_hi")
    target, *sources = instruction.operands
    readers = [
        _half_reader(text, "b32", high)
        for text, high in zip(sources, instruction.numbers("op_sel"), strict=False)
    ]
    store = _pair_writer(target, "b32")
    return lambda waves: store(waves, *[read(waves).copy() for read in readers])


def _mixed_fma(kind: str, part: str, instruction: Instruction, _: Chip) -> Step:
    """`op_sel_hi` says which operands are f16, and `op_sel` which half they are in."""
    allow_modifiers(instruction, "op_sel", "op_sel_hi", "clamp")
    target, *sources = instruction.operands
    readers = [
        reader(text, "f16", f"WORD_{half}") if is_f16 else reader(text, "f32")
        for text, is_f16, half in zip(
            sources, instruction.numbers("op_sel_hi"), instruction.numbers("op_sel"), strict=False
        )
    ]
    write = writer(target, kind, part)

    def step(waves: Waves) -> None:
        result = numbers.fma(*(read(waves) for read in readers)).astype(np.float32)
        write(waves, clamped(result) if "clamp" in instruction.modifiers else result, waves.active)

    return step


def _mixed_sign_dot(instruction: Instruction, _: Chip) -> Step:
    """`neg_lo` says which factors have a sign."""
    allow_modifiers(instruction, "neg_lo")
    target, *sources = instruction.operands
    *factors, total = (reader(each, "i32") for each in sources)
    types = [np.int8 if each else np.uint8 for each in instruction.numbers("neg_lo")]
    write = writer(target, "i32")

    def step(waves: Waves) -> None:
        a, b = (
            numbers.split(read(waves), type_).astype(np.int32)
            for read, type_ in zip(factors, types, strict=False)
        )
        write(waves, (a * b).sum(-1) + total(waves), waves.active)

    return step


INSTRUCTIONS: dict[str, Binder] = {
    **{f"v_pk_{name}": partial(_both_halves, OPERATIONS[f"v_{name}"]) for name in _PACKED.split()},
    "v_pk_mov_b32": _move,
    "v_fma_mix_f32": partial(_mixed_fma, "f32", "DWORD"),
    "v_fma_mixlo_f16": partial(_mixed_fma, "f16", "WORD_0"),
    "v_fma_mixhi_f16": partial(_mixed_fma, "f16", "WORD_1"),
    "v_dot4_i32_iu8": _mixed_sign_dot,
}
