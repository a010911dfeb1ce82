"""The page's own cells on small models and made-up sentences, and the checks on what they store."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from probebook.storage.runs import load_run, save_run
from probebook_book.chapters.interventions import checks, networks, records, sentences
from probebook_book.chapters.interventions.chapter import INTERVENTIONS, tables
from probebook_book.chapters.interventions.kinds import KINDS
from probebook_book.datasets.fetch import DataError
from probebook_book.runner.cells import run_visible_cells
from probebook_book.runner.chapter import put_tables
from probebook_book.runner.steps import EditError
from probebook_book.runner.verify import check_runs

RUN = "interventions-small"


def without_the_toy(cell):
    """No step depends on the opening example's erasures."""
    return "" if "def accuracy_without" in cell else cell


def made_up(part, download=True):
    """The label is the sign of the first trait. Some sentences end in a word without traits."""
    words = networks.draw_words(200, np.random.default_rng(len(part)))
    texts = [text + " so" * (row % 3 == 0) for row, text in enumerate(networks.as_texts(words))]
    return pd.DataFrame({"text": texts, "label": (networks.traits_of(words)[:, 0] > 0) * 1})


@pytest.fixture(scope="module")
def honest(workshop):
    classifier = networks.build_network("first", workshop.out / "classifier")
    causal = workshop.out / "causal"
    transformers.AutoTokenizer.from_pretrained(classifier).save_pretrained(causal)
    shape = {"n_embd": 8, "n_layer": 2, "n_head": 1, "bos_token_id": 0, "eos_token_id": 0}
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=402, initializer_range=0.5, **shape)
    transformers.GPT2LMHeadModel(config).save_pretrained(causal)
    workshop.patch.setattr(sentences, "load_sst", made_up)
    workshop.patch.setattr(checks, "TRIALS", 1)
    workshop.patch.setattr(checks, "KINDS", one_kind := {"nonlinear": KINDS["nonlinear"]})
    given = {"profile": "quick", "n_train": 200, "n_test": 100, "layers": 1}
    given |= {"language_model": str(causal), "template": "{text} w0", "words": "w1,w2"}
    given |= {"classifier": str(classifier), "precision": "float32"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("probebook_book.chapters.interventions.kinds.KINDS", one_kind)
        names = run_visible_cells(
            "interventions", edit=without_the_toy, out_dir=workshop.out / "run", **given
        )
    put_tables(names["run"], tables(names["run"]))
    save_run(names["run"], workshop.data / RUN)
    return workshop.data


def findings(data):
    """Those after the one on checksums."""
    _, *found = check_runs({"interventions": INTERVENTIONS}, data)
    return [each for each in found if each.status != "limit"]


def test_the_committed_run_is_loaded_unless_a_function_is_edited(monkeypatch):
    def edit(cell):
        return without_the_toy(cell).replace("seed=draw", "seed=0")

    monkeypatch.setattr(sentences, "load_sst", None)
    assert not run_visible_cells("interventions", edit=without_the_toy)["run"].computed
    with pytest.raises(EditError, match="run_trials"):
        run_visible_cells("interventions", edit=edit)


def test_an_honest_run_passes(honest):
    assert [each.status for each in findings(honest)] == ["ok"] * 5
    assert records.results_of(load_run(honest / RUN))["finetuned", "sentiment"].verdict == "used"


def test_each_check_catches_its_forgery(data):
    run, file = load_run(data / RUN), "finetuned-length/answers.csv.gz"
    answers = run.table(file)
    answers.loc[0, "label"] ^= 1
    run.put_table(file, answers.assign(erased=1 - answers["unedited"]))
    run.put_table(records.TRIALS, run.table(records.TRIALS).assign(verdict="used"))
    run.config["settings"]["main_draws"] = 2
    save_run(run, data / RUN)
    expected = ["layers.csv row 4", "draws 0 to 1", "label is", "erased is", "verdict is used"]
    for finding, words in zip(findings(data), expected, strict=True):
        assert finding.status == "FAILED" and words in " ".join(finding.details)


def test_without_sst_its_checks_are_skipped(honest, monkeypatch):
    def missing(part, download):
        assert not download
        raise DataError("SST is missing.")

    monkeypatch.setattr(sentences, "load_sst", missing)
    assert [each.status for each in findings(honest)] == ["ok", "ok", "skipped", "skipped", "ok"]
