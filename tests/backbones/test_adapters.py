"""A model with an adapter gives what peft computes with it, or is refused with the reason."""

import json
import shutil
import sys

import numpy as np
import peft
import pytest
import safetensors.torch
import torch
import transformers

from probebook import extract
from probebook.backbones.image_model import open_image_model
from probebook.backbones.loading import ModelError
from probebook.backbones.sources import find_source
from probebook.backbones.text_model import open_model
from probebook.storage import sealed

IDS = torch.tensor([[2, 4, 8, 11, 12, 3]])
BARE, LM = transformers.AutoModel, transformers.AutoModelForCausalLM
CLASSIFIER = transformers.AutoModelForSequenceClassification
LLAMA = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 20}
LLAMA |= {"intermediate_size": 32, "tie_word_embeddings": True}


def lora(*targets, **options):
    return peft.LoraConfig(**{"r": 2, "target_modules": list(targets)} | options)


@pytest.fixture
def bases(tiny_models, build, tmp_path):
    def base(name):
        if name == "llama":
            return build("llama", LLAMA)
        return shutil.copytree(tiny_models[name], tmp_path / name)

    return base


@pytest.fixture
def train(tmp_path):
    """Save an adapter with random weights. Return its folder, and the unmerged network."""

    def train(network, config, **saving):
        torch.manual_seed(1)
        adapted = peft.get_peft_model(network, config).eval()
        for parameter in adapted.parameters():
            if parameter.requires_grad:
                parameter.data += 0.2 * torch.randn_like(parameter)
        adapted.save_pretrained(tmp_path / "adapter", **{"save_embedding_layers": False} | saving)
        return tmp_path / "adapter", adapted.get_base_model()

    return train


def last_layer(network):
    network = network.get_encoder() if hasattr(network, "decoder") else network.base_model
    return network(input_ids=IDS).last_hidden_state.detach()


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


CASES = {
    "no head": ("distilbert", BARE, lora("q_lin", "v_lin")),
    "classifier": ("distilbert", CLASSIFIER, lora("v_lin", task_type="SEQ_CLS")),
    "language model": ("gpt2", LM, lora("c_attn", fan_in_fan_out=True, task_type="CAUSAL_LM")),
    "encoder-decoder": ("t5", transformers.AutoModelForSeq2SeqLM, lora("q", "v")),
    "encoder alone": ("t5", transformers.AutoModelForTextEncoding, lora("q", "v")),
    "whole paths": (
        "llama",
        LM,
        lora(
            target_modules=r"model\.layers\.\d\.mlp\.up_proj",
            alpha_pattern={"^model.layers.1.mlp.up_proj": 64},
        ),
    ),
    "DoRA": ("llama", LM, lora("q_proj", "v_proj", use_dora=True, use_rslora=True)),
    "PiSSA": ("llama", LM, lora("v_proj", init_lora_weights="pissa")),
    "whole modules": ("llama", LM, lora("v_proj", modules_to_save=["norm"])),
    "single tokens": ("llama", LM, lora("v_proj", trainable_token_indices=[4, 8])),
    "VeRA": ("llama", LM, peft.VeraConfig(r=4, target_modules=["v_proj"])),
    "IA3": ("llama", LM, peft.IA3Config(target_modules=["v_proj"], feedforward_modules=[])),
}


