import pytest
from hypothesis import given
from hypothesis import strategies as st

from hintfarm.v1.blob_pb2 import Content, Digest
from hintfarm.v1.compile_pb2 import CompileOptions, CompileRequest
from hintfarm_core import limits
from hintfarm_core.errors import RequestError
from hintfarm_core.flags import is_kernel_flag, parse_flag
from hintfarm_core.hints import Hint, parse_hint
from hintfarm_core.ranges import Interval
from hintfarm_core.request import first_steps
from hintfarm_core.targets import parse_target


def steps(source=None, targets=("gfx942",), timeout=0, **options):
    source = source or Content(text="module {}")
    return first_steps(
        CompileRequest(
            source=source, targets=targets, options=CompileOptions(**options), timeout_seconds=timeout
        )
    )


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("dim1=32..512%32", Hint(dimension=1, values=Interval(32, 512, 32))),
        (" Dim1 = 32 .. 512 % 32 ", Hint(dimension=1, values=Interval(32, 512, 32))),
        ("@main:arg0.dim1=..8", Hint("main", 0, 1, values=Interval(max=8))),
        ("a:b=c:arg2=1..", Hint("a:b=c", argument=2, values=Interval(1))),
        ("const3=%16", Hint(constant=3, values=Interval(multiple=16))),
        ("arg0.dim0=128", Hint(argument=0, dimension=0, values=Interval(128, 128))),
        ("dim0=0", Hint(dimension=0, values=Interval(max=0))),
    ],
)
def test_a_hint_is_read(text, hint):
    assert parse_hint(text) == hint
    assert parse_hint(str(hint)) == hint


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("dim1", "WHAT=MIN..MAX"),
        ("batch=1..4", "'batch' is none of"),
        ("dim1=", "the values must be"),
        ("dim1=1-4", "the values must be"),
        ("dim1=-4..4", "none negative"),
        ("dim1=9..4", "minimum 9 is above the maximum 4"),
        ("dim1=1..100%128", "no multiple of 128"),
        ("dim1=%0", "a multiple of 0"),
        (f"dim1={2**64}", "64 bits"),
        ("dim1=" + "9" * 4000, "64 bits"),
    ],
)
def test_a_bad_hint_is_refused_with_its_cause(text, cause):
    with pytest.raises(RequestError, match=cause):
        parse_hint(text)


@given(st.text() | st.from_regex(r"(\w+:)?(arg|dim|const)\d(\.dim\d)?=\d*(\.\.)?\d*(%\d+)?", fullmatch=True))
def test_any_text_is_refused_or_has_a_stable_canonical_form(text):
    try:
        canonical = str(parse_hint(text))
    except RequestError:
        return
    assert str(parse_hint(canonical)) == canonical


@given(st.integers(0, 40), st.integers(0, 40), st.integers(1, 50))
def test_a_range_is_called_empty_exactly_when_no_value_lies_in_it(low, high, multiple):
    assert bool(Interval(low, high, multiple).why_empty()) == all(
        value % multiple for value in range(low, high + 1)
    )


def test_a_target_is_found_in_any_case():
    assert parse_target(" MI300X ").architecture == "gfx942"
    assert parse_target("Vulkan-RDNA3+Assume")[::4] == ("vulkan-rdna3+assume", True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gfx924", "nearest: .*gfx942"),
        ("rdna3", r"nearest: vulkan-rdna3\)"),
        ("sm_90", "nearest: .*vulkan-ampere"),
        ("gfx942+assume", "is for Vulkan targets"),
    ],
)
def test_an_unknown_target_is_refused_with_the_nearest(text, cause):
    with pytest.raises(RequestError, match=cause):
        parse_target(text)


@pytest.mark.parametrize(
    ("flag", "kernel"),
    [
        ("--iree-opt-level=O3", True),
        ("--iree-rocm-waves-per-eu=2", True),
        ("--iree-dispatch-creation-enable-aggressive-fusion", False),
        (
            "--iree-preprocessing-pass-pipeline=builtin.module(util.func(iree-global-opt-raise-special-ops), "
            "iree-preprocessing-pad-to-intrinsics{pad-target-type=conv})",
            False,
        ),
    ],
)
def test_usual_flags_pass(flag, kernel):
    assert parse_flag(flag) == flag
    assert is_kernel_flag(flag) == kernel


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--iree-hip-waves-per-eu=2", "now named --iree-rocm-waves-per-eu$"),
        ("--iree-hip-target=gfx942", "now named --iree-rocm-target, and is refused: .* targets decide"),
        ("--iree-hal-preprocess-executables-with=true", "runs a program"),
        ("--iree-hal-substitute-executable-sources-from=in", "names a file"),
        ("--compile-to=executable-targets", "a farm can stop at"),
        ("--iree-vulkan-dispatch-abi=bda", "use descriptors or all"),
        ("--iree-dispatch-creation-new-dump-file=out", "names a file"),
        ("--iree-codegen-tuning-spec-path=spec.mlir", "send the tuning spec as content"),
        (
            "--iree-preprocessing-pass-pipeline=builtin.module(iree-io-export-parameters{path=a})",
            "not allowed",
        ),
        (
            "--iree-preprocessing-pass-pipeline=builtin.module(iree-preprocessing-apply-pdl-patterns)",
            "not allowed",
        ),
        ("--iree-preprocessing-pass-pipeline=builtin.module(cse{a={b}})", "not allowed"),
        ("--mlir-print-ir-after-all", "use --intermediates or --compile-to"),
        ("--iree-opt-levle=O3", "not on the allow-list.*did you mean --iree-opt-level"),
        ("@flags.txt", "write each flag on its own"),
        ("--iree-opt-level O3", "write each flag on its own"),
        ("--iree-opt-level=O3\n--o=x", "write each flag on its own"),
    ],
)
def test_other_flags_are_refused_with_the_cause(flag, cause):
    with pytest.raises(RequestError, match=cause):
        parse_flag(flag)


def test_spellings_of_one_request_give_the_same_steps():
    plain = steps(hints=["dim0=1..4", "dim1=%8"])
    assert (
        steps(Content(data=b"module {}"), ["GFX942", "gfx942"], hints=["dim1=0..%8", "dim0 = 1..4"]) == plain
    )
    assert (
        steps(Content(digest=plain[0].inputs["source"]), hints=["dim1=%8", "dim0=1..4"], pipeline="Ranges")
        == plain
    )


def test_the_order_of_flags_is_kept():
    flags = ["--iree-opt-level=O3", "--iree-opt-level=O1"]
    assert steps(flags=flags) != steps(flags=flags[::-1])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"source": Content(text="")}, "the source is empty"),
        ({"source": Content(digest=Digest(sha256="../x", size=1))}, "64 lower-case hex digits"),
        (
            {"source": Content(digest=Digest(sha256="0" * 64, size=limits.SOURCE_BYTES + 1))},
            "external parameters",
        ),
        ({"targets": []}, "at least one target"),
        ({"hints": ["dim0=1"] * 257}, "256 hints"),
        ({"flags": ["-" * 5000]}, "4096 characters"),
        ({"pipeline": "fast"}, "choose from ranges, stock, nohints"),
        ({"timeout": float("nan")}, "positive number of seconds"),
    ],
)
def test_a_request_past_a_limit_is_refused(arguments, cause):
    with pytest.raises(RequestError, match=cause):
        steps(**arguments)
