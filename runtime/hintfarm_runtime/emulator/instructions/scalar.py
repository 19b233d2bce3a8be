"""The table of scalar arithmetic. SCC is a result or an operand like any other, but is not spelt out."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hintfarm_runtime.emulator.chips import Chip
from hintfarm_runtime.emulator.disassembly import Instruction
from hintfarm_runtime.emulator.instructions import arithmetic
from hintfarm_runtime.emulator.instructions import numbers as n
from hintfarm_runtime.emulator.instructions.numbers import wide
from hintfarm_runtime.emulator.instructions.table import Binder, Operation, rows
from hintfarm_runtime.emulator.operands import Read, Write, reader, writer
from hintfarm_runtime.emulator.waves import Array, Step, Waves

_BITS, _SCC = "b32 b64", "scc"
_Function = Callable[..., Any]


def _nonzero(function: _Function) -> _Function:
    """Set SCC if the result is not 0."""
    return lambda *values: (result := function(*values), result != 0)


def _carry(function: _Function) -> _Function:
    """Set SCC if the exact result does not fit the operands' type."""

    def compute(*values: Array) -> tuple[Array, Array]:
        exact = function(*(each.astype(np.int64) for each in values))
        return exact, exact != exact.astype(values[0].dtype)

    return compute


_LOGIC: dict[str, _Function] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
    **dict.fromkeys(("andn2", "and_not1"), lambda a, b: a & ~b),
    **dict.fromkeys(("orn2", "or_not1"), lambda a, b: a | ~b),
}
_OPERATIONS = {
    **rows("s_mov_{}", _BITS, lambda a: a),
    **rows("s_movk_i32", "i16", lambda a: a, "i32 = i16"),
    **rows("s_cselect_{}", _BITS, lambda a, b, scc: np.where(scc, a, b), "{} = {} {} scc"),
    **rows("s_sext_i32_{}", "i8 i16", lambda a: a, "i32 = {}"),
    **rows("s_pack_ll_b32_b16", "b32", lambda a, b: a & 0xFFFF | b << 16),
    **rows("s_pack_lh_b32_b16", "b32", lambda a, b: a & 0xFFFF | b >> 16 << 16),
    **rows("s_pack_hl_b32_b16", "b32", lambda a, b: a >> 16 | b << 16),
    **rows("s_pack_hh_b32_b16", "b32", lambda a, b: a >> 16 | b >> 16 << 16),
    **{
        name: row
        for logic, function in _LOGIC.items()
        for name, row in rows(f"s_{logic}_{{}}", _BITS, _nonzero(function), "{} scc = {}").items()
    },
    **rows("s_not_{}", _BITS, _nonzero(np.invert), "{} scc = {}"),
    **rows("s_lshl_{}", _BITS, _nonzero(n.shift_left), "{} scc = {} u32"),
    **rows("s_lshr_{}", _BITS, _nonzero(n.shift_right), "{} scc = {} u32"),
    **rows("s_ashr_{}", "i32 i64", _nonzero(n.shift_right), "{} scc = {} u32"),
    **rows(
        "s_bfe_{}", "u32 i32 u64 i64", _nonzero(lambda a, b: n.field(a, b, b >> 16 & 127)), "{} scc = {} u32"
    ),
    **rows("s_bfm_b32", "b32", lambda size, offset: (1 << (size & 31)) - 1 << (offset & 31)),
    **rows("s_brev_{}", _BITS, n.reverse_bits),
    **rows("s_bcnt1_i32_{}", _BITS, _nonzero(np.bitwise_count), "u32 scc = {}"),
    **rows("s_ff1_i32_{} s_ctz_i32_{}", _BITS, n.trailing_zeros, "i32 = {}"),
    **rows("s_flbit_i32_{} s_clz_i32_{}", f"{_BITS} u32 u64", n.leading_zeros, "i32 = {}"),
    **rows("s_flbit_i32 s_cls_i32", "i32", n.leading_sign_bits),
    **rows("s_flbit_i32_i64 s_cls_i32_i64", "i64", n.leading_sign_bits, "i32 = i64"),
    **rows("s_add_{} s_add_co_{}", "u32 i32", _carry(np.add), "{} scc = {}"),
    **rows("s_sub_{} s_sub_co_{}", "u32 i32", _carry(np.subtract), "{} scc = {}"),
    **rows("s_addc_u32 s_add_co_ci_u32", "u32", _carry(lambda a, b, c: a + b + c), "u32 scc = u32 u32 scc"),
    **rows("s_subb_u32 s_sub_co_ci_u32", "u32", _carry(lambda a, b, c: a - b - c), "u32 scc = u32 u32 scc"),
    **{
        f"s_lshl{count}_add_u32": Operation(
            _carry(lambda a, b, count=count: (a << count) + b), ("u32", _SCC), ("u32",)
        )
        for count in range(1, 5)
    },
    **rows("s_add_nc_u64", "u64", np.add),
    **rows("s_sub_nc_u64", "u64", np.subtract),
    **rows("s_mul_{}", "i32 u64", np.multiply),
    **rows("s_mul_hi_{}", "u32 i32", lambda a, b: wide(a) * b >> 32),
    **rows("s_abs_i32", "i32", _nonzero(np.abs), "i32 scc = i32"),
    **rows("s_absdiff_i32", "i32", _nonzero(lambda a, b: np.abs(a - b)), "i32 scc = i32"),
    **rows("s_min_{}", "u32 i32", lambda a, b: (np.minimum(a, b), a < b), "{} scc = {}"),
    **rows("s_max_{}", "u32 i32", lambda a, b: (np.maximum(a, b), a > b), "{} scc = {}"),
    **rows("s_bitcmp0_{}", _BITS, lambda a, bit: n.shift_right(a, bit) & 1 == 0, "scc = {} u32"),
    **rows("s_bitcmp1_{}", _BITS, lambda a, bit: n.shift_right(a, bit) & 1 == 1, "scc = {} u32"),
    **{
        name: row
        for test, function in n.COMPARISONS.items()
        for name, row in (
            rows(f"s_cmp_{test}_{{}}", "u32 i32 u64 f16 f32", function, "scc = {}")
            | rows(f"s_cmpk_{test}_u32", "u32", function, "scc = u32 u16")
            | rows(f"s_cmpk_{test}_i32", "i32", function, "scc = i32 i16")
        ).items()
    },
    # RDNA 4 has the float instructions for scalars too.
    **{
        prefix + name.removeprefix("v_"): row
        for name, row in arithmetic.OPERATIONS.items()
        if ("f32" in name or "f16" in name) and name not in arithmetic.COMPARISONS
        for prefix in ("s_", "v_s_")
    },
    **rows("s_cvt_hi_f32_f16", "b32", lambda a: (a >> 16).astype(np.uint16).view(np.float16), "f32 = b32"),
}
# Their result is also their first operand.
_UPDATES = {
    **rows("s_addk_i32 s_addk_co_i32", "i32", _carry(np.add), "i32 scc = i32 i16"),
    **rows("s_mulk_i32", "i32", np.multiply, "i32 = i32 i16"),
    **rows("s_cmov_{}", _BITS, lambda old, a, scc: np.where(scc, a, old), "{} = {} {} scc"),
    **rows("s_bitset0_{}", _BITS, lambda a, bit: a & ~n.shift_left(np.ones_like(a), bit), "{} = {} u32"),
    **rows("s_bitset1_{}", _BITS, lambda a, bit: a | n.shift_left(np.ones_like(a), bit), "{} = {} u32"),
    **rows("s_fmac_{}", "f16 f32", lambda total, a, b: n.fma(a, b, total)),
}