@pytest.mark.filterwarnings("ignore:PiSSA changes the base weights")
@pytest.mark.parametrize("beside", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_the_features_are_those_of_the_adapted_model(bases, train, case, beside):
    name, loader, config = CASES[case]
    base = bases(name)
    plain = last_layer(open_model(base).network)
    config.base_model_name_or_path = None
    folder, reference = train(loader.from_pretrained(base), config)
    if beside:
        shutil.copytree(base, folder, dirs_exist_ok=True)
        shutil.rmtree(base)
    found = last_layer(open_model(folder).network)
    torch.testing.assert_close(found, last_layer(reference), atol=1e-4, rtol=1e-4)
    assert (found - plain).abs().max() > 1e-2


@pytest.mark.filterwarnings("ignore:.*(tie_word_embeddings|no longer tied)")
@pytest.mark.parametrize("target", ["v_proj", "lm_head", "embed_tokens"])
def test_a_head_that_is_tied_to_the_embedding_gives_the_adapted_scores(bases, train, target):
    folder, reference = train(LM.from_pretrained(bases("llama")), lora("q_proj", target))
    opened = open_model(folder)
    torch.testing.assert_close(opened.pretrained(LM)(IDS).logits, reference(IDS).logits)
    torch.testing.assert_close(last_layer(opened.network), last_layer(reference))


def test_an_adapter_trained_without_a_head_applies_under_one(bases, train):
    folder, reference = train(BARE.from_pretrained(bases("llama")), lora("v_proj"))
    torch.testing.assert_close(last_layer(open_model(folder).pretrained(LM)), last_layer(reference))


def test_a_classifier_gets_its_head_from_the_adapter(bases, train):
    network = CLASSIFIER.from_pretrained(bases("distilbert"), num_labels=3)
    folder, reference = train(network, lora("v_lin", task_type="SEQ_CLS"))
    opened = open_model(folder)
    assert opened.whole_config.architectures == ["DistilBertForSequenceClassification"]
    torch.testing.assert_close(opened.pretrained(CLASSIFIER)(IDS).logits, reference(IDS).logits)
    with pytest.raises(ModelError, match="no such head"):
        opened.pretrained(transformers.AutoModelForMaskedLM)


def test_added_tokens_reach_the_trained_model_and_its_twin(bases, train):
    base = bases("distilbert")
    network, tokenizer = (
        BARE.from_pretrained(base),
        transformers.AutoTokenizer.from_pretrained(base),
    )
    tokenizer.add_tokens(["superb"])
    network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    folder, reference = train(network, lora("v_lin"), save_embedding_layers=True)
    tokenizer.save_pretrained(folder)
    states = reference(tokenizer("superb", return_tensors="pt").input_ids).last_hidden_state
    found = extract(["superb"], folder, 8)
    np.testing.assert_allclose(found[:, -1], states.mean(1).detach(), atol=1e-5)
    assert np.abs(extract(["superb"], folder, 8, random_seed=1) - found).max() > 0.1


@pytest.mark.parametrize("model_type", ["vit", "clip"])
def test_an_adapter_applies_to_a_vision_model(build, train, model_type):
    sizes = LLAMA | {"image_size": 8, "patch_size": 4}
    loader, part = transformers.AutoModelForImageClassification, "vit"
    if model_type == "clip":
        loader, part, sizes = BARE, "vision_model", {"vision_config": sizes, "text_config": LLAMA}
    base = build(model_type, sizes, transformers.ViTImageProcessor(size=8))
    folder, reference = train(loader.from_pretrained(base), lora(target_modules="all-linear"))
    image, networks = torch.randn(1, 3, 8, 8), [open_image_model(f).network for f in (folder, base)]
    found, plain = (network(image).last_hidden_state for network in networks)
    expected = reference.get_submodule(part)(image).last_hidden_state
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    assert (found - plain).abs().max() > 1e-2


def test_the_twin_is_that_of_the_base(bases, train):
    base = bases("distilbert")
    folder, _ = train(BARE.from_pretrained(base), lora("v_lin"))
    assert open_model(folder, 1).weights_digest == open_model(base, 1).weights_digest


def test_the_revision_covers_the_base_and_is_not_that_of_unadapted_features(bases, train):
    base = bases("distilbert")
    folder, _ = train(BARE.from_pretrained(base), lora("v_lin"))

    def of_files(folder):
        return sealed.key(files={file.name: sealed.file_digest(file) for file in folder.iterdir()})

    assert find_source(base).revision == of_files(base)
    before, opened = extract(["good film"], folder, 8), open_model(folder)
    BARE.from_config(opened.config).save_pretrained(base)
    assert np.abs(extract(["good film"], folder, 8) - before).max() > 0.1
    with pytest.raises(ModelError, match="changed after it was opened"):
        opened.pretrained()
    shutil.copytree(base, folder, dirs_exist_ok=True)
    assert find_source(folder).revision != of_files(folder)


def test_without_peft_the_refusal_says_what_to_install(bases, train, monkeypatch):
    folder, _ = train(BARE.from_pretrained(bases("distilbert")), lora("v_lin"))
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(ModelError, match="pip install peft"):
        extract(["good"], folder, 8)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"target_modules": ["v_lin", "q_lin"]}, "no weights for .*q_lin"),
        ({"layers_to_transform": [0]}, r"no place for its .*layer\.1"),
        ({"use_later_method": True}, "does not know use_later_method"),
        ({"r": 3}, "size mismatch"),
        ({"num_virtual_tokens": 4}, "cannot be merged"),
        ({"base_model_name_or_path": None}, "no base model"),
        ({"base_model_name_or_path": "/no/such/folder"}, "base is missing"),
    ],
)
def test_an_adapter_that_does_not_fit_is_refused(bases, train, changes, reason):
    folder, _ = train(BARE.from_pretrained(bases("distilbert")), lora("v_lin"))
    edit(folder / "adapter_config.json", **changes)
    with pytest.raises(ModelError, match=reason):
        extract(["good"], folder, 8)


