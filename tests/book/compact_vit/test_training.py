import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from probebook.storage.locations import cache_folder
from probebook_book.compact_vit import training
from probebook_book.compact_vit.training import Recipe, train
from probebook_book.compact_vit.vit import Architecture, Block, embed
from probebook_book.datasets.images import Images, load_images

SHAPE = Architecture(image_size=16, patch_size=8, width=16, blocks=2, attention_heads=2)
RECIPE = Recipe(epochs=4, batch_size=32, learning_rate=0.01)

# Dies without any clean-up, after writing the third epoch's file but before renaming it.
KILLED = f"""
import os, pathlib, torch
from probebook_book.compact_vit.training import *
from probebook_book.datasets.images import load_images
torch.set_num_threads({{threads}})
rename = pathlib.Path.replace
pathlib.Path.replace = lambda a, b: os._exit(9) if "epoch-003" in b.name else rename(a, b)
train(load_images("mnist-sample", "test"), {SHAPE}, {RECIPE}, "cpu")
"""


@pytest.fixture(scope="module")
def images():
    return load_images("mnist-sample", "test")


@pytest.fixture
def trained_epochs(monkeypatch):
    epochs, original = [], training._run_epoch
    monkeypatch.setattr(training, "_run_epoch", lambda *a: epochs.append(a[4]) or original(*a))
    return epochs


def same(one, other):
    return all((one.weights[name] == other.weights[name]).all() for name in one.weights)


def test_it_learns_digits_but_not_shuffled_labels(images):
    shuffled = replace(images, labels=np.random.default_rng(0).permutation(images.labels))
    assert train(images, SHAPE, RECIPE)[-1].accuracy > 0.4
    assert train(shuffled, SHAPE, RECIPE)[-1].accuracy < 0.2


def test_a_killed_run_resumes_to_the_same_weights(images, trained_epochs, tmp_path, monkeypatch):
    expected = train(images, SHAPE, RECIPE, "cpu")
    monkeypatch.setenv("PROBEBOOK_CACHE", str(tmp_path / "other"))
    script = KILLED.format(threads=torch.get_num_threads())
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9
    trained_epochs.clear()
    assert all(map(same, train(images, SHAPE, RECIPE, "cpu"), expected))
    assert trained_epochs == [3, 4]
    assert not same(train(images, SHAPE, replace(RECIPE, seed=1))[0], expected[0])


def test_a_damaged_checkpoint_is_trained_again(images, trained_epochs):
    expected = train(images, SHAPE, RECIPE, "cpu")
    next(cache_folder().rglob("epoch-002.*")).write_bytes(b"damaged")
    with pytest.warns(UserWarning, match="damaged"):
        assert all(map(same, train(images, SHAPE, RECIPE, "cpu"), expected))
    assert trained_epochs == [1, 2, 3, 4, 2]


def test_features_do_not_depend_on_the_batch(images):
    weights = train(images, SHAPE, replace(RECIPE, epochs=1))[1].weights
    together = embed(weights, SHAPE, images.pixels[:200])
    np.testing.assert_allclose(
        embed(weights, SHAPE, images.pixels[150:151])[0], together[150], atol=1e-5
    )


def test_a_block_equals_torchs_encoder_layer():
    torch.manual_seed(0)
    block, tokens = Block(16, 2), torch.randn(3, 5, 16)
    oracle = torch.nn.TransformerEncoderLayer(
        16, 2, 64, 0, "gelu", batch_first=True, norm_first=True
    )
    oracle.self_attn.in_proj_weight = block.attention_in[1].weight
    oracle.self_attn.in_proj_bias = block.attention_in[1].bias
    oracle.self_attn.out_proj = block.attention_out
    oracle.linear1, oracle.linear2 = block.mlp[1], block.mlp[3]
    torch.testing.assert_close(block(tokens), oracle(tokens))
    torch.testing.assert_close(block(tokens, keep=1), oracle(tokens)[:, :1])


def test_the_network_learns_a_label_that_only_colour_shows():
    labels = np.arange(120) % 3
    pixels = np.zeros((120, 16, 16, 3), np.uint8)
    pixels[np.arange(120), :, :, labels] = 200
    last = train(Images(pixels, labels, np.arange(120)), SHAPE, RECIPE, "cpu")[-1]
    assert last.accuracy == 1 and embed(last.weights, SHAPE, pixels, "cpu").shape == (120, 16)
