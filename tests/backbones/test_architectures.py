"""Models that break a usual assumption give right features, or are refused with the reason."""

import io

import numpy as np
import pytest
import torch
import transformers

from probebook import extract
from probebook.backbones import extraction
from probebook.backbones.image_model import open_image_model
from probebook.backbones.loaded import open_given
from probebook.backbones.loading import ModelError
from probebook.backbones.model import let_go
from probebook.backbones.precision import has_bfloat16
from probebook.backbones.reader import Reader
from probebook.backbones.records import new_records
from probebook.backbones.text_model import open_model, unchanged
from probebook.storage import sealed
from probebook.storage.locations import cache_folder

TEXTS = ["the film was not bad and this movie is great", "good", "the worst film"]
BLOCKS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
BLOCKS |= {"intermediate_size": 32, "initializer_range": 0.2}
TEXT = BLOCKS | {"vocab_size": 20, "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
DECODER = TEXT | {"num_key_value_heads": 2, "head_dim": 8}
VISION = BLOCKS | {"image_size": 8, "patch_size": 4, "hidden_size": 8, "num_hidden_layers": 1}
SIZES = {
    "fnet": TEXT,
    "convbert": TEXT | {"embedding_size": 16},
    "nystromformer": TEXT,
    "mamba": TEXT,
    "rwkv": TEXT,
    "roberta": TEXT,
    "llama": DECODER,
    "clip": {"text_config": TEXT, "vision_config": VISION},
    "gemma3": {"text_config": DECODER, "vision_config": VISION, "mm_tokens_per_image": 4},
}


@torch.no_grad()
def outputs(folder, part=""):
    """What transformers gives for each text by itself."""
    network = transformers.AutoModel.from_pretrained(folder).get_submodule(part)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = [tokenizer(text, return_tensors="pt").input_ids for text in TEXTS]
    return network, ids, [network(each, output_hidden_states=True) for each in ids]


def means(states, first=0):
    """A decoder is pooled from its second position on."""
    return torch.cat(list(states))[:, first:].mean(1).detach().numpy()


@pytest.mark.parametrize("model_type", ["fnet", "convbert", "nystromformer"])
def test_a_model_that_sees_padding_gives_each_text_its_own_features(build, model_type):
    folder = build(model_type, SIZES[model_type])
    network, _, alone = outputs(folder)
    expected = [means(each.hidden_states) for each in alone]
    np.testing.assert_allclose(extract(TEXTS, folder, 20), expected, atol=1e-5)
    opened = open_model(folder)
    padded = network(**opened.padded(opened.tokenize(TEXTS, 20)[0])).last_hidden_state
    assert not padded[1, :3].allclose(alone[1].last_hidden_state[0], atol=1e-3)


@pytest.mark.parametrize("model_type", ["roberta", "llama"])
def test_other_models_keep_their_batches(build, model_type):
    opened, sizes = open_model(build(model_type, SIZES[model_type])), []
    embedding = opened.network.get_input_embeddings()
    embedding.register_forward_hook(lambda _, ids, __: sizes.append(len(ids[0])))
    extraction.encode(TEXTS, Reader.of(opened, "cpu", max_length=20))
    assert sizes[-1] == len(TEXTS)


@pytest.mark.parametrize(
    ("gain", "leak", "batched"), [(300, 5e-7, True), (1, 1e-3, False), (1e5, 5e-7, False)]
)
def test_a_model_is_batched_if_it_only_magnifies_rounding(tiny, by_byte, gain, leak, batched):
    """Its states move by the share ``leak`` in a batch, and then pass a function of that slope."""
    model, sizes = tiny("llama"), []

    def first_block(_, __, states):
        sizes.append(len(states))
        moved = states * (1 + leak * (len(states) > 1))
        return states + states.norm(dim=-1, keepdim=True) * (gain * moved).sin() / 4

    model.layers[0].mlp.down_proj.weight.data.zero_()
    model.layers[0].self_attn.o_proj.weight.data.zero_()
    model.layers[0].register_forward_hook(first_block)
    opened = open_given(model, by_byte())
    forward = opened.forward_pass(torch.device("cpu"))
    assert not all(map(unchanged, *opened._tried(forward, "residual")))
    extract(["good", "dull", "poor"], model, tokenizer=by_byte())  # A hooked model gets no padding.
    assert sizes[-1] == (3 if batched else 1)


@pytest.mark.hub
def test_pythia_is_batched_and_gives_each_text_its_own_features():
    opened, sizes = open_model("EleutherAI/pythia-70m"), []
    embedding = opened.network.get_input_embeddings()
    embedding.register_forward_hook(lambda _, ids, __: sizes.append(len(ids[0])))
    found = extraction.encode(TEXTS, Reader.of(opened, "cpu")).select("mean", range(7))
    assert sizes[-1] == len(TEXTS)
    alone = extract(TEXTS, opened.name, batch_size=1, cache=False)
    assert (np.linalg.norm(found - alone, axis=2) < 2e-3 * np.linalg.norm(alone, axis=2)).all()


@pytest.mark.parametrize("model_type", ["mamba", "rwkv"])
def test_layer_0_is_the_embedding_where_hidden_states_begin_later(build, model_type):
    folder = build(model_type, SIZES[model_type])
    network, ids, alone = outputs(folder)
    expected = np.array(
        [
            means([network.embeddings(tokens), each.hidden_states[0], each.last_hidden_state], 1)
            for tokens, each in zip(ids, alone, strict=True)
        ]
    )
    np.testing.assert_allclose(extract(TEXTS, folder, 20, layers=[0]), expected[:, :1], atol=1e-5)
    np.testing.assert_allclose(extract(TEXTS, folder, 20), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("model_type", "part"), [("clip", "text_model"), ("gemma3", "language_model")]
)
def test_a_model_of_several_parts_reads_with_its_text_part(build, model_type, part):
    folder = build(model_type, SIZES[model_type])
    alone = outputs(folder, part)[2]
    expected = [means([*each.hidden_states[:-1], each.last_hidden_state], 1) for each in alone]
    np.testing.assert_allclose(extract(TEXTS, folder, 20), expected, atol=1e-4)
    assert np.abs(extract(TEXTS, folder, 20, random_seed=1) - expected).max() > 0.1


@pytest.mark.skipif(not has_bfloat16("cpu"), reason="needs bfloat16 instructions")
@pytest.mark.parametrize("model_type", SIZES)
def test_every_architecture_stays_close_in_bfloat16(build, model_type):
    folder = build(model_type, SIZES[model_type])
    rounded, exact = (extract(TEXTS, folder, 20, precision=p) for p in ("bfloat16", "float32"))
    errors = np.linalg.norm(rounded - exact, axis=2) / np.linalg.norm(exact, axis=2)
    assert 0 < errors.max() < 0.03


def test_a_model_without_a_vector_for_each_token_is_refused(build):
    with pytest.raises(ModelError, match="cannot give features of texts: it takes pixel_values"):
        extract(TEXTS, build("vit", VISION), 20)
    funnel = {"block_sizes": [1, 1], "d_model": 16, "n_head": 2, "d_head": 8, "d_inner": 16}
    folder = build("funnel", funnel | {"vocab_size": 20, "architectures": ["FunnelModel"]})
    with pytest.raises(ModelError, match="hidden states for 2 blocks"):
        extract(TEXTS, folder, 20)
    folder = build("opt", TEXT | {"ffn_dim": 16, "word_embed_proj_dim": 8})
    with pytest.raises(ModelError, match="Ask for the layers before 2"):
        extract(TEXTS, folder, 20)
    assert extract(TEXTS, folder, 20, layers=[0, 1]).shape == (3, 2, 16)


@pytest.mark.parametrize(
    ("model_type", "right"), [("fnet", 1), ("convbert", 1), ("roberta", 3), ("llama", 0)]
)
def test_of_a_released_cache_only_the_wrong_layers_are_computed_again(
    build, model_type, right, monkeypatch
):
    folder, content = build(model_type, SIZES[model_type]), io.BytesIO()
    np.save(content, new_records(np.full((3, 4, 3, 16), 77), 0, tokens=3, length=3))
    key = sealed.key(layout=1, revision=open_model(folder).revision, weights=None, max_length=20)
    shard = cache_folder() / "features" / key / f"{sealed.key(texts=TEXTS)}.npy"
    sealed.write(shard, content.getvalue())

    def reused(layer, **options):
        return (extract(TEXTS, folder, 20, layers=[layer], **options) == 77).all()

    assert not reused(0, truncation_side="left")
    assert [reused(layer) for layer in range(3)] == [layer < right for layer in range(3)]
    let_go()
    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", None)  # The trial is kept.
    assert reused(2) == (right == 3)


@pytest.mark.parametrize("as_sentence_t5", [False, True])
@pytest.mark.parametrize("family", ["T5", "MT5", "UMT5", "LongT5"])
def test_an_encoder_saved_alone_gives_the_whole_models_features(
    build, family, as_sentence_t5, tmp_path
):
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2}
    whole, alone = build(family.lower(), sizes | {"vocab_size": 20}), tmp_path / "encoder"
    encoder = getattr(transformers, f"{family}EncoderModel").from_pretrained(whole)
    encoder.config.is_encoder_decoder = as_sentence_t5
    encoder.save_pretrained(alone)
    transformers.AutoTokenizer.from_pretrained(whole).save_pretrained(alone)
    for seed in (None, 1):
        found, expected = (extract(TEXTS, each, 20, random_seed=seed) for each in (alone, whole))
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("model_type", "sizes", "normed"),
    [
        ("vit", VISION, True),
        ("dinov2", VISION, True),
        ("swin", {"embed_dim": 8, "depths": [1, 1], "num_heads": [2, 2], "window_size": 2}, True),
        ("clip", SIZES["clip"], False),
        ("beit", VISION, False),
        ("convnext", {"num_stages": 2, "hidden_sizes": [8, 8], "depths": [1, 1]}, False),
    ],
)
def test_the_last_layer_has_the_final_norm_unless_that_follows_pooling(
    build, model_type, sizes, normed
):
    side = sizes.get("vision_config", sizes).get("image_size", 32)
    opened = open_image_model(build(model_type, sizes, transformers.ViTImageProcessor(size=side)))
    forward = opened.forward_pass(torch.device("cpu"))
    before = forward.layers(opened.trial())[-1]
    norms = [each for each in opened.network.modules() if isinstance(each, torch.nn.LayerNorm)]
    norms[-1].bias.data += 1
    change = forward.layers(opened.trial())[-1] - before
    torch.testing.assert_close(change, torch.full_like(change, float(normed)))
