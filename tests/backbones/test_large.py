"""A large model gives the features of its float32 copy without making one. Here all are large."""

import gc
import shutil
import weakref

import accelerate
import numpy as np
import peft
import pytest
import torch
import transformers

from probebook import extract, extract_images, extract_tokens, extract_words, intervene, steer
from probebook.auditing.features.encoder import Encoder
from probebook.backbones import (
    extraction,
    feature_cache,
    large,
    model,
    precision,
    resumption,
    stored,
    views,
)
from probebook.backbones.loading import ModelError
from probebook.backbones.reader import Reader
from probebook.backbones.recipe import LATEST_RULES, Recipe
from probebook.backbones.shards import ModelName, reopen
from probebook.backbones.text_model import open_model
from probebook.storage.locations import cache_folder

TEXTS = ["a dull film", "good", "not so bad"]
LM = transformers.AutoModelForCausalLM
EXPERTS = {"num_key_value_heads": 2, "num_local_experts": 3}
CHANGES = {"mixtral": EXPERTS, "rwkv": {"rescale_every": 1}, "gemma": {"hidden_size": 12}}


@pytest.fixture
def as_large(monkeypatch):
    """Call a function as if every model were large, and with nothing cached or held."""

    def as_large(function, *given, **options):
        shutil.rmtree(cache_folder(), ignore_errors=True)
        model.let_go()
        with monkeypatch.context() as patch:
            patch.setattr(views, "LARGE", 0)
            patch.setattr(stored, "_PART", 100)
            patch.setattr(model, "_DIGESTS", {})
            return function(*given, **options)

    return as_large


@pytest.fixture
def saved(tiny, by_byte, tmp_path):
    def saved(model_type="llama", loader=LM, **changes):
        changes = {"num_hidden_layers": 3} | CHANGES.get(model_type, {}) | changes
        network, folder = tiny(model_type, loader, **changes).bfloat16(), tmp_path / model_type
        for each in network.parameters():
            if each.ndim == 1:  # Some checkpoints keep their norms in float32.
                each.data = each.data.float() + 0.1 * torch.rand(len(each))
        network.save_pretrained(folder, max_shard_size="8KB")
        by_byte().save_pretrained(folder)
        return folder

    return saved


@pytest.fixture
def fetched(monkeypatch):
    """The names of the matrices that are read from a checkpoint."""
    names, get = set(), large.OffloadedWeightsLoader.__getitem__

    def noted(loader, name):
        if (values := get(loader, name)).ndim > 1:
            names.add(name)
        return values

    monkeypatch.setattr(large.OffloadedWeightsLoader, "__getitem__", noted)
    return names


@pytest.mark.parametrize("model_type", ["llama", "gpt2", "gemma", "mixtral", "mamba", "rwkv"])
def test_the_features_are_those_of_float32(saved, as_large, model_type):
    folder = saved(model_type)
    expected = extract(TEXTS, folder)
    for layers in ([0, 1], [0, 1, 2, 3]):
        found = as_large(extract, TEXTS, folder, layers=layers)
        np.testing.assert_allclose(found, expected[:, layers], atol=1e-4, rtol=1e-5)


def test_encoders_images_pickles_and_bfloat16(tiny_models, build, as_large, monkeypatch):
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 16}
    vit = build("vit", sizes | {"intermediate_size": 8}, transformers.ViTImageProcessor(size=16))
    weights = transformers.AutoModel.from_pretrained(vit).half().state_dict()
    torch.save(weights, vit / "pytorch_model.bin")
    (vit / "model.safetensors").unlink()
    pixels = np.random.default_rng(0).integers(256, size=(2, 8, 8, 3), dtype=np.uint8)
    for function, *given in [(extract_images, pixels, vit), (extract, TEXTS, tiny_models["t5"])]:
        expected = function(*given, layers=[1])
        np.testing.assert_allclose(as_large(function, *given, layers=[1]), expected, atol=1e-5)
    for module in (precision, model):
        monkeypatch.setattr(module, "has_bfloat16", lambda _: True)
    rounded = as_large(extract, TEXTS, tiny_models["t5"], layers=[1], precision="bfloat16")
    assert 1e-5 < np.linalg.norm(rounded - expected) / np.linalg.norm(expected) < 0.02


