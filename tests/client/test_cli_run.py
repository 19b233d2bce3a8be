"""`hintfarm run`, as a user calls it."""

import json

import numpy as np
import pytest

from tests.support import slow
from tests.support.cli import DISPATCH, FAULTS, PROGRAM, run_cli

TWO_RESULTS = FAULTS / "wrong_argument_overwritten.mlir"
ROWS = "2x3xf32=0,1,2,3,4,5"


@pytest.fixture
def run(farm, tmp_path):
    return lambda *arguments, **more: run_cli(
        "run", *arguments, "--server", farm.address, cwd=tmp_path, **more
    )


@pytest.mark.parametrize(
    ("target", "device"),
    [("vulkan", "llvmpipe"), slow("local", "llvmpipe"), slow("mi300x", "gfx942 emulator")],
)
def test_it_says_where_it_ran_and_writes_the_results_in_order(run, tmp_path, target, device):
    np.save(tmp_path / "x.npy", np.float32([10, 20]))
    done = run(
        TWO_RESULTS, "-t", target, "--input", ROWS, "--input", "@x.npy", "--output", "out/a.npy", "--check"
    )
    assert done.returncode == 0, done.stderr
    first, _, written, printed = done.stdout.splitlines()
    assert device in first
    assert (written, printed) == ("result[0]: 2xf32 -> out/a.npy", "result[1]: 2xf32=10 20")
    assert np.load(tmp_path / "out/a.npy").tolist() == [13, 32]


def test_with_no_input_it_runs_at_the_edges_of_the_hints(run):
    done = run(PROGRAM, "-t", "gfx1100", "--hint", "dim0=0..40%8", "--check", "--json")
    document = json.loads(done.stdout)
    assert (done.returncode, document["ok"], document["emulated"]) == (0, True, True)
    assert [call["inputs"][0] for call in document["calls"]] == ["0x256xf32", "8x256xf32", "40x256xf32"]
    (kernel,) = document["calls"][-1]["kernels"]
    assert kernel["bytesWritten"] == 40 * 128 * 4


def test_a_difference_exits_with_1_and_gives_the_worst_element(run):
    source = """func.func @relu(%x: tensor<4xf32>) -> tensor<4xf32> {
      %zero = arith.constant dense<0.0> : tensor<4xf32>
      %y = arith.maximumf %x, %zero : tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    arguments = "-", "-t", "gfx942", "--input", "4xf32=1,-1,nan,2", "--check"
    stock, ranges = (run(*arguments, "--pipeline", each, stdin=source) for each in ("stock", "ranges"))
    assert (stock.returncode, ranges.returncode) == (1, 0)
    assert "result 0 differs in 1 of 4 values; at [2] it has 0, and the reference nan" in stock.stderr


def test_a_call_that_breaks_a_hint_exits_with_1_and_names_it(run):
    done = run(
        PROGRAM, "-t", "vulkan", "--hint", "dim0=%8", "--input", "3x256xf32=1", "--input", "256x128xf32=1"
    )
    assert (done.returncode, "dim0=%8" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([TWO_RESULTS, "--input", ROWS], "main takes 2 arguments (2x3xf32, 2xf32), and --input gives 1"),
        ([TWO_RESULTS, "--input", ROWS, "--input", "2xi32=1"], "argument 1 of main is 2xf32"),
        ([TWO_RESULTS, "--function", "other"], "--function can be main"),
        ([TWO_RESULTS, "--output", "a.txt"], "ends in .npy"),
        ([TWO_RESULTS, "--device", "none such"], "no matching device"),
        ([DISPATCH], "the source is a dispatch"),
    ],
)
def test_a_wrong_request_exits_with_2_and_names_the_cause(run, arguments, message):
    done = run(*arguments, "-t", "vulkan")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
