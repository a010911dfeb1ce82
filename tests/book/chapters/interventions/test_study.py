"""The chapter's steps on small models and made-up sentences, and the checks on what they store."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from probebook import intervene
from probebook.storage.runs import Run
from probebook_book.chapters.interventions import checks, networks, sentences, study
from probebook_book.chapters.interventions.kinds import KINDS
from probebook_book.chapters.interventions.settings import InterventionsSettings
from probebook_book.chapters.interventions.trials import rates
from probebook_book.datasets.fetch import DataError


def made_up(part, download=True):
    """The label is the sign of the first trait. Some sentences end in a word without traits."""
    words = networks.draw_words(200, np.random.default_rng(len(part)))
    texts = [text + " so" * (row % 3 == 0) for row, text in enumerate(networks.as_texts(words))]
    return pd.DataFrame({"text": texts, "label": (networks.traits_of(words)[:, 0] > 0) * 1})


@pytest.fixture(scope="module")
def honest(workshop):
    """A run that was interrupted once, and the questions that were asked on the way."""
    classifier = networks.build_network("first", workshop.out / "classifier")
    causal = workshop.out / "causal"
    transformers.AutoTokenizer.from_pretrained(classifier).save_pretrained(causal)
    shape = {"n_embd": 8, "n_layer": 2, "n_head": 1, "bos_token_id": 0, "eos_token_id": 0}
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=402, initializer_range=0.5, **shape)
    transformers.GPT2LMHeadModel(config).save_pretrained(causal)
    workshop.patch.setattr(sentences, "load_sst", made_up)
    for module in (study, checks):
        workshop.patch.setattr(module, "KINDS", {"nonlinear": KINDS["nonlinear"]})
    workshop.patch.setattr(checks, "TRIALS", 1)
    given = {"profile": "quick", "n_train": 200, "n_test": 100, "layers": 1}
    given["out_dir"] = workshop.out / "run"
    settings, asked = InterventionsSettings.parse(given), []
    models = {"pretrained": {"model": causal, "template": "{text} w0", "words": ["w1", "w2"]}}
    models["finetuned"] = {"model": classifier}

    def ask(table, model, concept):
        asked.append((model, concept))
        if len(asked) == 2:
            raise KeyboardInterrupt
        given = {"labels": table["sentiment"], "split": table["split"], "layers": [1]}
        return intervene(table["text"], table[concept], **given, **models[model])

    with pytest.raises(KeyboardInterrupt):
        study.Study(settings).ask_each(ask)
    resumed = study.Study(settings)
    results = resumed.ask_each(ask)
    for name in ("layers", "steering"):
        resumed.run.put_table(f"{name}.csv", study.stacked(results, name))
    resumed.run.put_table("rates.csv", rates(resumed.calibrate()))
    resumed.pieces.discard()
    return resumed.run, asked


def findings(run):
    return [
        each
        for each in checks.check(run, "run", np.random.default_rng(0))
        if each.status != "limit"
    ]


def test_an_interrupted_run_resumes_and_leaves_nothing_in_the_cache(honest, workshop):
    run, asked = honest
    assert len(asked) == 5 and asked.count(("pretrained", "sentiment")) == 1
    assert not list((workshop.cache / "interventions").iterdir())
    assert study.results_of(run)["finetuned", "sentiment"].verdict == "used"


def test_an_honest_run_passes_and_each_check_catches_its_forgery(honest):
    run = Run(honest[0].config, dict(honest[0].files))
    assert [each.status for each in findings(run)] == ["ok"] * 4
    file = "finetuned-length/answers.csv.gz"
    answers = run.table(file)
    answers.loc[0, "label"] ^= 1
    run.put_table(file, answers.assign(erased=1 - answers["unedited"]))
    run.put_table(study.TRIALS, run.table(study.TRIALS).assign(verdict="used"))
    expected = ["layers.csv row 4", "label is", "erased is", "verdict is used"]
    for finding, words in zip(findings(run), expected, strict=True):
        assert finding.status == "FAILED" and words in " ".join(finding.details)


def test_without_sst_its_checks_are_skipped(honest, monkeypatch):
    def missing(part, download):
        assert not download
        raise DataError("SST is missing.")

    monkeypatch.setattr(sentences, "load_sst", missing)
    assert [each.status for each in findings(honest[0])] == ["ok", "skipped", "skipped", "ok"]