def _write_scc(waves: Waves, bits: Array, _: Array | None) -> None:
    waves.scc = bits


def _bind(operation: Operation, instruction: Instruction, _: Chip, updates: bool = False) -> Step:
    operands = list(instruction.operands)
    writers: list[Write] = []
    for kind in operation.results:
        text = "" if kind == _SCC else operands[0] if updates else operands.pop(0)
        writers.append(writer(text, kind, rest="UNUSED_PAD") if text else _write_scc)
    readers: list[Read] = [reader(text, operation.operand(place)) for place, text in enumerate(operands)]
    if _SCC in operation.operands:
        readers.append(lambda waves: waves.scc)

    def step(waves: Waves) -> None:
        results = operation.function(*(read(waves) for read in readers))
        for write, result in zip(writers, results if len(writers) > 1 else (results,), strict=True):
            write(waves, result, None)

    return step


def _save_exec(function: _Function, kind: str, instruction: Instruction, _: Chip) -> Step:
    target, source = instruction.operands
    read, read_exec = reader(source, kind), reader("exec", kind)
    write, write_exec = writer(target, kind), writer("exec", kind)

    def step(waves: Waves) -> None:
        old = read_exec(waves)
        new = function(read(waves), old)
        write(waves, old, None)
        write_exec(waves, new, None)
        waves.scc = new != 0

    return step


def _get_address(instruction: Instruction, _: Chip) -> Step:
    write = writer(instruction.operands[0], "b64")
    return lambda waves: write(waves, np.array([[waves.code_address + instruction.end]]), None)


INSTRUCTIONS: dict[str, Binder] = {
    **{name: partial(_bind, row) for name, row in _OPERATIONS.items()},
    **{name: partial(_bind, row, updates=True) for name, row in _UPDATES.items()},
    **{
        f"s_{name}_saveexec_{kind}": partial(_save_exec, function, kind)
        for name, function in _LOGIC.items()
        for kind in _BITS.split()
    },
    "s_getpc_b64": _get_address,
}
