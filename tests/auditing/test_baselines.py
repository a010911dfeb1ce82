from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from probebook import audit_file
from probebook.auditing.controls import subsample
from probebook.auditing.features.encoder import Encoder
from probebook.auditing.features.recipe import pick_examples
from probebook.auditing.splits.folds import make_plan
from probebook.inputs.examples import check_examples
from probebook.storage.runs import load_run

pytestmark = pytest.mark.usefixtures("hasty")
RNG = np.random.default_rng(0)
Z = RNG.normal(size=(6000, 2))
Y = np.where(np.arange(6000) % 600 == 7, 2, np.arange(6000) % 2)  # The third class has ten rows.


def sampled(examples):
    plan = make_plan(examples, 0)
    return plan, *subsample.subsample(examples, plan, 0)


@pytest.mark.parametrize(("count", "least"), [(6000, 600), (1500, 400), (300, 300)])
def test_a_subsample_keeps_each_rows_roles_and_every_class(count, least):
    y = Y if count == 6000 else Y[:count] % 2
    plan, rows, part = sampled(check_examples(Z[:count], y, np.arange(count) // 3))
    assert least <= len(rows) <= least + 15 and (part.codes == plan.codes[rows]).all()
    for whole, fold in zip(plan.folds, part.folds, strict=True):
        for role in ("fit", "validation", "train", "test"):
            assert set(rows[getattr(fold, role)]) == set(rows) & set(getattr(whole, role))
        assert set(part.codes[fold.fit]) == set(y)


def test_a_small_training_part_is_not_cut_to_a_tenth():
    split = np.repeat(["train", "test"], [300, 5700])
    fold = sampled(check_examples(Z, Y % 2, split=split))[2].folds[0]
    assert 200 <= len(fold.train) < 210 and 570 <= len(fold.test) < 580


def test_a_target_that_is_constant_in_the_subsample_gets_every_row():
    examples = check_examples(Z, Z[:, 0], continuous=True)
    plan, rows, _ = sampled(examples)
    targets = np.where(np.isin(np.arange(6000), rows)[:, None], 0, plan.targets)
    assert len(subsample.subsample(examples, replace(plan, targets=targets), 0)[0]) == 6000


def test_words_are_drawn_by_sentence_and_keep_their_places():
    sentences = [[f"{number}.{place}" for place in range(9)] for number in range(1000)]
    positions = np.flatnonzero(np.arange(9000) % 3 > 0)
    examples = check_examples(Z, Y % 2, positions // 9)
    examples = replace(examples, Z=None, sentences=sentences, positions=positions)
    rows = sampled(examples)[1]
    picked = pick_examples(examples, rows)
    words = np.concatenate(picked.sentences)[picked.positions]
    assert (words == np.concatenate(sentences)[positions[rows]]).all()
    assert len(picked.sentences) < 120


def test_both_models_are_compared_on_the_subsample_alone(tiny_models, tmp_path, monkeypatch):
    labels, words = np.arange(200) % 2, ["the", "film", "is", "a", "this", "was"]
    texts = [" ".join([("bad", "good")[label], *RNG.choice(words, 9)]) for label in labels]
    pd.DataFrame({"text": texts, "label": labels}).to_csv(file := tmp_path / "a.csv", index=False)
    result = audit_file(file, text="text", model=str(tiny_models["distilbert"]), layers=[1])
    read, features = [], Encoder.features

    def watched(self, examples, layers):
        read.append(examples.texts)
        return features(self, examples, layers)

    monkeypatch.setattr(Encoder, "features", watched)
    monkeypatch.setattr(subsample, "FEWEST", 50)
    assert result.warnings == [] and not read
    result.save(tmp_path / "out")
    run = load_run(tmp_path / "out")
    table = run.table("baselines.csv").set_index("baseline")
    rows = run.table("predictions.csv.gz").dropna()
    assert read == [[texts[row] for row in rows["id"]]]
    assert table["examples"].to_dict() == {"random_weights": 50, "tfidf": 200}
    for column, answers in {"accuracy": "random_weights", "probe": "trained_weights"}.items():
        redone = balanced_accuracy_score(rows["label"], rows[answers])
        assert table[column]["random_weights"] == pytest.approx(redone)
    assert table["probe"]["tfidf"] == pytest.approx(result.verdicts["linear"][0])
    assert b"a subsample of 50 of the 200 examples" in run.files["report.html"]
    assert "subsample of 50 examples" in result.methods_paragraph
