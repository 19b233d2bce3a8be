"""`hintfarm compare` and `hintfarm advise`, through a real farm and on llvmpipe."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from google.protobuf.json_format import Parse
from iree import runtime

import hintfarm
from hintfarm.v1 import compare_pb2
from hintfarm.v1.compare_pb2 import RUN_OUTCOME_DISAGREES, RUN_OUTCOME_NOT_RUN, RUN_OUTCOME_TIMED
from tests.support.farm import Farm

MATMUL = Path(__file__).parents[2] / "examples" / "matmul.mlir"
STATIC_MATMUL = """
func.func @main(%a: tensor<2048x1024xf16>, %b: tensor<1024x2048xf16>) -> tensor<2048x2048xf32> {
  %zero = arith.constant dense<0.0> : tensor<2048x2048xf32>
  %y = linalg.matmul ins(%a, %b : tensor<2048x1024xf16>, tensor<1024x2048xf16>)
                     outs(%zero : tensor<2048x2048xf32>) -> tensor<2048x2048xf32>
  return %y : tensor<2048x2048xf32>
}
"""
# A tuner's candidate whose accumulator tile is too large for a thread's registers.
SPILLING_SPEC = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @tune(%root: !transform.any_op {transform.readonly}) -> !transform.any_op
      attributes {iree_codegen.tuning_spec_entrypoint} {
    %matmul = transform.structured.match ops{["linalg.generic", "linalg.matmul"]} in %root
        : (!transform.any_op) -> !transform.any_op
    %info = transform.param.constant #iree_codegen.compilation_info<
      lowering_config = #iree_gpu.lowering_config<{
        workgroup = [256, 256, 0], reduction = [0, 0, 1], subgroup = [8, 16, 0], promote_operands = [0, 1],
        mma_kind = #iree_gpu.mma_layout<MFMA_F32_16x16x16_F16>}>,
      translation_info = #iree_codegen.translation_info<pipeline = #iree_gpu.pipeline<TileAndFuse>
        workgroup_size = [128, 1, 1] subgroup_size = 64>> -> !transform.any_param
    transform.annotate %matmul "compilation_info" = %info : !transform.any_op, !transform.any_param
    transform.yield %root : !transform.any_op
  }
}
"""
# The promise about %a is false, so a pipeline that believes it computes another result than `nohints`.
FALSE_PROMISE = """
func.func @main(%x: tensor<8xi32>) -> tensor<8xi32> {
  %empty = tensor.empty() : tensor<8xi32>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
                       iterator_types = ["parallel"]} ins(%x : tensor<8xi32>) outs(%empty : tensor<8xi32>) {
  ^bb0(%a: i32, %out: i32):
    %sixteen = arith.constant 16 : index
    %index = arith.index_castui %a : i32 to index
    %promised = util.assume.int %index<umin = 16, umax = 1024> : index
    %large = arith.cmpi uge, %promised, %sixteen : index
    %result = arith.extui %large : i1 to i32
    linalg.yield %result : i32
  } -> tensor<8xi32>
  return %y : tensor<8xi32>
}
"""
WEIGHTED = """
util.global private @weights = #flow.parameter.named<"model"::"w"> : tensor<4xf32>
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %w = util.global.load @weights : tensor<4xf32>
  %y = arith.mulf %x, %w : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""


@pytest.fixture
def compare(command, tmp_path):
    def run(source, *words, **settings):
        if isinstance(source, str):
            (tmp_path / "model.mlir").write_text(source)
            source = tmp_path / "model.mlir"
        status, printed = command("compare", source, *words, "--json", **settings)
        assert status in (0, 1), printed
        return status, Parse(printed, compare_pb2.Comparison())

    return run


def test_an_arm_compared_with_itself_shows_no_change(compare, command):
    gates = "--fail-on", "binary,unpaired,lost-hint,spills,vgprs,geomean:instructions"
    status, comparison = compare(MATMUL, "-t", "gfx942", "-t", "gfx942", *gates)
    assert status == 0
    assert comparison.pairs
    assert all(pair.binaries_equal for pair in comparison.pairs)
    assert {change.delta for pair in comparison.pairs for change in pair.changes} == {0}
    assert "No change." in command("compare", MATMUL, "-t", "gfx942", "-t", "gfx942")[1]


def test_a_planted_spill_trips_the_gate(compare, tmp_path):
    (tmp_path / "spec.mlir").write_text(SPILLING_SPEC)
    arms = "-t", "gfx942", "--tuning-spec", "", "--tuning-spec", tmp_path / "spec.mlir"
    assert compare(STATIC_MATMUL, *arms)[0] == 0
    status, comparison = compare(STATIC_MATMUL, *arms, "--fail-on", "spills")
    assert status == 1
    assert [row.message.startswith("spills 0 → ") for row in comparison.violations] == [True]


def test_stripped_hints_trip_the_gate_and_every_format_says_so(command, tmp_path):
    arms = "-t", "gfx942", "--hint", "dim0=32..4096%32", "--pipeline", "ranges", "--pipeline", "nohints"
    outputs = [
        word for kind in ("html", "csv", "markdown") for word in (f"--{kind}", tmp_path / "new" / kind)
    ]
    status, printed = command("compare", MATMUL, *arms, "--fail-on", "matrix_cores", *outputs)
    written = {path.name: path.read_text("utf-8") for path in (tmp_path / "new").iterdir()}
    assert status == 1
    assert all("1 gate violation" in text for text in (printed, written["html"], written["markdown"]))
    assert ",1,0,-1,-100," in written["csv"]
    assert written["html"].count('"H4sI') == 2, "each side's assembly, packed"


@pytest.mark.slow
def test_the_local_fallback_gives_what_a_farm_gives(compare):
    def figures(**settings):
        pairs = compare(MATMUL, "-t", "gfx942", "-t", "vulkan", **settings)[1].pairs
        return [(pair.baseline, pair.kernel, pair.changes[:3]) for pair in pairs]

    assert figures(server=None) == figures() != []


def test_arms_that_agree_are_timed_and_those_with_no_device_are_not_run(compare):
    arms = ["pipeline=stock", "", "target=vulkan-rdna3", "target=vulkan+assume", "target=gfx1250"]
    words = [word for arm in arms for word in ("--arm", arm)]
    run = "--run", "--rounds", "6", "--run-at", "dim0=90..", "--device", "llvmpipe"
    status, comparison = compare(MATMUL, "-t", "vulkan", "--hint", "dim0=32..4096%32", *words, *run)
    reference, timed, amd, assuming, newest = comparison.runs
    assert (status, reference.outcome, timed.outcome) == (0, RUN_OUTCOME_TIMED, RUN_OUTCOME_TIMED)
    assert (timed.inputs, timed.seconds.count) == (["96x256xf32", "256x128xf32"], 6)
    assert "llvmpipe" in timed.device
    assert 0 < timed.ratio.low <= timed.ratio.median <= timed.ratio.high
    assert assuming.outcome == RUN_OUTCOME_TIMED
    for run in (amd, newest):
        assert (run.outcome, run.reason[:18]) == (RUN_OUTCOME_NOT_RUN, "no matching device")


def test_amd_arms_are_counted_on_the_emulator_kernel_by_kernel(compare, command):
    arms = "-t", "gfx942", "--pipeline", "stock", "--pipeline", "ranges", "--run", "--run-at", "dim0=20"
    status, comparison = compare(MATMUL, *arms)
    assert (status, {run.outcome for run in comparison.runs}) == (0, {compare_pb2.RUN_OUTCOME_COUNTED})
    (stock,), (ranges,) = (run.kernels for run in comparison.runs)
    assert stock.bytes_written == ranges.bytes_written == 20 * 128 * 4
    assert stock.matrix_instructions == 0 < ranges.matrix_instructions
    assert f"{ranges.instructions / stock.instructions:.3f}" in command("compare", MATMUL, *arms)[1]


def test_advise_proposes_the_shapes_that_have_most_of_the_work(command, tmp_path):
    seen = tmp_path / "shapes.txt"
    lines = ["# calls", *["32x256"] * 10, *["[[8, 256], [256, 128]]"] * 10, "main 1x256xf32"]
    seen.write_text("\r\n".join(lines), "utf-8-sig")
    status, printed = command(
        "advise", MATMUL, "-t", "gfx942", "--shapes", seen, "--no-run", "--max-tries", "1"
    )
    assert (status, printed.splitlines()[0]) == (0, "--prefer dim0=32 --prefer dim0=8")
    assert printed.endswith("--prefer dim0=32 --prefer dim0=8\n") and "Nothing was measured" in printed
    seen.write_text("32x256\n32x255\n")
    status, printed = command("advise", MATMUL, "-t", "gfx942", "--shapes", seen)
    assert (status, "line 2 of the shapes" in printed, "?x256" in printed) == (2, True, True)


def test_a_planted_wrong_result_fails_the_run_and_is_not_timed(compare):
    arms = "-t", "vulkan", "--pipeline", "nohints", "--pipeline", "stock"
    status, comparison = compare(FALSE_PROMISE, *arms, "--run", "--rounds", "6")
    wrong = comparison.runs[1]
    assert (status, wrong.outcome, wrong.HasField("seconds")) == (1, RUN_OUTCOME_DISAGREES, False)
    assert wrong.reason == "result 0 differs in 8 of 8 values; at [0] it has 1, and the reference 0"


def test_an_arm_that_did_not_compile_is_shown_beside_the_one_that_ran(command):
    status, printed = command(
        "compare", MATMUL, "-t", "vulkan", "--hint-set", "dim7=1", "--hint-set", "", "--run", "--rounds", "6"
    )
    assert status == 1
    assert all(
        text in printed
        for text in ("1 only in this arm", "it did not compile", "reference", "1 failed compile")
    )


@pytest.mark.slow
def test_weights_come_from_a_file_or_are_said_to_be_made_up(compare, tmp_path):
    def run(**weights):
        words = ["-t", "vulkan", "-t", "vulkan", "--run", "--rounds", "6"]
        if weights:
            runtime.save_archive_file(weights, tmp_path / "weights.irpa")
            words += ["--parameters", f"model={tmp_path / 'weights.irpa'}"]
        return compare(WEIGHTED, *words)[1].runs[1]

    assert run().notes == ["The weights are made up; --parameters gives real ones."]
    assert run(w=np.zeros(4, np.float32)).notes[0].endswith("so agreement says little.")
    assert run(other=np.zeros(4, np.float32)).reason.endswith("such as model::w")


def test_the_advised_divisor_is_the_weakest_that_reaches_the_matrix_cores(command, farm):
    status, printed = command(
        "advise", MATMUL, "-t", "gfx942", "--pipeline", "nofastpaths", "--json", "--no-run"
    )
    best = json.loads(printed)["advice"][0]
    assert (status, best["gains"][0]["metric"]) == (0, "matrix_cores")
    (hint,) = best["hints"]
    weaker = f"dim0=%{int(hint.removeprefix('dim0=%')) // 2}"
    with hintfarm.Client(farm.address) as client:
        arms = [hintfarm.Arm("gfx942", hints=[each], pipeline="nofastpaths") for each in (weaker, hint)]
        (summary,) = client.compare(MATMUL, arms).summaries
    assert [(row.baseline_total, row.total) for row in summary.metrics if row.metric == "matrix_cores"] == [
        (0, 1)
    ]
    text = command("advise", MATMUL, "-t", "gfx942", "--pipeline", "nofastpaths")[1]
    assert f"--hint {hint}\n    moves 1 matmul onto the matrix cores" in text
    assert "A hint is a promise" in text
    # The last line can be pasted, and gains what was said.
    arms = (
        "--arm",
        "",
        "--arm",
        text.splitlines()[-1].replace("--hint ", "hint=").replace("--prefer ", "prefer="),
    )
    printed = command(
        "compare", MATMUL, "-t", "gfx942", "--pipeline", "nofastpaths", *arms, "--run-at", "dim0=32", "--json"
    )[1]
    (cost,) = Parse(printed, compare_pb2.Comparison()).costs
    assert cost.percent < -3
    assert f"the gfx942 emulator: {-cost.percent / 100:.0%} fewer instructions" in text


@pytest.mark.skipif(
    "HINTFARM_TEST_PYTHON_IREE_3_13" not in os.environ, reason="needs a Python with IREE 3.13"
)
@pytest.mark.slow
def test_two_compiler_versions_serve_one_farm(compare, command, tmp_path):
    arms = "-t", "gfx942", "--compiler-version", "3.13", "--compiler-version", "3.14"
    with Farm(tmp_path, slots=1) as farm:
        status, printed = command("compare", MATMUL, *arms, server=farm.address)
        assert (status, "3.14.0" in printed) == (2, True), printed
        farm.add_worker(python=os.environ["HINTFARM_TEST_PYTHON_IREE_3_13"])
        status, comparison = compare(MATMUL, *arms, server=farm.address)
    assert (status, [row.compiler.version for row in comparison.results]) == (0, ["3.13.0", "3.14.0"])
    assert [pair.pairing for pair in comparison.pairs] == [compare_pb2.PAIRING_FINGERPRINT]
