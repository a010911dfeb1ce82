"""A small model stays in memory between calls. It serves no other, and is not held beside one."""

import gc
import shutil
import weakref
from functools import partial

import numpy as np
import pytest
import safetensors.numpy

from probebook import extract, extract_tokens
from probebook.backbones import model, views
from probebook.backbones.text_model import open_model

embed = partial(extract, ["good film", "the worst movie"], cache=False)


@pytest.fixture
def folder(tiny_models, tmp_path):
    return shutil.copytree(tiny_models["distilbert"], tmp_path / "model")


@pytest.fixture
def built(monkeypatch, request):
    """A weak reference to a weight of each network, which is built only when the others are gone.

    The garbage collector is off, as it may not come in time.
    """
    weights = []

    def noting(build):
        def noted(*given, **options):
            assert all(each() is None for each in weights)
            network = build(*given, **options)
            whole = network[0] if isinstance(network, tuple) else network
            weights.append(weakref.ref(next(whole.parameters())))
            return network

        return noted

    for name in ("_load", "_random"):
        monkeypatch.setattr(model.Model, name, noting(getattr(model.Model, name)))
    request.addfinalizer(gc.enable)
    gc.disable()
    return weights


def test_a_second_call_loads_nothing(folder, built):
    first = embed(folder)
    embed(folder, pooling="max", layers=[1], site="mlp", batch_size=1)
    assert (embed(folder) == first).all() and len(built) == 1
    model.let_go()
    assert built[0]() is None
    assert (embed(folder) == first).all() and len(built) == 2


def test_the_held_model_serves_no_other(folder, tiny_models, built):
    found = [embed(folder, random_seed=seed) for seed in (0, 1, None)]
    file = folder / "model.safetensors"
    weights = {name: value / 2 for name, value in safetensors.numpy.load(file.read_bytes()).items()}
    file.write_bytes(safetensors.numpy.save(weights, {"format": "pt"}))
    found += [embed(folder), embed(tiny_models["gpt2"])]
    assert len(built) == len(found)
    assert all(np.abs(found[a] - found[b]).max() > 0.1 for a in range(5) for b in range(a))


def test_it_goes_when_a_network_is_loaded_for_other_work(folder, built):
    embed(folder)
    extract_tokens(["good"], folder)
    embed(folder)
    open_model(folder).pretrained()
    assert len(built) == 4


@pytest.mark.parametrize(("module", "limit"), [(model, "_MOST_HELD"), (views, "LARGE")])
def test_a_larger_model_goes_when_the_call_ends(folder, built, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 100)
    embed(folder)
    assert [each() for each in built] == [None]
