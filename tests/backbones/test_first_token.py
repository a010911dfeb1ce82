"""A causal model's first position holds no word, and is no part of any feature."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from probebook import audit_file, extract, load_probe
from probebook.auditing.settings import AuditSettings
from probebook.backbones.model import let_go
from probebook.backbones.text_model import TextModel, open_model

SIZE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 20}
TEXT = SIZE | {"intermediate_size": 32, "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
DECODER = TEXT | {"num_key_value_heads": 2, "head_dim": 8}


@pytest.fixture
def bare(tiny_models):
    """A tokenizer that adds no special token, and names only those that it is given."""
    return lambda **named: transformers.AutoTokenizer.from_pretrained(tiny_models["gpt2"], **named)


@pytest.mark.parametrize(
    ("model_type", "sizes", "causal"),
    [
        ("bert", TEXT, False),
        ("bert", TEXT | {"is_decoder": True}, True),
        ("llama", DECODER, True),
        ("mamba", TEXT, True),
        ("gemma3_text", DECODER | {"use_bidirectional_attention": True}, False),
        ("xlnet", {"d_model": 16, "n_layer": 2, "n_head": 2, "d_inner": 16}, False),
    ],
)
def test_a_model_is_causal_by_what_it_does(build, bare, model_type, sizes, causal):
    opened = open_model(build(model_type, sizes, bare()), random_seed=0)
    assert opened.is_causal == causal
    assert opened.prefix == ([2] if causal else [])
    trained = replace(opened, random_seed=None)
    assert trained.is_causal == causal and "network" not in vars(trained)


@pytest.mark.parametrize(
    ("named", "configured", "prefix"),
    [
        ({"bos_token": "[PAD]", "eos_token": "[SEP]"}, 2, [0]),
        ({"eos_token": "[SEP]"}, 2, [2]),
        ({"eos_token": "[SEP]"}, None, [3]),
        ({}, 50256, [0]),
        (None, 2, []),
    ],
)
def test_the_prefix_is_a_bos_or_the_nearest_thing(build, bare, named, configured, prefix):
    reader = None if named is None else bare(**named)
    opened = open_model(build("llama", DECODER | {"bos_token_id": configured}, reader))
    assert opened.prefix == prefix


@pytest.mark.parametrize("kind", ["adds a BOS", "adds none", "has none"])
def test_a_decoder_reads_behind_one_bos_that_is_not_pooled(build, bare, kind):
    reader = bare() if kind == "has none" else bare(bos_token="[CLS]")
    if kind == "adds a BOS":
        reader.add_bos_token = True
    folder = build("llama", DECODER | {"bos_token_id": None}, reader)
    network, bos = transformers.AutoModel.from_pretrained(folder), 0 if kind == "has none" else 2
    texts = ["good", "the film is good", "this movie was not the worst film"]
    assert open_model(folder).prefix == ([] if kind == "adds a BOS" else [bos])
    for pooling in ("mean", "max", "first", "last"):
        ours = extract(texts, folder, 5, pooling)
        for text, features in zip(texts, ours, strict=True):
            words = text.split()[-4:] if pooling == "last" else text.split()[:4]
            ids = torch.tensor([[bos, *reader.convert_tokens_to_ids(words)]])
            states = torch.cat(network(ids, output_hidden_states=True).hidden_states)[:, 1:]
            each = {"mean": states.mean(1), "max": states.amax(1), "first": states[:, 0]}
            expected = (each | {"last": states[:, -1]})[pooling]
            np.testing.assert_allclose(features, expected.detach(), atol=1e-5)
    with pytest.raises(ValueError, match="no tokens"):
        extract(["good", ""], folder, 5)
    with pytest.raises(ValueError, match="max_length must be 2 to"):
        extract(texts, folder, 1)


def test_the_prefix_fits_within_the_models_positions(tiny_models):
    assert np.isfinite(extract(["good " * 100], tiny_models["gpt2"], 64)).all()


def test_a_decoders_cached_features_need_no_weights(tiny_models, monkeypatch):
    first = extract(["good film"], tiny_models["gpt2"], 8)
    let_go()
    monkeypatch.setattr(TextModel, "network", None)
    assert (extract(["good film"], tiny_models["gpt2"], 8) == first).all()


def test_an_audit_keeps_the_ends_for_the_last_token_and_says_how_it_read(tiny_models, tmp_path):
    rng, labels = np.random.default_rng(0), ["bad", "good"] * 40
    texts = [" ".join([*rng.choice(["the", "film", "is", "a"], 8), y]) for y in labels]
    pd.DataFrame({"text": texts, "label": labels}).to_csv(file := tmp_path / "texts.csv")
    model = str(tiny_models["gpt2"])
    result = audit_file(file, text="text", model=model, pooling="last", max_length=6, layers=[1])
    expected = extract(texts, model, 6, "last", [1], truncation_side="left")
    assert (expected == result.Z).all()
    assert "short on the left. Pooling is last, without the BOS" in " ".join(result.notes)
    result.save(tmp_path / "audit")
    assert "behind a BOS token" in (tmp_path / "audit" / "methods.tex").read_text()
    assert (load_probe(tmp_path / "audit").features(texts) == expected[:, 0]).all()
    asked = AuditSettings.parse({"pooling": "last", "truncation_side": "right"})
    assert asked.truncation_side == "right"


@pytest.mark.hub
def test_length_does_not_dominate_a_real_decoders_mean():
    sentence = "the plot is thin but a fine cast and a warm score keep it alive"
    texts = [" ".join(sentence.split()[:n]) for n in range(1, 15)]
    norms = np.linalg.norm(extract(texts, "distilbert/distilgpt2", layers=[2])[:, 0], axis=1)
    assert norms.max() < 2 * norms.min() < 150  # The first position's state has a norm of 1,700.
