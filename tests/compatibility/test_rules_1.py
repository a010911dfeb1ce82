"""What commit 6592976 stored keeps opening: a decoder's probe, an intervention, a words run."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

from probebook import extract, intervene, load_probe
from probebook.interventions.result import Intervention
from probebook.storage.runs import load_run
from probebook_book.catalogue import chapters
from probebook_book.runner.verify import check_runs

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


def test_an_intervention_opens_with_its_verdict_and_a_new_one_replaces_it(answers):
    stored = load_run("intervention")
    result, said = Intervention(stored), json.loads(stored.files["verdict.json"])
    assert (result.verdict, result.sentence) == (said["verdict"], said["sentence"])
    layers = stored.table("layers.csv")
    np.testing.assert_allclose(result.tables["layers"]["cost"], layers["cost"], atol=1e-5)
    intervene(**runpy.run_path(HERE / "record_runs.py")["question"]()).save("intervention")
    assert load_run("intervention").files.keys() == stored.files.keys()


def test_a_words_run_opens_and_verifies(answers):
    shutil.copytree(HERE / "format-1" / "model", "../format-1/model")
    statuses = [finding.status for finding in check_runs(chapters(), Path("runs"))]
    assert set(statuses) == {"ok", "limit"} and statuses.count("ok") >= 4
