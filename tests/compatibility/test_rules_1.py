"""A decoder's probe that commit 6592976 kept is given the features that it was fitted on."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

from probebook import extract, load_probe

HERE = Path(__file__).parent
TEXTS = runpy.run_path(HERE / "record_decoder.py")["TEXTS"]


@pytest.fixture
def answers(tmp_path, monkeypatch):
    """Work in a copy of what the release stored."""
    monkeypatch.chdir(shutil.copytree(HERE / "rules-1", tmp_path / "released"))
    monkeypatch.setenv("PROBEBOOK_CACHE", "cache")
    with np.load("answers.npz") as stored:
        return dict(stored)


def test_a_kept_probe_gives_the_same_scores_without_its_cache(answers):
    shutil.rmtree("cache")
    extract(TEXTS, "model", 5)  # These features must not serve it.
    probe = load_probe("audit", model="model")
    assert probe.recipe.rules == 1
    np.testing.assert_allclose(probe.decision_function(TEXTS), answers["scores"], atol=1e-3)


def test_the_cache_serves_the_kept_probe_and_nothing_else(answers, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("transformers.GPT2Model.forward", None)
        assert (load_probe("audit", model="model").features(TEXTS) == answers["features"]).all()
    change = extract(TEXTS, "model", 5)[:, 1] - answers["features"]
    assert np.abs(change).max(axis=1).min() > 0.05
