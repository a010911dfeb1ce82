"""Features are those of the files that a revision names, and of the classes that they ask for."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
import transformers

from probebook import extract
from probebook.backbones import extraction, resumption, sources
from probebook.backbones.image_model import open_image_model
from probebook.backbones.loading import ModelError, load_once
from probebook.backbones.reader import Reader
from probebook.backbones.text_model import open_model

TEXTS = ["good film", "bad film", "the worst movie", "a great movie"]
CHANGED = "changed after it was opened"


@pytest.fixture
def folder(tiny_models, tmp_path):
    return shutil.copytree(tiny_models["distilbert"], tmp_path / "model")


def overwrite(folder):
    """Other weights of the same size, in the same file."""
    file = folder / "model.safetensors"
    weights = {name: value / 2 for name, value in safetensors.numpy.load(file.read_bytes()).items()}
    file.write_bytes(safetensors.numpy.save(weights, {"format": "pt"}))


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize("clock_step", [2, -1])
def test_weights_replaced_before_they_are_loaded_are_refused(
    folder, tiny_models, clock_step, monkeypatch
):
    monkeypatch.setattr(sources, "_CLOCK_STEP", clock_step)
    opened = open_model(folder)
    overwrite(folder)
    with pytest.raises(ModelError, match=CHANGED):
        extraction.encode(TEXTS, Reader.of(opened, "cpu", max_length=8))
    with pytest.raises(ModelError, match=CHANGED):
        assert opened.weights_digest
    shutil.copy(tiny_models["distilbert"] / "model.safetensors", folder)
    assert opened.weights_digest == open_model(tiny_models["distilbert"]).weights_digest


@pytest.mark.parametrize("pickled", [False, True])
def test_weights_replaced_during_a_run_change_nothing(folder, tiny_models, pickled, monkeypatch):
    expected, compute = extract(TEXTS, tiny_models["distilbert"], 9), extraction.compute_shard
    file = folder / "model.safetensors"
    if pickled:
        torch.save(safetensors.torch.load(file.read_bytes()), folder / "pytorch_model.bin")
        file.unlink()
        file = folder / "pytorch_model.bin"

    def compute_and_overwrite(*arguments):
        records = compute(*arguments)
        file.write_bytes(bytes(file.stat().st_size))
        return records

    monkeypatch.setattr(resumption, "SHARD_SIZE", 1)
    monkeypatch.setattr(extraction, "compute_shard", compute_and_overwrite)
    np.testing.assert_allclose(extract(TEXTS, folder, 8), expected, atol=1e-6)
    assert not any(file.read_bytes())


def test_weights_replaced_while_they_are_loaded_are_refused(folder, monkeypatch):
    opened, load = open_model(folder), transformers.AutoModel.from_pretrained

    def overwrite_and_load(*arguments, **options):
        overwrite(folder)
        return load(*arguments, **options)

    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", overwrite_and_load)
    with pytest.raises(ModelError, match=CHANGED):
        opened.pretrained()


@pytest.mark.parametrize(
    ("loader", "file"),
    [(transformers.AutoConfig, "config.json"), (transformers.AutoTokenizer, "tokenizer.json")],
)
def test_a_replaced_configuration_or_tokenizer_is_refused(folder, loader, file):
    source = sources.find_source(folder)
    edit(folder / file, version="other")
    with pytest.raises(ModelError, match=CHANGED):
        load_once(loader, source)


def test_a_folder_that_is_gone_is_refused_but_a_log_may_grow(folder):
    (folder / "log.txt").write_text("step 1")
    opened = open_model(folder)
    (folder / "log.txt").write_text("step 2")
    assert opened.pretrained().config.dim == 16
    shutil.rmtree(folder)
    with pytest.raises(ModelError, match=CHANGED):
        opened.pretrained()


def test_training_a_network_does_not_change_the_digest_of_its_files(folder):
    trained = open_model(folder)
    next(trained.network.parameters()).data += 1
    assert trained.weights_digest != open_model(folder).weights_digest


@pytest.mark.parametrize(
    ("file", "changes"),
    [
        ("config.json", {"auto_map": {"AutoModel": "own.Class"}}),
        ("config.json", {"auto_map": {"AutoModelForMaskedLM": "lab/code--own.Class"}}),
        ("config.json", {"auto_map": {"AutoConfig": "own.Class"}, "model_type": "own"}),
        ("tokenizer_config.json", {"auto_map": {"AutoTokenizer": [None, "own.Class"]}}),
        ("tokenizer_config.json", {"auto_map": ["own.Class", None]}),
    ],
)
def test_a_model_with_code_of_its_own_is_refused_before_the_cache_is_read(folder, file, changes):
    (folder / "own.py").write_text("raise SystemExit")
    edit(folder / file, **changes)
    for seed in (None, 1):
        with pytest.raises(ModelError, match=rf"auto_map in {file} names \S*own\.Class\."):
            open_model(folder, seed)


def test_code_for_other_parts_does_not_matter(folder):
    expected = extract(TEXTS, folder, 8)
    others = dict.fromkeys(["FlaxAutoModel", "AutoProcessor", "AutoImageProcessor"], "own.Class")
    edit(folder / "config.json", auto_map=others)
    np.testing.assert_array_equal(extract(TEXTS, folder, 8), expected)


def test_an_image_processor_with_code_of_its_own_is_refused(build):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 16}
    folder = build("vit", sizes, transformers.ViTImageProcessor(size=16))
    edit(folder / "preprocessor_config.json", auto_map={"AutoImageProcessor": "own.Class"})
    with pytest.raises(ModelError, match="code of its own for its image processor"):
        open_image_model(folder)