@pytest.mark.parametrize("site", ["residual", "mlp", "heads"])
def test_no_block_after_the_deepest_layer_is_read(saved, as_large, fetched, site):
    folder = saved()
    expected = extract(TEXTS, folder, layers=[1], site=site)
    found = as_large(extract, TEXTS, folder, layers=[1], site=site)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert {name.split(".")[2] for name in fetched} == {"weight", "0"}  # and the embedding


def test_a_loop_over_experts_stacks_them_once():
    fetches, values = [], torch.arange(24.0).view(3, 2, 4)
    experts = [
        stored.Stored(lambda x=x: fetches.append(x) or x.bfloat16(), x.shape) for x in values
    ]
    stack = torch.stack(experts).mT
    assert not fetches
    assert all((stack[number] + 0).equal(values[number].T) for number in range(3))
    assert len(fetches) == 3


def test_files_that_change_during_a_run_are_refused(saved, as_large, monkeypatch):
    folder, compute = saved(), extraction.compute_shard

    def compute_and_overwrite(*arguments):
        records = compute(*arguments)
        file = min(folder.glob("*.safetensors"))
        file.write_bytes(file.read_bytes()[:-2] + b"\1\1")
        return records

    monkeypatch.setattr(resumption, "SHARD_SIZE", 2)
    monkeypatch.setattr(extraction, "compute_shard", compute_and_overwrite)
    with pytest.raises(ModelError, match="changed after it was opened"):
        as_large(extract, TEXTS, folder)
    assert len(list(cache_folder().rglob("*.npy"))) == 1


def test_a_lora_applies_without_widening_the_weights(saved, as_large, tmp_path):
    settings = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)
    adapted = peft.get_peft_model(LM.from_pretrained(saved()), settings)
    adapted.save_pretrained(folder := tmp_path / "adapter", save_embedding_layers=False)
    expected = extract(TEXTS, folder, layers=[2])
    np.testing.assert_allclose(as_large(extract, TEXTS, folder, layers=[2]), expected, atol=1e-4)
    weight = as_large(lambda: open_model(folder).frozen).layers[0].mlp.up_proj.weight
    assert weight.as_stored().dtype == torch.bfloat16


def test_an_intervention_gives_the_same_responses(saved, as_large):
    texts, concept = [f"{n:02}{'ab'[n % 2]}" for n in range(60)], np.arange(60) % 2
    given = texts, concept, saved()
    options = {"template": "{text}\n", "words": ["a", "b"], "layers": [2]}
    found, expected = as_large(intervene, *given, **options), intervene(*given, **options)
    steered = (each.tables["responses"]["steered"] for each in (found, expected))
    np.testing.assert_allclose(*steered, atol=2e-3)


def test_untrained_weights_follow_the_architecture_and_depend_on_the_seed_alone(saved, as_large):
    folder, state = saved("gpt2", hidden_size=64), torch.get_rng_state()
    shallow = as_large(extract, TEXTS, folder, layers=[1], random_seed=1)
    deep, other = (as_large(extract, TEXTS, folder, random_seed=seed) for seed in (1, 2))
    assert (shallow == deep[:, [1]]).all() and not np.allclose(deep, other, atol=0.1)
    whole = as_large(lambda: open_model(folder, 1).network).state_dict()
    for name, usual in open_model(folder, 1).network.state_dict().items():
        for statistic in (torch.mean, torch.std):
            assert abs(statistic(whole[name]) - statistic(usual)) < 0.02
    assert not whole["h.0.mlp.c_fc.weight"].equal(whole["h.1.mlp.c_fc.weight"])
    assert as_large(lambda: reopen(ModelName.of(open_model(folder, 1)))).random_seed == 1
    assert state.equal(torch.get_rng_state())


