"""Runs vector arithmetic in each of its encodings: with modifiers, parts of registers, DPP, or dual issue."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hintfarm_runtime.emulator.chips import Chip
from hintfarm_runtime.emulator.disassembly import Instruction, parse
from hintfarm_runtime.emulator.instructions import dpp, numbers
from hintfarm_runtime.emulator.instructions.arithmetic import COMPARISONS, OPERATIONS
from hintfarm_runtime.emulator.instructions.table import Binder, Operation, allow_modifiers
from hintfarm_runtime.emulator.operands import MASK, TYPES, Write, reader, writer
from hintfarm_runtime.emulator.waves import Array, Step, Waves

_SDWA = ("dst_sel", "dst_unused", "src0_sel", "src1_sel")
# Their result is also their last operand.
_ACCUMULATING = ("v_fmac_", "v_mac_", "v_dot2c_", "v_dot4c_", "v_dot2acc_")


class _Bound(NamedTuple):
    """An instruction in two parts, so that two of them can both read before either writes."""

    # Gives the results, and the lanes to write them in.
    compute: Callable[[Waves], tuple[tuple[Array, ...], Array | None]]
    writers: list[Write]

    def commit(self, waves: Waves, results: tuple[Array, ...], where: Array | None) -> None:
        for write, result in zip(self.writers, results, strict=True):
            write(waves, result, where)

    def run(self, waves: Waves) -> None:
        self.commit(waves, *self.compute(waves))


def _bind(operation: Operation, instruction: Instruction, chip: Chip) -> _Bound:
    allow_modifiers(instruction, "op_sel", "clamp", "mul", "div", "bitop3", *_SDWA, *dpp.MODIFIERS)
    count, modifiers = len(operation.results), instruction.modifiers
    targets, sources = instruction.operands[:count], list(instruction.operands[count:])
    selected = instruction.numbers("op_sel")
    if instruction.opcode.startswith(_ACCUMULATING):
        sources.append(targets[0])
        selected = [*selected[:2], selected[-1], selected[-1]]
    readers = [
        reader(text, operation.operand(place), modifiers.get(f"src{place}_sel") or _half(selected, place))
        for place, text in enumerate(sources)
    ]
    function, exchange = _with_output_modifiers(operation, instruction), dpp.bind(instruction)
    part = modifiers.get("dst_sel") or _half(selected, -1)
    # On CDNA, an instruction of one or two 16-bit operands clears the upper half of its result.
    clears = (
        chip.generation == 9 and len(sources) < 3 and instruction.opcode not in ("v_add_i16", "v_sub_i16")
    )
    rest = modifiers.get("dst_unused") or ("UNUSED_PAD" if clears else "UNUSED_PRESERVE")
    writers = [writer(text, kind, part, rest) for text, kind in zip(targets, operation.results, strict=True)]

    def compute(waves: Waves) -> tuple[tuple[Array, ...], Array | None]:
        values, where = [read(waves) for read in readers], waves.active
        if exchange:
            values[0], where = exchange(waves, values[0])
        results = function(*values)
        return results if count > 1 else (results,), where

    return _Bound(compute, writers)


def _half(selected: list[int], place: int) -> str:
    return "WORD_1" if place < len(selected) and selected[place] else "DWORD"


def _with_output_modifiers(operation: Operation, instruction: Instruction) -> Callable[..., Any]:
    function, kind = operation.function, operation.results[0]
    factor, clamps = (
        instruction.number("mul", 1) / instruction.number("div", 1),
        "clamp" in instruction.modifiers,
    )
    if "bitop3" in instruction.opcode:
        return partial(function, instruction.number("bitop3"))
    if factor == 1 and not clamps:
        return function
    if kind.startswith("f"):
        return lambda *values: clamped(function(*values) * factor) if clamps else function(*values) * factor

    def saturating(*values: Array) -> Any:
        if len(operation.results) > 1:
            total, carry = function(*values)
            return np.where(carry, 0 if "sub" in instruction.opcode else ~np.uint32(0), total), carry
        return numbers.saturate(function(*(each.astype(np.int64) for each in values)), TYPES[kind])

    return saturating


def clamped(value: Array) -> Array:
    """Do what `clamp` does to a float: keep it within 0 and 1, and turn NaN into 0."""
    return np.fmin(np.fmax(value, 0), 1)


def _single(operation: Operation, instruction: Instruction, chip: Chip) -> Step:
    return _bind(operation, instruction, chip).run


def _compare_into_exec(operation: Operation, instruction: Instruction, chip: Chip) -> Step:
    """On CDNA it also has a destination."""
    operands = instruction.operands if chip.generation == 9 else ("null", *instruction.operands)
    bound = _bind(operation, instruction._replace(operands=operands), chip)
    write_exec = writer("exec", MASK)

    def step(waves: Waves) -> None:
        results, where = bound.compute(waves)
        bound.commit(waves, results, where)
        write_exec(waves, results[0], where)

    return step


def _dual(instruction: Instruction, chip: Chip) -> Step:
    halves = []
    for text in instruction.text.split("::"):
        half = parse(text.replace("v_dual_", "v_"))
        operands = (*half.operands, "vcc_lo") if half.opcode == "v_cndmask_b32" else half.operands
        halves.append(_bind(OPERATIONS[half.opcode], half._replace(operands=operands), chip))
    first, second = halves

    def step(waves: Waves) -> None:
        (result,), where = second.compute(waves)
        kept = result.copy()
        first.run(waves)
        second.commit(waves, (kept,), where)

    return step


def _swap(kind: str, instruction: Instruction, _: Chip) -> Step:
    readers = [reader(each, kind) for each in instruction.operands]
    writers = [writer(each, kind) for each in reversed(instruction.operands)]

    def step(waves: Waves) -> None:
        for write, value in zip(writers, [read(waves).copy() for read in readers], strict=True):
            write(waves, value, waves.active)

    return step


_TRUTH_TABLES = {
    f"v_bitop3_{kind}": Operation(numbers.truth_table, (kind,), (kind,)) for kind in ("b16", "b32")
}
INSTRUCTIONS: dict[str, Binder] = {
    **{name: partial(_single, row) for name, row in (OPERATIONS | _TRUTH_TABLES).items()},
    **{
        name.replace("v_cmp_", "v_cmpx_"): partial(_compare_into_exec, row)
        for name, row in COMPARISONS.items()
    },
    **{
        name.replace("v_", "v_dual_", 1): _dual
        for name in OPERATIONS
        if name.endswith("32") or "dot2acc" in name
    },
    **{f"v_swap_{kind}": partial(_swap, kind) for kind in ("b16", "b32")},
}
