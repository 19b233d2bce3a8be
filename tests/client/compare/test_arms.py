import pytest

from hintfarm.v1.compare_pb2 import CompareRequest
from hintfarm.v1.compile_pb2 import CompileOptions
from hintfarm_cli.comparison.arms import Axes, expand
from hintfarm_cli.comparison.sources import Sources
from hintfarm_core.comparison.plan import compile_requests
from hintfarm_core.errors import RequestError


def arms(hints=(), **axes):
    return expand(Axes(**axes), CompileOptions(hints=hints))


@pytest.mark.parametrize(
    ("axes", "names"),
    [
        (
            {"targets": ["GFX942", "vulkan"], "pipelines": ["stock", "ranges"]},
            ["gfx942 stock", "gfx942 ranges", "vulkan stock", "vulkan ranges"],
        ),
        ({"targets": ["gfx942"], "compiler_versions": ["3.13", "3.14"]}, ["IREE 3.13", "IREE 3.14"]),
        ({"hint_sets": ["", "dim1=%32 dim0=1..8"]}, ["no hints", "dim0=1..8 dim1=%32"]),
        ({"hints": ["dim0=1..8"], "hint_sets": ["", "dim1=%32"]}, ["base", "dim1=%32"]),
        ({"flag_sets": ["", "--iree-opt-level=O3"]}, ["no flags", "--iree-opt-level=O3"]),
        ({"targets": ["gfx942", "gfx942"]}, ["gfx942", "gfx942 (2)"]),
        ({"explicit": ["name='my arm'", "guards=off"]}, ["my arm", "no guards"]),
    ],
)
def test_arms_are_named_by_what_sets_them_apart(axes, names):
    assert [arm.name for arm in arms(**axes)] == names


def test_an_explicit_arm_adds_to_the_options_and_overrides_them():
    old, new = arms(["dim0=1..8"], targets=["gfx942"], explicit=["", "target=gfx950 hint=dim1=%32"])
    assert (old.target, old.options.hints) == ("gfx942", ["dim0=1..8"])
    assert (new.target, new.options.hints) == ("gfx950", ["dim0=1..8", "dim1=%32"])


@pytest.mark.parametrize(
    ("axes", "cause"),
    [
        ({"targets": ["gfx942"]}, "needs two arms"),
        ({"targets": ["gfx942"] * 6, "pipelines": ["stock"] * 6}, "the limit is 32"),
        ({"explicit": ["", "pipline=stock"]}, "'pipline=stock' is not KEY=VALUE"),
        ({"hint_sets": ["", "'dim0"]}, "no closing quotation"),
    ],
)
def test_wrong_arms_are_refused_with_their_cause(axes, cause):
    with pytest.raises(RequestError, match=cause):
        arms(**axes)


@pytest.fixture
def manifest(tmp_path):
    (tmp_path / "model.mlir").write_text("module {}")
    (tmp_path / "own.mlir").write_text("own spec")
    path = tmp_path / "release.toml"
    path.write_text(
        'format_version = 1\n[[build]]\nsources = ["model.mlir"]\ntargets = ["gfx942", "vulkan"]\n'
        'hints = ["dim0=1..8"]\npipeline = "stock"\ntuning_spec = "own.mlir"\n'
    )
    return path


def test_a_manifests_entries_keep_what_the_arm_does_not_set(manifest, tmp_path):
    (tmp_path / "other.mlir").write_text("other spec")
    request = CompareRequest(
        arms=arms(explicit=["", f"pipeline=ranges hint=dim1=%4 tuning-spec='{tmp_path / 'other.mlir'}'"])
    )
    Sources([manifest]).add_to(request)
    assert [source.name for source in request.sources] == ["model/gfx942", "model/vulkan"]
    assert [
        (entry.targets, entry.options.pipeline, entry.options.hints, entry.options.tuning_spec.data)
        for entry in compile_requests(request, request.sources[1])
    ] == [
        (["vulkan"], "stock", ["dim0=1..8"], b"own spec"),
        (["vulkan"], "ranges", ["dim0=1..8", "dim1=%4"], b"other spec"),
    ]


def test_arms_with_targets_replace_a_manifests_targets(manifest):
    request = CompareRequest(arms=arms(targets=["gfx950", "gfx1201"]))
    Sources([manifest]).add_to(request)
    (source,) = request.sources
    assert [entry.targets for entry in compile_requests(request, source)] == [["gfx950"], ["gfx1201"]]


def test_a_plain_file_needs_a_target(manifest):
    with pytest.raises(RequestError, match="name a target with -t"):
        Sources([manifest.with_name("model.mlir")]).add_to(
            CompareRequest(arms=arms(pipelines=["stock", "ranges"]))
        )
