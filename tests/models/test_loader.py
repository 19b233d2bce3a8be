"""`hintfarm.load`, as a model server uses it."""

import logging
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from iree import runtime

import hintfarm
from hintfarm._models.weights import Weight, safetensors_chunks
from hintfarm_runtime.loader.hot_shapes import HOT_CALLS, MOST_VARIANTS, HotShapes
from tests.support.cli import PROGRAM
from tests.support.farm import Farm
from tests.support.models import assert_right, make_inputs, make_weights, save_onnx

HINTS = ["sequence_length=1..64"]
INPUTS = make_inputs(2, 5)


@pytest.fixture(scope="module", autouse=True)
def _home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HINTFARM_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return save_onnx(tmp_path_factory.mktemp("model") / "model.onnx")


@pytest.fixture(scope="module")
def load(farm, path):
    return lambda **options: hintfarm.load(path, **{"server": farm.address, "hints": HINTS} | options)


@pytest.fixture(scope="module")
def model(load):
    return load(specialize=False)


def save_safetensors(path, arrays):
    weights = {key: Weight("f32", each.shape, memoryview(each.tobytes())) for key, each in arrays.items()}
    path.write_bytes(b"".join(safetensors_chunks(weights)))
    return path


def heat(model, inputs):
    for _ in range(HOT_CALLS):
        model(**inputs)
    assert model.wait_for_specialization(200)


@pytest.mark.parametrize("shape", [(1, 1), (2, 5), (3, 64), (0, 4)])
def test_it_takes_and_gives_arrays_by_position_or_name(model, shape):
    inputs = make_inputs(*shape)
    logits, hidden = model(*inputs.values())
    assert_right(logits, inputs)
    assert np.array_equal(model(**inputs)["hidden"], hidden)


def test_an_array_need_not_be_contiguous(model):
    assert_right(model(**{name: np.asfortranarray(each) for name, each in INPUTS.items()})[0], INPUTS)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (
            {"input_ids": INPUTS["input_ids"]},
            r"lacks scale; the model takes \(input_ids: int64\[batch_size, ",
        ),
        (INPUTS | {"mask": 0}, "there is no input 'mask'; the model takes"),
        (INPUTS | {"scale": np.ones((2, 5, 32))}, r"scale: float32\[.*, 32\] is given as float64"),
        (INPUTS | {"input_ids": np.zeros(5, np.int64)}, r"sequence_length\] is given with the shape \[5\]"),
        (INPUTS | {"input_ids": [[1] * 4] * 2}, "sequence_length is 4 in input_ids, and 5 in scale"),
        (make_inputs(1, 65), r"sequence_length is 65 in input_ids, and must be 1\.\.64"),
    ],
)
def test_a_wrong_call_is_told_what_the_model_takes(model, inputs, message):
    with pytest.raises(hintfarm.RequestError, match=message):
        model(**inputs)


def test_other_weights_come_from_each_kind_of_file(load, tmp_path):
    index = runtime.ParameterIndex()
    for key, array in make_weights(1).items():
        index.add_buffer(key, array)
    index.create_archive_file(str(tmp_path / "w.irpa"))
    safetensors = save_safetensors(tmp_path / "w.safetensors", make_weights(1))
    for weights in tmp_path / "w.irpa", str(safetensors), [save_onnx(tmp_path / "w.onnx", 1)]:
        assert_right(load(weights=weights)(**INPUTS)[0], INPUTS, seed=1)


def test_weights_that_do_not_fit_are_refused(load, tmp_path):
    turned = {key: each.T.copy() for key, each in make_weights().items()}
    with pytest.raises(hintfarm.Error, match=r"is f32\[\d+, \d+\], and the module needs f32\["):
        load(weights=save_safetensors(tmp_path / "turned.safetensors", turned))
    with pytest.raises(hintfarm.Error, match="lacks 3 of the weights"):
        load(weights=save_safetensors(tmp_path / "other.safetensors", {"x": np.ones(1, np.float32)}))


