"""Each warning's advice is followed, and the warning goes away."""

import json
from pathlib import Path

import pytest

from hintfarm_core.warning_codes import ADVICE
from tests.pipelines.fast_paths import cases
from tests.pipelines.kernel.handwritten import dispatch, store
from tests.pipelines.program.sources import native
from tests.pipelines.report.sources import matmul
from tests.pipelines.report.test_kernel_facts import widening
from tests.support.cli import FAULTS, ROOT
from tests.support.tuning import ONE_RESULT_EACH, SMALL, STALE, spec

SPILLING = (FAULTS / "spill_tuned_matmul.mlir").read_text()
FULL_RANGE = (FAULTS / "hint_full_u32.mlir").read_text()
CONCAT = """func.func @main(%a: tensor<5x?xf32>, %b: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = tensor.concat dim(0) %a, %b : (tensor<5x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}"""
WIDE_BOUND = """%i = arith.index_castui %k0 : i32 to index
%n = util.assume.int %i<umin = 0, umax = 4294967296> : index
%result = arith.index_castui %n : index to i32"""
BRANCH = f"""%zero = arith.constant 0 : i32
%taken = arith.cmpi ne, %k1, %zero : i32
scf.if %taken {{
  %n = util.assume.int %k0<umin = 32, umax = 64> : i32 {store("%n")}
}}"""
WORKGROUP_ID = "%id = hal.interface.workgroup.id[0] : index" + store("%k0", "%id")
DUMP = "--flag=--iree-hal-dump-executable-{}-to=dumps"


def case(code, advice, source, options, *, then=None, edited=None, files=None, name=""):
    """The options, or the source, as they are and as the advice has them."""
    before, after = (source, options), (edited or source, options if then is None else then)
    return pytest.param(code, advice, before, after, files or {}, id=code + name)


def under_stock(code, source):
    return case(code, "the default pipeline", source, "-t gfx942 --pipeline stock", then="-t gfx942")


def with_hint(code, advice, source, options, hint, name=""):
    return case(code, advice, source, options, then=f"{options} {hint}", name=name)


def dump(kind):
    def source():
        native(matmul(), "gfx942", f"--iree-hal-dump-executable-{kind}-to={kind}", "--compile-to=hal")
        return next(Path(kind).iterdir()).read_text()

    return source


HALF_SUMS = cases.module_of(
    {"main": cases.contraction("mk,kn->mn", element="f16", sums="f16", m=64, n=64, k=64)}
)
SMALLER_TILES = SPILLING.replace("[256, 256, 0]", "[32, 32, 0]").replace("[8, 16, 0]", "[1, 2, 0]")
ROWS, NO_FAST_PATHS = widening(4, "extsi", "?", "?", "i"), "-t gfx942 --pipeline nofastpaths"
SPECS = {"stale": spec(stale=STALE), "both": spec(small=SMALL, stale=STALE), "small": spec(small=SMALL)}
CASES = [
    case("spill", "smaller tiles", SPILLING, "-t gfx942", edited=SMALLER_TILES),
    with_hint("no-matrix-cores", "multiple of 16", matmul("?"), NO_FAST_PATHS, "--hint dim0=%16"),
    with_hint("no-matrix-cores", "one value", matmul("?"), "-t vulkan-rdna3", "--hint dim0=64", "-vulkan"),
    case(
        "no-matrix-cores",
        "leave the kernel to the compiler",
        matmul("?"),
        "-t gfx942 --tuning-spec plain",
        then="-t gfx942",
        files={"plain": spec(plain=("?x128xf16", ONE_RESULT_EACH))},
        name="-tuned",
    ),
    with_hint("scalarized-extension", "multiple of 16", ROWS, "-t gfx942", "--hint dim0=%16"),
    with_hint("index-32-bit", "smaller bounds", FULL_RANGE, "-t vulkan", "--hint dim0=..2147483647"),
    case("fallback", "the default pipeline", HALF_SUMS, "-t gfx942 --pipeline nohints", then="-t gfx942"),
    case("hints-weakened", "a range", CONCAT, "-t vulkan --hint dim1=2", then="-t vulkan --hint dim1=2..4"),
    case(
        "unused-preference",
        "change what stands in its way",
        matmul("?"),
        "-t vulkan --hint dim0=..8 --prefer dim0=16",
        then="-t vulkan --hint dim0=..16 --prefer dim0=16",
    ),
    *(
        case(
            code,
            advice,
            matmul(),
            f"-t gfx942 --tuning-spec {name}",
            then="-t gfx942 --tuning-spec small",
            files=SPECS,
        )
        for code, advice, name in (
            ("unused-tuning-spec", "tune this source again", "stale"),
            ("unused-tuning-rule", "Remove the rule", "both"),
        )
    ),
    case(
        "nothing-public", "public", matmul().replace("func @", "func private @"), "-t gfx942", edited=matmul()
    ),
    case(
        "dump-missing",
        "only the executables' sources",
        cases.module_of({"main": cases.attention()}),
        f"-t gfx942 {DUMP.format('configurations')}",
        then=f"-t gfx942 {DUMP.format('sources')}",
    ),
    case(
        "configuration-dropped",
        "before configuration",
        dump("configurations"),
        "-t gfx1100",
        edited=dump("sources"),
    ),
    under_stock("empty-range", FULL_RANGE),
    under_stock("hint-truncated", dispatch(WIDE_BOUND + store("%result"))),
    under_stock("hint-escapes-branch", dispatch(BRANCH)),
    under_stock("one-workgroup-assumed", dispatch(WORKGROUP_ID, count="")),
    under_stock("workgroup-size-ignored", dispatch(store("%k0"), size=(128, 1, 1))),
]


@pytest.mark.parametrize(("code", "advice", "before", "after", "files"), CASES)
def test_following_the_advice_ends_the_warning(command, write, code, advice, before, after, files):
    def messages(source, options):
        name = write("source.mlir", source() if callable(source) else source)
        status, printed = command("compile", name, *options.split(), "--json")
        assert status == 0, printed[-2000:]
        report = json.JSONDecoder().raw_decode(printed)[0]["results"][0]["report"]
        found = [each for part in (report, *report["kernels"]) for each in part["warnings"]]
        return [each["message"] for each in found if each["code"] == code]

    for name, text in files.items():
        write(name, text)
    assert advice in "".join(messages(*before))
    assert messages(*after) == []


def test_every_warning_has_a_case_and_is_documented():
    assert {each.values[0] for each in CASES} == set(ADVICE)
    assert [code for code in ADVICE if f"`{code}`" not in (ROOT / "docs/reports.md").read_text()] == []
