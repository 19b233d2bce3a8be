"""ONNX files as the source of a compile."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import hintfarm
from hintfarm._models.sources import import_model
from tests.support.cli import run_cli
from tests.support.models import assert_right, make_inputs, make_onnx, make_weights, save_onnx

EXTERNAL = {"save_as_external_data": True, "location": "model.onnx_data", "size_threshold": 0}


@pytest.fixture
def client(farm):
    with hintfarm.Client(farm.address) as connected:
        yield connected


@pytest.fixture
def cli(farm, tmp_path):
    save_onnx(tmp_path / "model.onnx")
    return lambda *arguments: run_cli(*arguments, "--server", farm.address, cwd=tmp_path)


def test_the_mlir_has_no_weights_wherever_the_file_keeps_them(tmp_path):
    inside = import_model(save_onnx(tmp_path / "a/model.onnx"))
    beside = import_model(save_onnx(tmp_path / "b/Model.ONNX", seed=1, format="protobuf", **EXTERNAL))
    assert inside.mlir == beside.mlir
    for model, seed in (inside, 0), (beside, 1):
        found = {key: bytes(each.data) for key, each in model.weights.items()}
        assert found == {key: each.tobytes() for key, each in make_weights(seed).items()}


def test_a_model_with_other_weights_is_a_cache_hit(client, tmp_path):
    first = client.compile(save_onnx(tmp_path / "base.onnx"), ["vulkan"])[0]
    tuned = client.compile(save_onnx(tmp_path / "tuned.onnx", seed=1), ["vulkan"])[0]
    assert tuned.cached
    assert tuned.module == first.module
    (function,) = (each for each in tuned.report.functions if each.name == "tagger")
    assert [each.name for each in function.arguments] == ["input_ids", "scale"]
    assert [each.name for each in function.results] == ["logits", "hidden"]


def test_a_name_means_the_same_as_the_dimensions_that_have_it(client, tmp_path):
    path = save_onnx(tmp_path / "model.onnx")
    named = client.compile(path, ["vulkan"], hints=["sequence_length=1..64"], prefer=["batch_size=2"])[0]
    plain = client.compile(path, ["vulkan"], hints=["dim1=1..64"], prefer=["dim0=2"])[0]
    assert named.ok
    assert named.key == plain.key
    with pytest.raises(hintfarm.RequestError, match="named 'tokens'; it has batch_size, sequence_length"):
        client.compile(path, ["vulkan"], hints=["tokens=1..64"])


def test_iree_run_module_runs_the_output_folder(cli, tmp_path):
    done = cli("compile", "model.onnx", "-t", "vulkan", "-o", "out")
    assert done.returncode == 0, done.stderr
    inputs = make_inputs(2, 7)
    for name, array in inputs.items():
        np.save(tmp_path / name, array)
    command = [
        *(Path(sys.executable).with_name("iree-run-module"), "--device=vulkan", "--function=tagger"),
        *("--module=out/vulkan/module.vmfb", "--parameters=model=out/vulkan/module.safetensors"),
        *("--input=@input_ids.npy", "--input=@scale.npy", "--output=@logits.npy", "--output="),
    ]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert_right(np.load(tmp_path / "logits.npy"), inputs)


@pytest.mark.slow
def test_run_uses_the_models_own_weights(cli, tmp_path):
    inputs = make_inputs(1, 3)
    for name, array in inputs.items():
        np.save(tmp_path / name, array)
    files = "--input", "@input_ids.npy", "--input", "@scale.npy", "--output", "logits.npy"
    done = cli("run", "model.onnx", "-t", "gfx942", *files, "--check")
    assert done.returncode == 0, done.stderr
    assert_right(np.load(tmp_path / "logits.npy"), inputs)


def test_compare_and_advise_take_a_model_and_its_names(cli, tmp_path):
    done = cli("compare", "model.onnx", "-t", "vulkan", "-t", "gfx942", "--hint", "batch_size=1..4", "--json")
    assert done.returncode == 0, done.stderr
    assert len(json.loads(done.stdout)["arms"]) == 2
    (tmp_path / "shapes.txt").write_text("1x32 1x32x32\n" * 9 + "2x5 2x5x32\n")
    done = cli(
        "advise", "model.onnx", "-t", "vulkan", "--shapes", "shapes.txt", "--no-run", "--max-tries", "1"
    )
    assert done.returncode == 0, done.stderr
    assert "dim1=32" in done.stdout


@pytest.mark.slow
def test_a_build_follows_a_change_of_weights_alone(cli, farm, tmp_path):
    (tmp_path / "build.toml").write_text(
        'format_version = 1\n[[build]]\nsources = ["*.onnx"]\ntargets = ["vulkan"]\n'
        'hints = ["sequence_length=1..64"]\n'
    )
    inputs = make_inputs(2, 3)
    for seed in 0, 1:
        save_onnx(tmp_path / "model.onnx", seed)
        done = cli("build", "build.toml", "-o", "out")
        assert done.returncode == 0, done.stderr
        assert_right(hintfarm.load(tmp_path / "out")(**inputs)["logits"], inputs, seed)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-40]), "not an ONNX model, or only a part"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_text("<html>Not found</html>"), "not an ONNX model"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer"),
        (lambda path: path.unlink(), "cannot read"),
        (lambda path: path.with_suffix(".onnx_data").unlink(), "external data: cannot read"),
        (lambda path: path.with_suffix(".onnx_data").write_bytes(b"short"), "ends before embed.weight"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, change, cause):
    change(path := save_onnx(tmp_path / "model.onnx", **EXTERNAL))
    with pytest.raises(hintfarm.RequestError, match=cause):
        import_model(path)


def test_external_data_stays_inside_the_models_folder(tmp_path):
    path = save_onnx(tmp_path / "inner/model.onnx", **EXTERNAL)
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../model.onnx_data"
    path.write_bytes(model.SerializeToString())
    with pytest.raises(hintfarm.RequestError, match="outside its folder"):
        import_model(path)


def test_an_operator_that_onnx_does_not_know_is_named(tmp_path):
    model = make_onnx(make_weights())
    model.graph.node[1].op_type, model.graph.node[1].domain = "FusedGelu", "com.example"
    model.opset_import.append(helper.make_opsetid("com.example", 1))
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(hintfarm.RequestError, match=r"com\.example\.FusedGelu"):
        import_model(tmp_path / "model.onnx")


def test_an_operator_that_iree_does_not_lower_is_named(client, tmp_path):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [2, 3, 4, 4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Swish", ["x"], ["y"])], "g", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 24)]), tmp_path / "m.onnx")
    failure = client.compile(tmp_path / "m.onnx", ["vulkan"])[0].failure
    assert "IREE does not support this use of the operator onnx.Swish" in failure.message


def test_a_missing_extra_is_named(tmp_path):
    script = "import sys, hintfarm_cli; sys.modules['onnx'] = None; hintfarm_cli.main()"
    command = [sys.executable, "-c", script, "compile", save_onnx(tmp_path / "m.onnx"), "-tvulkan", "--local"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert "install the extra hintfarm[onnx]" in done.stderr


def test_dynamic_quantization_has_a_zero_point_above_127(farm, tmp_path, monkeypatch):
    monkeypatch.setenv("HINTFARM_HOME", str(tmp_path))
    kinds = {"y": (TensorProto.UINT8, [4]), "scale": (TensorProto.FLOAT, []), "zero": (TensorProto.UINT8, [])}
    graph = helper.make_graph(
        [helper.make_node("DynamicQuantizeLinear", ["x"], list(kinds))],
        "quantize",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [4])],
        [helper.make_tensor_value_info(name, *kind) for name, kind in kinds.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)]), tmp_path / "q.onnx")
    y, scale, zero = hintfarm.load(tmp_path / "q.onnx", server=farm.address)([-200.75, 0, 7.25, 54.25])
    assert (y.tolist(), scale, zero) == ([0, 201, 208, 255], 1, 201)
