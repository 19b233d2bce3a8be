"""`torch.export` programs, from the module to its answers."""

import numpy as np
import pytest
import torch
from torch.export import Dim, export

import hintfarm
from hintfarm._models.sources import import_model

WORDS, WIDTH = 40, 32


class Decoder(torch.nn.Module):
    """One step of attention over a cache, with tied weights."""

    def __init__(self, seed=0):
        super().__init__()
        torch.manual_seed(seed)
        self.embed, self.norm = torch.nn.Embedding(WORDS, WIDTH), torch.nn.LayerNorm(WIDTH)
        self.head = torch.nn.Linear(WIDTH, WORDS, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, ids, past):
        query = self.norm(self.embed(ids))
        present = torch.cat([past, query], 1)
        # As the hub's models build their masks.
        mask = ids.new_ones((), dtype=torch.bool) & (torch.arange(present.shape[1]) != 1)[None, None]
        mixed = torch.nn.functional.scaled_dot_product_attention(query, present, present, mask)
        return {"logits": self.head(mixed), "present": present}


def exported(module):
    example = torch.zeros(1, 3, dtype=torch.long), torch.zeros(1, 4, WIDTH)
    shapes = {"ids": {1: Dim("tokens", max=64)}, "past": {1: Dim("cached", min=0, max=64)}}
    return export(module.eval(), example, dynamic_shapes=shapes)


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    monkeypatch.setenv("HINTFARM_HOME", str(tmp_path / "home"))


@pytest.mark.slow
def test_a_cache_stays_on_the_device_from_empty_on(farm):
    module = Decoder()
    model = hintfarm.load(exported(module), server=farm.address, hints=["tokens=1..8"], specialize=False)
    assert model.input_names == ("ids", "past")
    past, expected = np.zeros((1, 0, WIDTH), np.float32), {"present": torch.zeros(1, 0, WIDTH)}
    for ids in [[3, 1, 4]], [[15]], [[9]]:
        found = model.on_device(ids=ids, past=past)
        with torch.no_grad():
            expected = module(torch.tensor(ids), expected["present"])
        past = found["present"]
        assert isinstance(past, hintfarm.DeviceArray)
        np.testing.assert_allclose(found["logits"].numpy(), expected["logits"], atol=1e-3)
    with pytest.raises(hintfarm.RequestError, match=r"tokens is 9 in ids, and must be 1\.\.8"):
        model([[0] * 9], past)


def test_a_saved_program_gives_the_answers_of_its_own_weights(farm, tmp_path):
    module = Decoder(seed=1)
    torch.export.save(exported(module), tmp_path / "decoder.pt2")
    model = hintfarm.load(tmp_path / "decoder.pt2", server=farm.address, hints=["ids.dim1=1..8"])
    ids, past = torch.tensor([[7, 8]]), torch.ones(1, 5, WIDTH)
    with torch.no_grad():
        np.testing.assert_allclose(model(ids, past)["logits"], module(ids, past)["logits"], atol=1e-3)


def test_weights_do_not_change_the_mlir_and_tied_ones_are_one():
    first, second = (import_model(exported(Decoder(seed))) for seed in (0, 1))
    assert first.mlir == second.mlir
    assert sorted(each.shape for each in first.weights.values()) == [(WIDTH,), (WIDTH,), (WORDS, WIDTH)]


def test_a_program_that_changes_its_state_is_refused():
    with pytest.raises(hintfarm.RequestError, match=r"in place; export it after eval\(\)"):
        import_model(export(torch.nn.BatchNorm1d(4), (torch.ones(3, 4),)))


def test_a_module_or_a_checkpoint_is_refused_with_the_way_to_export_it(tmp_path):
    with pytest.raises(hintfarm.RequestError, match=r"torch\.export\.export\(\) gives; not a Decoder"):
        import_model(Decoder())
    torch.save(Decoder().state_dict(), tmp_path / "weights.pt2")
    with pytest.raises(hintfarm.RequestError, match=r"cannot load .*weights\.pt2"):
        import_model(tmp_path / "weights.pt2")


@pytest.mark.slow
def test_a_convolution_with_a_batch_norm_is_right(farm):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.BatchNorm2d(8), torch.nn.MaxPool2d(2))
    module(images := torch.randn(3, 3, 8, 8))
    program = export(module.eval(), (images,), dynamic_shapes=[{0: Dim("batch", max=4)}])
    model = hintfarm.load(program, server=farm.address)
    with torch.no_grad():
        np.testing.assert_allclose(model(images[:1])[0], module(images[:1]), atol=1e-4)
    with pytest.raises(hintfarm.RequestError, match=r"batch is 5 in input, and must be 0?\.\.4"):
        model(torch.ones(5, 3, 8, 8))