def test_it_loads_a_saved_folder_with_no_farm(farm, path, tmp_path):
    with hintfarm.Client(farm.address) as client:
        client.compile(path, ["gfx942", "vulkan"]).save(tmp_path)
    for options, device in ({}, "llvmpipe"), ({"target": "gfx942"}, "gfx942 emulator"):
        model = hintfarm.load(tmp_path, **options)
        assert device in model.device
        assert_right(model(**INPUTS)["logits"], INPUTS)


def test_it_loads_mlir(farm):
    a, b = np.ones((3, 256), np.float32), np.ones((256, 128), np.float32)
    assert (hintfarm.load(PROGRAM, server=farm.address)(a, arg1=b)[0] == 256).all()


@pytest.mark.slow
def test_a_server_restarts_and_goes_on_while_the_farm_is_down(path, tmp_path, caplog):
    with Farm(tmp_path, slots=1) as farm:
        options = {"server": farm.address, "hints": ["batch_size=2"]}
        hintfarm.load(path, **options)
    model = hintfarm.load(path, **options, connect_timeout=0)
    assert "serving the module of an earlier start" in caplog.text
    heat(model, INPUTS)
    assert model.specialized == []
    assert_right(model(**INPUTS)[0], INPUTS)
    with pytest.raises(hintfarm.UnavailableError):
        hintfarm.load(path, server=farm.address, hints=["batch_size=3"], connect_timeout=0)


def test_no_call_fails_through_a_switch_and_the_next_server_finds_the_kernels(farm, load, path):
    model, switched = load(), threading.Event()

    def serve(length):
        inputs, calls = make_inputs(2, length), 0
        while calls < 5:
            assert_right(model(**inputs)[0], inputs)
            if len(model.specialized) == 2:
                switched.set()
            calls += switched.is_set()

    with ThreadPoolExecutor(4) as threads:
        try:
            list(threads.map(serve, [8, 8, 16, 16], timeout=200))
        finally:
            switched.set()
    assert sorted(model.specialized) == ["tagger:dim0=2,dim1=16", "tagger:dim0=2,dim1=8"]
    assert_right(model(**INPUTS)[0], INPUTS)
    with hintfarm.Client(farm.address) as client:
        second = client.compile(path, ["local"], hints=HINTS, prefer=model.specialized[::-1])[0]
    assert second.cached


def test_a_module_that_gives_other_answers_never_serves(load, tmp_path, caplog):
    model = load()
    model._specializer._build = lambda _: load(weights=save_onnx(tmp_path / "other.onnx", 1))._program
    with caplog.at_level(logging.WARNING):
        heat(model, INPUTS)
    assert "disagrees with the old" in caplog.text
    assert model.specialized == []
    assert_right(model(**INPUTS)[0], INPUTS)


@pytest.mark.slow
def test_it_does_not_specialize_when_told_not_to(model):
    heat(model, INPUTS)
    assert model.specialized == []


def test_the_hot_shapes_are_bounded_and_a_decoder_has_one():
    shapes = HotShapes()
    hot = [shapes.count((2, size)) for size in range(2, 16) for _ in range(4 * HOT_CALLS)]
    assert [each for each in hot if each] == [(2, size) for size in range(2, 2 + MOST_VARIANTS)]
    shapes = HotShapes()
    assert [each for past in range(2, 500) if (each := shapes.count((1, past)))] == [(1, None)]


@pytest.mark.slow
def test_with_no_server_and_no_redis_it_compiles_in_this_process(path, tmp_path, monkeypatch, caplog):
    monkeypatch.delenv("HINTFARM_SERVER", raising=False)
    monkeypatch.setenv("PATH", "")
    # Redis is also looked for beside the interpreter.
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    (tmp_path / "bin/python").chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "bin/python"))
    assert_right(hintfarm.load(path)(**INPUTS)[0], INPUTS)
    assert "compiling locally" in caplog.text
