"""The arithmetic of bfloat16 is tested everywhere: torch emulates it where a processor lacks it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from probebook import LinearProbe, extract, extract_images, extract_words
from probebook.backbones import bfloat16, extraction, kernels, model, precision
from probebook.backbones.reader import Reader
from probebook.backbones.text_model import open_model

WORDS = ["the", "film", "is", "was", "good", "bad", "not", "great"]
TEXTS = [" ".join(row) for row in np.random.default_rng(0).choice(WORDS, (600, 7))]


@pytest.fixture
def capable(monkeypatch):
    for module in (precision, model):
        monkeypatch.setattr(module, "has_bfloat16", lambda _: True)


def assert_rounded(rounded, exact):
    """Close to float32 at every layer, and the very same only before the first block."""
    assert rounded.dtype == np.float32 and (rounded[:, 0] == exact[:, 0]).all()
    errors = np.linalg.norm(rounded - exact, axis=2) / np.linalg.norm(exact, axis=2)
    assert errors.max() < 0.02 and errors[:, 1:].min() > 1e-6


@pytest.mark.parametrize("architecture", ["distilbert", "gpt2", "t5"])
def test_bfloat16_has_its_own_cache_entries_and_leaves_float32_exact(
    capable, tiny_models, architecture, monkeypatch, tmp_path
):
    def encode(opened, name):
        reader = Reader.of(opened, "cpu", precision=name)
        features = extraction.encode(TEXTS[:20], reader)
        assert reader.recipe.precision == name
        return features.select("mean", range(3))

    opened = open_model(tiny_models[architecture])
    rounded, exact = encode(opened, "bfloat16"), encode(opened, "float32")
    assert_rounded(rounded, exact)
    with monkeypatch.context() as patch:
        patch.setattr(extraction, "compute_shard", None)
        assert (encode(opened, "bfloat16") == rounded).all()
    monkeypatch.setenv("PROBEBOOK_CACHE", str(tmp_path / "another"))
    assert (encode(open_model(tiny_models[architecture]), "float32") == exact).all()


def test_words_and_images_take_the_same_precision(capable, tiny_models, build):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    processor = transformers.ViTImageProcessor(size=8)
    dino = build("dinov2", sizes | {"image_size": 8, "patch_size": 4}, processor)
    pixels = np.random.default_rng(0).integers(256, size=(4, 8, 8, 3), dtype=np.uint8)
    for function, *given in [
        (extract_words, [text.split() for text in TEXTS[:4]], tiny_models["gpt2"]),
        (extract_images, pixels, dino),
    ]:
        assert_rounded(*(function(*given, precision=name) for name in ("bfloat16", "float32")))


def test_every_thread_computes_in_bfloat16(capable, tiny_models, request):
    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    torch.set_num_threads(3)
    given = TEXTS[:60], tiny_models["t5"], 20
    assert_rounded(extract(*given, batch_size=4, precision="bfloat16"), extract(*given))


def test_a_probe_keeps_its_predictions_at_every_layer(capable, tiny_models):
    y = np.array([text.count("good") > text.count("bad") for text in TEXTS])
    answers = []
    for name in precision.PRECISIONS:
        Z = extract(TEXTS, tiny_models["distilbert"], 20, batch_size=64, precision=name)
        probes = [LinearProbe(1).fit(Z[:200, layer], y[:200]) for layer in range(3)]
        answers.append([probe.predict(Z[200:, layer]) for layer, probe in enumerate(probes)])
    assert (np.equal(*answers).mean(axis=1) >= 0.995).all()
    assert (np.equal(answers[0], y[200:]).mean(axis=1) > 0.9).all()


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("with_bias", [True, False])
def test_a_prepacked_layer_takes_inputs_of_any_shape(with_bias):
    dtype = torch.bfloat16 if precision.has_bfloat16("cpu") else torch.float32
    torch.manual_seed(0)
    weight, bias = torch.randn(24, 16).to(dtype), torch.randn(24).to(dtype) if with_bias else None
    layer = kernels.prepacked(weight, bias)
    for x in (torch.randn(1, 16), torch.randn(3, 100, 16), torch.randn(2, 16, 5).mT):
        expected = torch.nn.functional.linear(x.to(dtype), weight, bias)
        torch.testing.assert_close(layer(x.to(dtype)), expected, atol=1e-2, rtol=2e-2)


@pytest.mark.parametrize("spare_first", [False, True])
@pytest.mark.parametrize("case", ["plain", "scaled", "padded", "all masked", "biased", "causal"])
def test_attention_agrees_with_torchs_although_all_keys_share_a_large_part(case, spare_first):
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 2, 9, 4, 8).transpose(2, 3)
    kept = (torch.arange(9) < torch.tensor([9, 5])[:, None])[:, None, None].repeat(1, 1, 9, 1)
    options = {
        "plain": {},
        "scaled": {"scale": 0.1},
        "padded": {"attn_mask": kept},
        "all masked": {"attn_mask": kept & kept.mT},  # as a sliding window over padding has it
        "biased": {"attn_mask": torch.randn(1, 4, 9, 9)},
        "causal": {"is_causal": True},
    }[case]
    attention = torch.nn.functional.scaled_dot_product_attention
    exact = attention(query, key + 100, value, **options)
    with bfloat16.Bfloat16Products(spare_first):
        rounded = attention(query, key + 100, value, **options)
    errors = (rounded - exact)[:, :, :5].abs()
    assert rounded.isfinite().all() and errors.max() < 0.03
    assert (errors.max() == 0) == (case in ("biased", "causal"))
    assert errors[:, :, 0].max() < 1e-4 or not spare_first


@torch.inference_mode()
def test_a_spared_class_token_keeps_differences_that_rounding_would_lose():
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(16, 16), torch.randn(1, 3, 16) + 1e-3 * torch.randn(50, 3, 16)
    with bfloat16.Bfloat16Products(spare_first=True):
        rounded = layer(x)
    errors = (rounded - layer(x)).std(dim=0).mean(dim=1) / layer(x).std(dim=0).mean(dim=1)
    assert errors[0] < 0.01 and errors[1:].min() > 0.5


def test_a_processor_without_bfloat16_says_so_and_computes_in_float32(tiny_models, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    opened = open_model(tiny_models["distilbert"])
    with pytest.warns(UserWarning, match=r"no bfloat16 instructions.*Computing in float32"):
        reader = Reader.of(opened, "cpu", precision="bfloat16")
    features = extraction.encode(TEXTS[:5], reader)
    assert reader.recipe.precision == "float32"
    assert features.files == extraction.encode(TEXTS[:5], Reader.of(opened, "cpu")).files
    rounded = replace(reader, recipe=replace(reader.recipe, precision="bfloat16"))
    with pytest.raises(model.ModelError, match="A worker without bfloat16 instructions"):
        extraction.compute_shard(TEXTS[:5], rounded, 3)