def test_an_adapter_of_a_wrapped_network_is_refused(bases, train):
    base = bases("distilbert")
    folder, _ = train(torch.nn.ModuleDict({"body": BARE.from_pretrained(base)}), lora("v_lin"))
    shutil.copytree(base, folder, dirs_exist_ok=True)
    with pytest.raises(ModelError, match="no place for its body"):
        extract(["good"], folder, 8)


@pytest.mark.parametrize("lost", ["adapter_config.json", "adapter_model.safetensors"])
def test_half_an_adapter_is_refused(bases, train, lost):
    base = bases("distilbert")
    folder, _ = train(BARE.from_pretrained(base), lora("v_lin"))
    shutil.copytree(base, folder, dirs_exist_ok=True)
    (folder / lost).unlink()
    with pytest.raises(ModelError, match=f"no {lost}"):
        extract(["good"], folder, 8)


def test_a_pickled_adapter_opens_only_where_pickles_may(bases, train):
    network = BARE.from_pretrained(bases("distilbert"))
    folder, reference = train(network, lora("v_lin"), safe_serialization=False)
    torch.testing.assert_close(last_layer(open_model(folder).network), last_layer(reference))
    with pytest.raises(ModelError, match=r"no adapter_model\.safetensors beside"):
        open_model(folder, safetensors_only=True).pretrained()


@pytest.mark.parametrize("pickled", [False, True])
@pytest.mark.parametrize("name", ["lora_A", "lora_B.default.weight", "adapters.sst.up.weight"])
def test_an_adapter_within_a_checkpoint_is_refused_before_the_cache_is_read(bases, name, pickled):
    file = bases("distilbert") / "model.safetensors"
    weights = safetensors.torch.load(file.read_bytes())
    weights[f"transformer.layer.0.attention.q_lin.{name}"] = torch.ones(2, 16)
    file.unlink()
    if pickled:
        torch.save(weights, file.with_name("pytorch_model.bin"))
    else:
        safetensors.torch.save_file(weights, file)
    with pytest.raises(ModelError, match=f"adapter's weights in its checkpoint, such as .*{name}"):
        open_model(file.parent)


def test_an_architecture_with_adapters_of_its_own_opens(build):
    folder = build("xmod", LLAMA | {"default_language": "en_XX"})
    assert any("adapter" in name for name in open_model(folder).network.state_dict())
