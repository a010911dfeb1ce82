"""The command on a column of texts."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from probebook.backbones.precision import has_bfloat16
from probebook.cli import app
from probebook.storage.runs import load_run

pytestmark = pytest.mark.usefixtures("hasty")


def probebook(*words):
    return CliRunner().invoke(app, ["audit", *map(str, words)])


@pytest.fixture
def reviews(tmp_path):
    rng, labels = np.random.default_rng(0), ["bad", "good"] * 60
    texts = [" ".join([w, w, *rng.choice(["the", "film", "is", "a"], 6)]) for w in labels]
    pd.DataFrame({"review": texts, "label": labels}).to_csv(tmp_path / "texts.csv", index=False)
    return [tmp_path / "texts.csv", "--out", tmp_path / "out", "--text", "review", "--model"]


def test_texts_get_every_layer_and_both_baselines(reviews, tiny_models, tmp_path):
    result = probebook(*reviews, tiny_models["gpt2"], "--pooling", "max")
    assert result.exit_code == 0, result.output
    run = load_run(tmp_path / "out")
    assert list(run.table("verdicts.csv")["layer"]) == ["overall", "0", "1", "2"]
    accuracy = run.table("baselines.csv").set_index("baseline")["accuracy"]
    assert accuracy["tfidf"] == 1 and accuracy["random_weights"] > 0.9
    assert run.config["settings"]["max_length"] == 64


@pytest.mark.filterwarnings("ignore:This processor has no bfloat16")
def test_the_last_token_keeps_the_end_and_the_precision_is_recorded(reviews, tiny_models, tmp_path):
    words = [*reviews, tiny_models["gpt2"], "--pooling", "last", "--max-length", 4]
    assert probebook(*words, "--precision", "bfloat16", "--layers", 2).exit_code == 0
    run = load_run(tmp_path / "out")
    assert run.config["model"]["precision"] == ("bfloat16" if has_bfloat16("auto") else "float32")
    # The label is in the first two words, which neither the model nor the baseline now reads.
    assert run.table("baselines.csv")["accuracy"].max() < 0.7


def test_pickled_weights_and_a_models_own_code_are_refused(reviews, tiny_models, tmp_path):
    import safetensors.torch
    import torch

    model = shutil.copytree(tiny_models["distilbert"], tmp_path / "model")
    torch.save(
        safetensors.torch.load_file(model / "model.safetensors"), model / "pytorch_model.bin"
    )
    (model / "model.safetensors").unlink()
    result = probebook(*reviews, model)
    assert result.exit_code == 1 and "model.safetensors" in result.output
    (model / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (model / "config.json").write_text(json.dumps(config))
    result = CliRunner().invoke(app, ["audit", *map(str, [*reviews, model])], input="y\n")
    assert result.exit_code == 1 and "code of its own" in result.output
    assert not (tmp_path / "ran").exists() and not (tmp_path / "out").exists()
