"""Each site against plain hooks on the modules that a reader of the architecture would pick."""

import numpy as np
import pytest
import torch

from probebook import extract
from probebook.backbones import extraction
from probebook.backbones.loading import ModelError
from probebook.backbones.model import let_go
from probebook.backbones.sites import Sites

TEXTS = ["a dull film", "good"]
LLAMA = "layers", "self_attn", "self_attn.o_proj", "mlp"
# The blocks, and within each the attention, its output projection and the MLP.
PATHS = {
    "gpt2": ("h", "attn", "attn.c_proj", "mlp"),
    "llama": LLAMA,
    "gemma": LLAMA,
    "gemma2": LLAMA,
    "qwen2_moe": LLAMA,
    "gpt_neox": ("layers", "attention", "attention.dense", "mlp"),
    "bert": ("encoder.layer", "attention.output.dense", "attention.output.dense", "output.dense"),
    "opt": ("decoder.layers", "self_attn", "self_attn.out_proj", "fc2"),
    "falcon": ("h", "self_attention", "self_attention.dense", "mlp"),
}
EXPERTS = {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 8}
CHANGES = {"qwen2_moe": EXPERTS | {"shared_expert_intermediate_size": 8}, "opt": {"ffn_dim": 8}}


@torch.no_grad()
def by_hand(model, paths, ids):
    """For each site, (layers, tokens, width)."""
    found, hooks = {"attention": [], "heads": [], "mlp": []}, []

    def keep(site):
        def hook(_, args, output):
            states = args if site == "heads" else output
            states = states[0] if isinstance(states, tuple) else states
            found[site].append(states.reshape(len(ids), -1).clone())

        return hook

    for block in model.get_submodule(paths[0]):
        for site, path in zip(found, paths[1:], strict=True):
            hooks.append(block.get_submodule(path).register_forward_hook(keep(site)))
    model(torch.tensor([ids]))
    for hook in hooks:
        hook.remove()
    return {site: torch.stack(states) for site, states in found.items()}


@pytest.mark.parametrize("model_type", PATHS)
def test_the_sites_are_those_of_plain_hooks(tiny, by_byte, model_type):
    model, tokenizer = tiny(model_type, **CHANGES.get(model_type, {})), by_byte()
    expected = [by_hand(model, PATHS[model_type], ids) for ids in tokenizer(TEXTS).input_ids]
    first = int(model_type != "bert")
    for site in ("attention", "mlp", "heads"):
        means = np.array([each[site][:, first:].mean(1).numpy() for each in expected])
        if site == "heads":
            means = means.reshape(2, 2, 4, 6 if PATHS[model_type] is LLAMA else 4)
        found = extract(TEXTS, model, tokenizer=tokenizer, site=site)
        assert found.shape == means.shape
        np.testing.assert_allclose(found, means, atol=1e-4)


def test_layer_k_is_what_its_block_adds_to_make_layer_k(tiny, by_byte):
    given = {"texts": TEXTS, "model": tiny("llama", num_hidden_layers=3), "tokenizer": by_byte()}
    before, after = extract(**given, layers=[1, 2]).swapaxes(0, 1)
    attention, mlp = (extract(**given, layers=[2], site=s)[:, 0] for s in ("attention", "mlp"))
    np.testing.assert_allclose(before + attention + mlp, after, atol=1e-4)


def test_each_site_has_its_own_cache_entries(tiny_models, monkeypatch):
    folder, sites = tiny_models["t5"], ("residual", "attention", "mlp", "heads")
    shallow = extract(TEXTS, folder, layers=[1], site="mlp")
    found = {site: extract(TEXTS, folder, layers=[1, -1], site=site) for site in sites}
    assert len({each.tobytes() for each in found.values()}) == 4
    np.testing.assert_allclose(found["mlp"][:, :1], shallow, atol=1e-6)
    let_go()
    monkeypatch.setattr(extraction, "compute_shard", None)
    monkeypatch.setattr("transformers.AutoModel.from_pretrained", None)
    for site, expected in found.items():
        assert (extract(TEXTS[::-1], folder, layers=[1], site=site) == expected[::-1, :1]).all()


@torch.no_grad()
def test_an_edit_of_the_heads_reaches_the_attentions_output(tiny):
    inputs = {"input_ids": torch.arange(5, 10)[None]}
    sites = Sites(tiny("llama"), inputs)
    with sites.editing("heads", {2: torch.zeros_like}), sites.reading("attention") as read:
        first, second = read(inputs)
    assert first.any() and not second.any()


@pytest.mark.parametrize(
    ("model_type", "site", "reason"),
    [
        ("mamba", "heads", "block 1 has 0 attention modules"),
        ("albert", "mlp", "one stack of blocks"),
    ],
)
def test_a_site_that_is_not_there_is_refused(tiny, by_byte, model_type, site, reason):
    with pytest.raises(ModelError, match=f"did not find the site '{site}'.*{reason}"):
        extract(TEXTS, tiny(model_type), tokenizer=by_byte(), site=site)


def test_a_trial_refuses_what_only_looks_like_a_site(tiny, by_byte, monkeypatch):
    def with_two_mlps(block, states, **options):
        states = states + block.self_attn(states, **options)[0]
        return states + block.mlp(states) + block.other(states)

    model = tiny("llama", head_dim=4, num_key_value_heads=4)
    monkeypatch.setattr(type(model.layers[0]), "forward", with_two_mlps)
    for block in model.layers:
        block.self_attn.o_proj = torch.nn.Identity()  # The last linear layer is then the values'.
        block.other = torch.nn.Linear(16, 16)
    for site, reason in (("heads", "does not end in a projection"), ("mlp", "add more")):
        with pytest.raises(ModelError, match=reason):
            extract(TEXTS, model, tokenizer=by_byte(), site=site)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"site": "head"}, "site must be one of residual, attention, mlp, heads"),
        ({"site": "mlp", "layers": [0]}, "among 1 to 2 .* at the site 'mlp'"),
        ({"site": "mlp", "layers": [-3]}, "among 1 to 2"),
    ],
)
def test_bad_arguments_are_named(tiny_models, change, message):
    with pytest.raises(ValueError, match=message):
        extract(TEXTS, tiny_models["distilbert"], **change)
