"""A model in memory gives the features of its saved copy, and stays as it was."""

import numpy as np
import pytest
import torch
import transformers

from probebook import extract, extract_words, intervene, steer
from probebook.backbones.loading import ModelError
from probebook.storage.locations import cache_folder

TEXTS = ["a dull film", "good", "a dull film"]
LM = transformers.AutoModelForCausalLM


def snapshot(model):
    """All that a user could find changed."""
    modules = [
        (m.training, sorted(vars(m)), [*m._forward_hooks], [*m._forward_pre_hooks])
        for m in model.modules()
    ]
    tensors = [
        (id(t), t.dtype, t.device, t.requires_grad, t.tolist(), t.grad is None or t.grad.tolist())
        for t in (*model.parameters(), *model.buffers())
    ]
    return modules, tensors, model.config.to_dict(), torch.get_rng_state().tolist()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_model_in_training_gives_its_saved_features_and_is_left_as_it_was(
    tiny, by_byte, tmp_path, dtype
):
    model, tokenizer = tiny("gpt2", LM).to(dtype).train(), by_byte(adds_bos=False)
    model.transformer.h[0].eval().requires_grad_(False)
    model.transformer.h[1].register_forward_hook(lambda *_: None)
    model(torch.tensor([[5, 6]])).logits.sum().backward()
    model.save_pretrained(tmp_path / "saved")
    tokenizer.save_pretrained(tmp_path / "saved")
    before = snapshot(model)
    found = extract(TEXTS, model, tokenizer=tokenizer)
    untrained = extract(TEXTS, model, random_seed=1, tokenizer=tokenizer)
    with steer(model, np.ones(16), 1, positions=0), pytest.raises(IndexError):
        model(torch.tensor([[999]]))
    assert snapshot(model) == before and not cache_folder().exists()
    np.testing.assert_allclose(found, extract(TEXTS, tmp_path / "saved"), atol=1e-5)
    np.testing.assert_allclose(untrained, extract(TEXTS, tmp_path / "saved", random_seed=1))


def test_an_intervention_leaves_it_as_it_was_and_equals_that_on_its_saved_copy(
    tiny, by_byte, tmp_path
):
    loader, tokenizer = transformers.AutoModelForSequenceClassification, by_byte()
    model = tiny("gpt2", loader, pad_token_id=None).train()
    texts, concept = [f"{n:02}{'ab'[n % 2]}" for n in range(60)], np.arange(60) % 2
    before = snapshot(model)
    result = intervene(texts, concept, model, layers=[1], tokenizer=tokenizer)
    assert snapshot(model) == before
    assert any("too few texts for the model's width of 16" in each for each in result.warnings)
    model.save_pretrained(tmp_path / "saved")
    tokenizer.save_pretrained(tmp_path / "saved")
    expected = intervene(texts, concept, tmp_path / "saved", layers=[1])
    for table in ("answers", "responses"):
        assert result.tables[table].equals(expected.tables[table])

    # The result's directions, put in by steer, give the result's responses.
    doses = result.tables["responses"].query("direction == 'concept' and dose == 2")
    ids = torch.tensor(tokenizer([texts[row] for row in doses["row"]]).input_ids)
    model.eval().config.pad_token_id = 3
    with (
        steer(model, result.direction(1), 1, 2, positions=slice(1, -1)),
        steer(model, result.direction(1, at="readout"), 1, 2, positions=-1),
    ):
        logits = model(ids).logits.detach()
    np.testing.assert_allclose(logits[:, 1] - logits[:, 0], doses["steered"], atol=1e-3)
    with pytest.raises(ValueError, match=r"one that was erased, \[1\], not 2"):
        result.direction(2)


def test_features_follow_further_training_and_an_adapter_that_is_switched_off(tiny, by_byte):
    peft = pytest.importorskip("peft")
    model, given = tiny("llama", LM), {"tokenizer": by_byte(), "site": "attention"}
    first = extract(TEXTS, model, **given)
    model.model.embed_tokens.weight.data[:, 0] += 1  # which no version counter notices
    second = extract(TEXTS, model, **given)
    settings = peft.LoraConfig(target_modules=["o_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(model, settings)
    third = extract(TEXTS, adapted, **given)
    assert not np.allclose(first, second, atol=0.01) and not np.allclose(second, third, atol=0.01)
    with adapted.disable_adapter():
        np.testing.assert_allclose(extract(TEXTS, adapted, **given), second, atol=1e-5)
    merged = adapted.merge_and_unload()
    np.testing.assert_allclose(extract(TEXTS, merged, **given), third, atol=1e-4)
    prompt = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    with pytest.raises(ModelError, match="num_virtual_tokens"):
        extract(TEXTS, peft.get_peft_model(tiny("llama", LM), prompt), **given)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tokenizer": None}, "needs its loaded tokenizer"),
        ({"model": "a/name"}, "tokenizer is for a loaded model"),
        ({"model": torch.nn.Linear(1, 1)}, "cannot be a Linear"),
        ({"revision": "main"}, "not for a loaded one"),
        ({"scheduler": "unused"}, "cannot open a loaded model"),
        ({}, "but the model has only 100"),
    ],
)
def test_bad_arguments_are_named(tiny, by_byte, change, message):
    given = {"model": tiny("bert", vocab_size=100), "tokenizer": by_byte()}
    with pytest.raises(ValueError, match=message):
        extract(TEXTS, **given | change)


def test_steering_from_the_end_does_not_depend_on_a_texts_batch(tiny, by_byte):
    model, texts = tiny("llama", LM), ["a" * 30, "b" * 40]
    options = {"tokenizer": by_byte(), "layers": [1]}
    plain = extract(texts, model, **options)
    with steer(model, np.ones(16), 1, positions=slice(-20, None)):
        steered = extract(texts, model, **options)
    np.testing.assert_allclose((steered - plain).mean((1, 2)), [20 / 30, 20 / 40], atol=1e-5)


@pytest.mark.parametrize("seed", [None, 0])
def test_an_encoder_without_its_decoder_gives_the_whole_models_features(tiny_models, seed):
    folder = tiny_models["t5"]
    encoder = transformers.T5EncoderModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    found = extract(TEXTS, encoder, random_seed=seed, tokenizer=tokenizer)
    np.testing.assert_allclose(found, extract(TEXTS, folder, random_seed=seed), atol=1e-5)


def test_words_say_that_they_take_no_loaded_model(tiny):
    with pytest.raises(ValueError, match="a name or a folder here, not a LlamaModel"):
        extract_words([["good"]], tiny("llama"))
