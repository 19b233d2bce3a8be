"""Hints on push constants reach the backend, and never in a false form."""

import pytest

from hintfarm.v1 import kernel_report_pb2 as reports
from hintfarm_pipelines.toolchain import COMPILER
from tests.pipelines.kernel.handwritten import FAULTS, codes, dispatch, llvm_ir, only_kernel, store


def pair(hint):
    return f"""
    %low = arith.extui %k0 : i32 to i64
    %high = arith.extui %k1 : i32 to i64
    %c32 = arith.constant 32 : i64
    %shifted = arith.shli %high, %c32 : i64
    %wide = arith.ori %low, %shifted : i64
    %n = util.assume.int %wide<{hint}> : i64
    %c3 = arith.constant 3 : i64
    %eighth = arith.shrui %n, %c3 : i64
    %result = arith.trunci %eighth : i64 to i32""" + store("%result")


BODIES = {
    "one bound": ("%n = util.assume.int %k0<umin = 32> : i32" + store("%n"), [0]),
    "several uses": (
        "%n = util.assume.int %k0<umin = 32, umax = 64, udiv = 32> : i32" + store("%n") + store("%k0", "%c1"),
        [0],
    ),
    "sign extended": (
        "%i = arith.index_cast %k1 : i32 to index\n"
        "%n = util.assume.int %i<umin = 3, umax = 60, udiv = 3> : index" + store("%k0", "%n"),
        [1],
    ),
    "two words": (pair("umin = 48, umax = 4800, udiv = 48"), [0, 1]),
    "past 32 bits": (pair("umin = 64, umax = 640000000000, udiv = 64"), [0, 1]),
}


@pytest.mark.parametrize("target", ["gfx942", "vulkan-rdna3+assume"])
@pytest.mark.parametrize("name", BODIES)
def test_all_of_a_hint_arrives(compile_local, name, target):
    body, constants = BODIES[name]
    (hint,) = only_kernel(compile_local(dispatch(body), target)).hints
    assert (list(hint.constants), hint.fate, hint.reason) == (constants, reports.HINT_FATE_DELIVERED, "")


def test_a_hint_on_an_emulated_64_bit_value_arrives(compile_local):
    (hint,) = only_kernel(compile_local(dispatch(BODIES["two words"][0]), "vulkan+assume")).hints
    assert [(each.range.min, each.range.max, each.range.multiple) for each in hint.annotations] == [
        (48, 4800, 48)
    ]


@pytest.mark.parametrize("name", ["one bound", "several uses"])
def test_stock_drops_what_ranges_delivers(compile_local, name):
    (hint,) = only_kernel(compile_local(dispatch(BODIES[name][0]), "gfx942", pipeline="stock")).hints
    assert hint.fate == reports.HINT_FATE_DROPPED


@pytest.mark.parametrize(
    ("target", "kinds"),
    [
        ("gfx942", [reports.ANNOTATION_KIND_RANGE, reports.ANNOTATION_KIND_LLVM_ASSUME]),
        ("vulkan+assume", [reports.ANNOTATION_KIND_OP_ASSUME_TRUE]),
        ("vulkan", []),
    ],
)
def test_a_valid_hint_is_delivered_wherever_the_backend_can_take_it(compile_local, target, kinds):
    kernel = only_kernel(compile_local(FAULTS / "exe_hint_ok.mlir", target))
    (hint,) = kernel.hints
    assert (hint.range.min, hint.range.max, hint.range.multiple) == (32, 4096, 32)
    assert [each.kind for each in hint.annotations] == kinds
    assert ("SPV_KHR_expect_assume" in kernel.spirv.extensions) == target.endswith("+assume")


def test_a_hint_on_a_computed_value_reaches_only_a_driver_that_takes_it(compile_local):
    source = dispatch(
        "%x = arith.xori %k0, %k1 : i32\n%n = util.assume.int %x<umin = 3, umax = 9> : i32" + store("%n")
    )
    assert only_kernel(compile_local(source, "vulkan+assume")).hints[0].fate == reports.HINT_FATE_DELIVERED
    assert "SPV_KHR_expect_assume" not in only_kernel(compile_local(source, "vulkan")).spirv.extensions


@pytest.mark.parametrize("name", ["nohint_u32_length", "hint_full_u32"])
def test_the_full_32_bit_range_gives_a_kernel_that_stores(compile_local, name):
    repaired = compile_local(FAULTS / f"{name}.mlir", "gfx942", intermediates=True)
    assert " store " in llvm_ir(repaired) and not codes(only_kernel(repaired))
    stock = compile_local(FAULTS / f"{name}.mlir", "gfx942", pipeline="stock", intermediates=True)
    assert codes(only_kernel(stock)) == ["empty-range"]
    # The LLVM of 3.13 does not yet act on the empty range.
    assert (" store " in llvm_ir(stock)) == COMPILER.version.startswith("3.13")


def test_a_bound_wider_than_its_constant_is_not_cut_to_a_false_one(compile_local):
    source = dispatch(
        """%i = arith.index_castui %k0 : i32 to index
        %n = util.assume.int %i<umin = 0, umax = 4294967296> : index
        %result = arith.index_castui %n : index to i32"""
        + store("%result")
    )
    assert "store i32 %" in llvm_ir(compile_local(source, "gfx942", intermediates=True))
    stock = compile_local(source, "gfx942", pipeline="stock", intermediates=True)
    assert "store i32 %" not in llvm_ir(stock) and codes(only_kernel(stock)) == ["hint-truncated"]


def test_a_hint_in_a_branch_does_not_bind_the_whole_launch(compile_local):
    source = dispatch(
        f"""%zero = arith.constant 0 : i32
        %taken = arith.cmpi ne, %k1, %zero : i32
        scf.if %taken {{
          %n = util.assume.int %k0<umin = 32, umax = 64> : i32 {store("%n")}
        }}"""
    )
    repaired = compile_local(source, "gfx942", intermediates=True)
    assert "range(i32 32, 65)" not in llvm_ir(repaired) and not only_kernel(repaired).launch.constraints
    stock = compile_local(source, "gfx942", pipeline="stock", intermediates=True)
    assert "range(i32 32, 65)" in llvm_ir(stock) and codes(only_kernel(stock)) == ["hint-escapes-branch"]


def test_a_hint_of_one_value_is_compiled_in_and_stays_in_the_contract(compile_local):
    kernel = only_kernel(compile_local(dispatch(store("%k0")), "vulkan", hints=["const0=7"]))
    assert [hint.fate for hint in kernel.hints] == [reports.HINT_FATE_FOLDED]
    assert [(each.range.min, each.range.max) for each in kernel.launch.constraints] == [(7, 7)]
