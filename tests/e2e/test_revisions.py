"""`hintfarm compare` on two revisions: sources, output folders and lock files."""

import re
import shutil
from itertools import pairwise
from pathlib import Path

import pytest
from google.protobuf.json_format import Parse

import hintfarm
from hintfarm.v1.compare_pb2 import PAIRING_EDIT, PAIRING_FINGERPRINT, RUN_OUTCOME_DISAGREES, Comparison
from tests.e2e.test_compare import FALSE_PROMISE
from tests.support.cli import DISPATCH
from tests.support.tuning import ONE_RESULT_EACH, spec

MANIFEST = 'format_version = 1\n[[build]]\nsources = "models/*.mlir"\ntargets = "gfx942"\n'


def chain(*widths, last="math.absf"):
    """Matmuls that take 16 rows from each width to the next, and then an elementwise operation."""
    kinds = [f"tensor<16x{each}xf16>" for each in widths]
    weights = [f"tensor<{k}x{n}xf16>" for k, n in pairwise(widths)]
    lines = [
        f"""%zero{n} = arith.constant dense<0.0> : {kinds[n + 1]}
        %x{n + 1} = linalg.matmul ins(%x{n}, %w{n} : {kinds[n]}, {weight})
                                  outs(%zero{n} : {kinds[n + 1]}) -> {kinds[n + 1]}"""
        for n, weight in enumerate(weights)
    ]
    arguments = ", ".join([f"%x0: {kinds[0]}", *(f"%w{n}: {each}" for n, each in enumerate(weights))])
    return "\n".join(
        [
            f"func.func @main({arguments}) -> {kinds[-1]} {{",
            *lines,
            f"%y = {last} %x{len(weights)} : {kinds[-1]}\nreturn %y : {kinds[-1]}\n}}",
        ]
    )


@pytest.fixture
def compare(command):
    def run(*words):
        status, printed = command("compare", *words, "--json")
        assert status in (0, 1), printed
        return status, Parse(printed, Comparison())

    return run


def shapes(comparison):
    return [
        (*("".join(side.name.split("_")[1:2]) for side in (pair.baseline, pair.kernel)), pair.pairing)
        for pair in comparison.pairs
    ]


def test_two_sources_are_paired_across_an_edit_and_ranked_by_their_share(compare, write):
    old, new = (
        write("old.mlir", chain(32, 48, 64)),
        write("new.mlir", chain(128, 32, 48, 64, last="math.tanh")),
    )
    status, comparison = compare(old, new, "-t", "gfx942", "--fail-on", "cost=5%")
    assert shapes(comparison) == [
        ("16x48x32", "16x48x32", PAIRING_FINGERPRINT),
        ("16x64x48", "16x64x48", PAIRING_EDIT),
        ("", "16x32x128", 0),
    ]
    (cost,) = comparison.costs
    assert (status, cost.unit, comparison.runs[1].results_differ) == (1, "instructions", True)
    assert cost.value - cost.baseline == sum(each.value - each.baseline for each in cost.kernels) > 0
    assert [each.share for each in cost.kernels] == sorted(
        (each.share for each in cost.kernels), reverse=True
    )
    assert comparison.violations[0].kernel == cost.kernels[0].kernels[0]
    status, comparison = compare(new, old, "-t", "gfx942", "--fail-on", "cost")
    assert (status, shapes(comparison)[-1]) == (0, ("16x32x128", "", 0))


@pytest.mark.slow
def test_on_a_device_the_whole_call_is_timed(compare, write):
    old, new = write("old.mlir", chain(32, 48)), write("new.mlir", chain(32, 48, last="math.tanh"))
    (cost,) = compare(old, new, "-t", "vulkan", "--run", "--rounds", "6")[1].costs
    assert (cost.unit, "llvmpipe" in cost.device, [each.share for each in cost.kernels]) == (
        "seconds",
        True,
        [1],
    )


def test_the_documented_recipe_names_a_planted_regression_first(command, compare, write, farm):
    write("models/net.mlir", chain(32, 64, 128, 48))
    write("models/gone.mlir", DISPATCH.read_text())
    write("build.toml", MANIFEST)
    assert command("build", "build.toml", "-o", "kernels", "--pin", "last")[0] == 0
    shutil.copytree("kernels", "last")
    shutil.copy("kernels/hintfarm.lock", "base.lock")
    Path("models/gone.mlir").rename("models/added.mlir")
    write("spec.mlir", spec(slow=("16x64xf16", ONE_RESULT_EACH)))
    write("build.toml", MANIFEST + 'tuning_spec = "spec.mlir"\n')
    assert command("build", "build.toml", "-o", "kernels")[0] == 0
    shutil.copy("kernels/hintfarm.lock", "new.lock")
    gates = "--fail-on", "cost=2%,spills"
    status, _ = command("compare", "base.lock", "kernels", *gates, "--markdown", "pr.md", "--html", "pr.html")
    assert status == 1
    for text in (Path("pr.md").read_text(), Path("pr.html").read_text()):
        assert re.search(r"matmul_\w+", text)[0].startswith("matmul_16x128x64_")
    assert "| `added/gfx942` | added |\n| `gone/gfx942` | removed |" in Path("pr.md").read_text()
    expected = compare("last", "kernels")[1].pairs
    assert compare("base.lock", "new.lock")[1].pairs == compare("last", "build.toml")[1].pairs == expected

    with hintfarm.Client(farm.address) as client:
        client.purge(everything=True)
    assert compare("base.lock", "kernels")[1].pairs == expected, "it is pinned"
    status, printed = command("compare", "base.lock", "new.lock")
    assert (status, "new.lock: the farm no longer has net/gfx942" in printed) == (2, True)


def test_folders_of_compile_need_no_farm_and_equal_modules_are_not_run(command, write):
    for folder in ("a", "b"):
        command("compile", write("model.mlir", chain(32, 48)), "-t", "gfx942", "-o", folder)
    status, printed = command("compare", "a", "b", "--fail-on", "cost,binary", server="unix:/nonexistent")
    assert (status, "1 with equal binaries" in printed, "Emulated" in printed) == (0, True, False)
    assert command("compare", "a", "b", "--hint", "dim0=1")[0] == command("compare", "a", "b", "a")[0] == 2


def test_one_source_that_gives_other_results_in_a_new_build_is_wrong(command, compare, write):
    write("models/model.mlir", FALSE_PROMISE)
    for pipeline in ("nohints", "stock"):
        write("build.toml", MANIFEST + f'pipeline = "{pipeline}"\n')
        command("build", "build.toml", "-o", pipeline)
    status, comparison = compare("nohints", "stock", "--run")
    assert (status, comparison.runs[1].outcome) == (1, RUN_OUTCOME_DISAGREES)


def test_a_gate_on_cost_fails_where_nothing_could_be_run(compare, write):
    old, new = write("old.mlir", chain(32, 48)), write("new.mlir", chain(32, 64))
    status, comparison = compare(old, new, "-t", "vulkan-rdna3", "--fail-on", "cost=5%")
    assert (status, comparison.violations[0].message[:19]) == (1, "nothing was checked")
