"""The table of vector arithmetic: what each instruction computes in one lane.

Where CDNA and RDNA have different names for an instruction, a row has both.
"""

import math
from collections.abc import Callable

import ml_dtypes
import numpy as np

from hintfarm_runtime.emulator.instructions import numbers as n
from hintfarm_runtime.emulator.instructions.numbers import low_24, pack, saturate, split, wide
from hintfarm_runtime.emulator.instructions.table import Operation, rows
from hintfarm_runtime.emulator.operands import TYPES
from hintfarm_runtime.emulator.waves import Array

_FLOATS, _INTEGERS, _BITS = "f16 f32 f64", "u16 i16 u32 i32", "b16 b32"
_least, _greatest = n.extreme(np.fmin, True), n.extreme(np.fmax, False)


def _with_carry(function: Callable[..., Array]) -> Callable[..., tuple[Array, Array]]:
    def compute(a: Array, b: Array, carry: Array | int = 0) -> tuple[Array, Array]:
        total = function(wide(a), wide(b), np.uint64(1) * carry)
        return total, total >> 32 != 0

    return compute


def _multiply_add_64(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    total = wide(a) * b + c
    return total, n.unsigned(total) < n.unsigned(c)


def _dot(element: str) -> Callable[[Array, Array, Array], Array]:
    return lambda a, b, c: (wide(split(a, TYPES[element])) * split(b, TYPES[element])).sum(-1) + c


_MOVES = {
    **rows("v_mov_{} v_accvgpr_read_{} v_accvgpr_write_{} v_accvgpr_mov_{}", f"{_BITS} b64", lambda a: a),
    **rows("v_accvgpr_read v_accvgpr_write", "b32", lambda a: a),
    **rows("v_cndmask_{}", _BITS, lambda a, b, mask: np.where(mask, b, a), "{} = {} {} mask"),
    **rows("v_pack_b32_f16", "f16", pack, "b32 = f16"),
    **rows("v_perm_b32", "b32", n.permute_bytes),
    **rows("v_alignbit_b32", "b32", lambda a, b, c: (wide(a) << 32 | b) >> (c & 31)),
    **rows("v_alignbyte_b32", "b32", lambda a, b, c: (wide(a) << 32 | b) >> 8 * (c & 3)),
}
_LOGIC = {
    **rows("v_and_{}", _BITS, np.bitwise_and),
    **rows("v_or_{}", _BITS, np.bitwise_or),
    **rows("v_xor_{}", _BITS, np.bitwise_xor),
    **rows("v_not_{}", _BITS, np.invert),
    **rows("v_xnor_b32", "b32", lambda a, b: ~(a ^ b)),
    **rows("v_or3_b32", "b32", lambda a, b, c: a | b | c),
    **rows("v_xor3_b32", "b32", lambda a, b, c: a ^ b ^ c),
    **rows("v_and_or_b32", "b32", lambda a, b, c: a & b | c),
    **rows("v_bfi_b32", "b32", lambda mask, a, b: mask & a | ~mask & b),
    **rows("v_bfm_b32", "b32", lambda size, offset: (1 << (size & 31)) - 1 << (offset & 31)),
    **rows("v_bfe_{}", "u32 i32", lambda a, offset, size: n.field(a, offset, size & 31), "{} = {} u32"),
    **rows("v_bfrev_b32", "b32", n.reverse_bits),
    **rows("v_bcnt_u32_b32", "b32", lambda a, b: np.bitwise_count(a) + b),
    **rows("v_ffbh_u32 v_clz_i32_u32", "u32", n.leading_zeros),
    **rows("v_ffbh_i32 v_cls_i32", "i32", n.leading_sign_bits),
    **rows("v_ffbl_b32 v_ctz_i32_b32", "b32", n.trailing_zeros),
    **rows("v_lshlrev_{}", _BITS, lambda count, a: n.shift_left(a, count)),
    **rows("v_lshrrev_{}", _BITS, lambda count, a: n.shift_right(a, count)),
    **rows("v_ashrrev_{}", "i16 i32", lambda count, a: n.shift_right(a, count)),
    **rows("v_lshlrev_{}", "b64", lambda count, a: n.shift_left(a, count), "{} = u32 {}"),
    **rows("v_lshrrev_{}", "b64", lambda count, a: n.shift_right(a, count), "{} = u32 {}"),
    **rows("v_ashrrev_{}", "i64", lambda count, a: n.shift_right(a, count), "{} = u32 {}"),
    **rows("v_lshl_or_b32", "b32", lambda a, count, b: n.shift_left(a, count) | b),
}
_INTEGER = {
    **rows("v_add_{} v_add_nc_{}", _INTEGERS, np.add),
    **rows("v_sub_{} v_sub_nc_{}", _INTEGERS, np.subtract),
    **rows("v_subrev_{} v_subrev_nc_{}", _INTEGERS, lambda a, b: b - a),
    **rows("v_add3_u32", "u32", lambda a, b, c: a + b + c),
    **rows("v_xad_u32", "u32", lambda a, b, c: (a ^ b) + c),
    **rows("v_add_lshl_u32", "u32", lambda a, b, count: n.shift_left(a + b, count)),
    **rows("v_lshl_add_{}", "u32 u64", lambda a, count, b: n.shift_left(a, count) + b, "{} = {} u32 {}"),
    **{
        name: Operation(_with_carry(function), ("u32", "mask"), ("u32", "u32", "mask"))
        for names, function in {
            "v_add_co_u32 v_addc_co_u32 v_add_co_ci_u32": lambda a, b, carry: a + b + carry,
            "v_sub_co_u32 v_subb_co_u32 v_sub_co_ci_u32": lambda a, b, borrow: a - b - borrow,
            "v_subrev_co_u32 v_subbrev_co_u32 v_subrev_co_ci_u32": lambda a, b, borrow: b - a - borrow,
        }.items()
        for name in names.split()
    },
    **rows("v_mul_lo_{}", "u16 u32", np.multiply),
    **rows("v_mul_hi_{}", "u32 i32", lambda a, b: wide(a) * b >> 32),
    **rows("v_mad_{} v_mad_legacy_{}", "u16 i16", lambda a, b, c: a * b + c),
    **rows("v_mad_u32_u16", "u16", lambda a, b, c: wide(a) * b + c, "u32 = u16 u16 u32"),
    **rows("v_mad_i32_i16", "i16", lambda a, b, c: wide(a) * b + c, "i32 = i16 i16 i32"),
    **rows("v_mad_u64_u32 v_mad_co_u64_u32", "u32", _multiply_add_64, "u64 mask = u32 u32 u64"),
    **rows("v_mad_i64_i32 v_mad_co_i64_i32", "i32", _multiply_add_64, "i64 mask = i32 i32 i64"),
    **rows("v_mul_{0}32_{0}24", "u i", lambda a, b: low_24(a) * low_24(b), "{}32 = {}32"),
    **rows("v_mul_hi_{0}32_{0}24", "u i", lambda a, b: wide(low_24(a)) * low_24(b) >> 32, "{}32 = {}32"),
    **rows("v_mad_{0}32_{0}24", "u i", lambda a, b, c: low_24(a) * low_24(b) + c, "{}32 = {}32"),
    **rows("v_sad_u32", "u32", lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c),
    **rows("v_min_{}", _INTEGERS, np.minimum),
    **rows("v_max_{}", _INTEGERS, np.maximum),
    **rows("v_min3_{}", _INTEGERS, lambda a, b, c: np.minimum(np.minimum(a, b), c)),
    **rows("v_max3_{}", _INTEGERS, lambda a, b, c: np.maximum(np.maximum(a, b), c)),
    **rows("v_dot4_i32_i8 v_dot4c_i32_i8", "i32", _dot("i8")),
    **rows("v_dot4_u32_u8", "u32", _dot("u8")),
    **rows("v_dot2_i32_i16 v_dot2c_i32_i16", "i32", _dot("i16")),
    **rows("v_dot2_u32_u16", "u32", _dot("u16")),
}
_FLOAT = {
    **rows("v_add_{}", _FLOATS, np.add),
    **rows("v_sub_{}", _FLOATS, np.subtract),
    **rows("v_subrev_{}", _FLOATS, lambda a, b: b - a),
    **rows("v_mul_{}", _FLOATS, np.multiply),
    **rows("v_fma_{} v_fmac_{} v_fmaak_{} v_fmamk_{}", _FLOATS, n.fma),
    **rows("v_mad_{} v_mac_{} v_madak_{} v_madmk_{}", "f16 f32", lambda a, b, c: a * b + c),
    **rows("v_dot2_f32_f16 v_dot2c_f32_f16 v_dot2acc_f32_f16", "f32", _dot("f16"), "f32 = b32 b32 f32"),
    **rows("v_min_{} v_min3_{} v_min_num_{} v_min3_num_{}", _FLOATS, _least),
    **rows("v_max_{} v_max3_{} v_max_num_{} v_max3_num_{}", _FLOATS, _greatest),
    **rows("v_minimum_{} v_minimum3_{}", _FLOATS, n.extreme(np.minimum, True)),
    **rows("v_maximum_{} v_maximum3_{}", _FLOATS, n.extreme(np.maximum, False)),
    **rows("v_med3_{} v_med3_num_{}", f"f16 f32 {_INTEGERS}", n.median),
    **rows("v_minmax_{} v_minmax_num_{}", "f16 f32 u32 i32", lambda a, b, c: np.fmax(np.fmin(a, b), c)),
    **rows("v_maxmin_{} v_maxmin_num_{}", "f16 f32 u32 i32", lambda a, b, c: np.fmin(np.fmax(a, b), c)),
    **rows("v_floor_{}", _FLOATS, np.floor),
    **rows("v_ceil_{}", _FLOATS, np.ceil),
    **rows("v_trunc_{}", _FLOATS, np.trunc),
    **rows("v_rndne_{}", _FLOATS, np.rint),
    **rows("v_fract_{}", _FLOATS, lambda a: np.minimum(a - np.floor(a), np.nextafter(a.dtype.type(1), 0))),
    **rows("v_ldexp_{}", "f32 f64", np.ldexp, "{} = {} i32"),
    **rows("v_ldexp_f16", "f16", np.ldexp, "f16 = f16 i16"),
    **rows("v_frexp_mant_{}", _FLOATS, lambda a: np.frexp(a)[0]),
    **rows("v_frexp_exp_i32_{}", "f32 f64", lambda a: np.frexp(a)[1] * np.isfinite(a), "i32 = {}"),
    **rows("v_frexp_exp_i16_f16", "f16", lambda a: np.frexp(a)[1] * np.isfinite(a), "i16 = f16"),
    # The hardware may be one unit in the last place from these.
    **rows("v_rcp_{} v_rcp_iflag_{}", _FLOATS, lambda a: 1 / a),
    **rows("v_rsq_{}", _FLOATS, lambda a: 1 / np.sqrt(wide(a))),
    **rows("v_sqrt_{}", _FLOATS, np.sqrt),
    **rows("v_exp_{}", "f16 f32", np.exp2),
    **rows("v_log_{}", "f16 f32", np.log2),
    **rows("v_sin_{}", "f16 f32", lambda turns: np.sin(wide(turns) % 1 * math.tau)),
    **rows("v_cos_{}", "f16 f32", lambda turns: np.cos(wide(turns) % 1 * math.tau)),
    # These three only occur together, in a sequence that gives the correctly rounded quotient. So the first
    # scales nothing, and the last divides.
    **rows("v_div_scale_{}", "f32 f64", lambda a, _, __: (a, np.zeros((1, 1), bool)), "{} mask = {}"),
    **rows("v_div_fmas_{}", "f32 f64", n.fma),
    **rows("v_div_fixup_{}", _FLOATS, lambda _, divisor, dividend: dividend / divisor),
}
_CONVERSIONS = {
    **rows("v_cvt_f32_{}", "f16 f64 u32 i32", lambda a: a, "f32 = {}"),
    **rows("v_cvt_f32_bf16", "bf16", lambda a: a, "f32 = bf16"),
    **rows("v_cvt_f64_{}", "f32 u32 i32", lambda a: a, "f64 = {}"),
    **rows("v_cvt_f16_{}", "f32 u16 i16", lambda a: a, "f16 = {}"),
    **rows("v_cvt_u32_u16", "u16", lambda a: a, "u32 = u16"),
    **rows("v_cvt_i32_i16", "i16", lambda a: a, "i32 = i16"),
    **rows("v_cvt_u32_{}", "f32 f64", lambda a: saturate(a, np.uint32), "u32 = {}"),
    **rows("v_cvt_i32_{}", "f32 f64", lambda a: saturate(a, np.int32), "i32 = {}"),
    **rows("v_cvt_u16_f16", "f16", lambda a: saturate(a, np.uint16), "u16 = f16"),
    **rows("v_cvt_i16_f16", "f16", lambda a: saturate(a, np.int16), "i16 = f16"),
    **rows(
        "v_cvt_flr_i32_f32 v_cvt_floor_i32_f32", "f32", lambda a: saturate(np.floor(a), np.int32), "i32 = f32"
    ),
    **{
        f"v_cvt_f32_ubyte{byte}": Operation(lambda a, byte=byte: a >> 8 * byte & 0xFF, ("f32",), ("b32",))
        for byte in range(4)
    },
    **{
        name: Operation(lambda a, b, narrow=narrow: pack(narrow(a), narrow(b)), ("b32",), (name[-3:],))
        for name, narrow in {
            "v_cvt_pkrtz_f16_f32": n.toward_zero,
            "v_cvt_pk_rtz_f16_f32": n.toward_zero,
            "v_cvt_pk_f16_f32": lambda a: a.astype(np.float16),
            "v_cvt_pk_bf16_f32": lambda a: a.astype(ml_dtypes.bfloat16),
            **dict.fromkeys(("v_cvt_pk_u16_f32", "v_cvt_pk_u16_u32"), lambda a: saturate(a, np.uint16)),
            **dict.fromkeys(("v_cvt_pk_i16_f32", "v_cvt_pk_i16_i32"), lambda a: saturate(a, np.int16)),
        }.items()
    },
}
COMPARISONS = {
    **{
        name: row
        for test, function in n.COMPARISONS.items()
        for name, row in rows(
            f"v_cmp_{test}_{{}}", f"{_FLOATS} {_INTEGERS} u64 i64", function, "mask = {}"
        ).items()
    },
    **rows("v_cmp_class_{}", "f32 f64", n.in_classes, "mask = {} u32"),
    **rows("v_cmp_class_f16", "f16", n.in_classes, "mask = f16 u16"),
}
OPERATIONS = _MOVES | _LOGIC | _INTEGER | _FLOAT | _CONVERSIONS | COMPARISONS
