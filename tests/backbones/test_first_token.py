"""A causal model's first position holds no word, and is no part of any feature."""

from dataclasses import replace

import pytest
import transformers

from probebook.backbones.text_model import open_model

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