def test_the_trained_and_the_untrained_model_are_not_held_together(saved):
    encoder = Encoder.open(Recipe("texts", str(saved()), rules=LATEST_RULES), "cpu")
    encoder.encode(TEXTS, [1])
    on_worker = reopen(ModelName.of(encoder.model))
    held = [weakref.ref(next(each.network.parameters())) for each in (encoder.model, on_worker)]
    reopen(ModelName.of(encoder.untrained(0).model))
    gc.collect()
    assert [each() for each in held] == [None, None]
    assert encoder.encode(["new"], [1])[0].shape == (1, 1, 16)


def test_a_loaded_model_is_not_copied_to_float32(tiny):
    given = tiny("llama").bfloat16()
    for own, viewed in zip(given.parameters(), views.view(given).parameters(), strict=True):
        assert viewed.dtype == torch.float32
        assert own.ndim == 1 or viewed.as_stored().data_ptr() == own.data_ptr()


def test_a_model_that_accelerate_has_offloaded_is_read_and_steered(tiny, by_byte, tmp_path):
    given, options = tiny("llama", LM).bfloat16(), {"tokenizer": by_byte(), "device": "cpu"}
    expected = extract(TEXTS, given, **options)
    accelerate.disk_offload(given, tmp_path / "offloaded", torch.device("cpu"))
    np.testing.assert_allclose(extract(TEXTS, given, **options), expected, atol=1e-6)
    with steer(given, np.ones(16), 1):
        found = extract(TEXTS, given, **options)
    np.testing.assert_allclose(found[:, 1], expected[:, 1] + 1, atol=1e-5)
    assert all(each.is_meta for each in given.parameters())
    with pytest.raises(ModelError, match="not in memory"):
        extract(TEXTS, tiny("llama").to("meta"), **options)


@pytest.mark.parametrize(
    ("limit", "value", "shape"),
    [
        ("CHEAP_RECORD", 48, (4, 3, 16)),
        ("CHEAP_RECORD", 47, (4, 2, 16)),
        ("CHEAP_RECORD", 31, (1, 2, 16)),
        ("CHEAP_IN_ALL", 3 * 4 * 32, (4, 2, 16)),
    ],
)
def test_the_cache_keeps_more_than_was_asked_only_while_that_is_cheap(
    tiny_models, monkeypatch, limit, value, shape
):
    folder = tiny_models["distilbert"]
    tokens = extract_tokens(TEXTS, folder, layers=[2, 0]).features
    expected = np.array([each.max(axis=0) for each in tokens])
    monkeypatch.setattr(feature_cache, limit, value)
    np.testing.assert_allclose(extract(TEXTS, folder, None, "max", [2, 0]), expected, atol=1e-5)
    (shard,) = cache_folder().rglob("*.npy")
    assert np.load(shard)["pooled"].shape[1:] == shape
    # A part of it is found, in another order too, and is not computed again.
    monkeypatch.setattr(feature_cache, "CHEAP_RECORD", 0)
    with monkeypatch.context() as patch:
        patch.setattr(extraction, "compute_shard", None)
        for rows in ([0, 1, 2], [2, 0]):
            found = extract([TEXTS[row] for row in rows], folder, None, "max", [2])
            np.testing.assert_allclose(found, expected[rows, :1], atol=1e-5)
    means = extract(TEXTS, folder, layers=[2])[:, 0]
    np.testing.assert_allclose(means, [each[:, 0].mean(axis=0) for each in tokens], atol=1e-5)


def test_words_keep_only_their_layers_if_more_is_not_cheap(tiny_models, monkeypatch):
    given = [["good", "film"]], tiny_models["gpt2"]
    expected = extract_words(*given)
    shutil.rmtree(cache_folder())
    monkeypatch.setattr(feature_cache, "CHEAP_RECORD", 0)
    assert (extract_words(*given, layers=[2, 1]) == expected[:, [2, 1]]).all()
    (shard,) = cache_folder().rglob("*.npy")
    assert np.load(shard)["pooled"].shape == (2, 1, 2, 16)
    everything = extraction.encode(["good"], Reader.of(open_model(given[1])))
    assert next(everything.shards)["pooled"].shape == (1, 4, 3, 16)
