import json

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from typer.testing import CliRunner

from probebook import audit
from probebook.auditing import transfer
from probebook.auditing.scores import new_scorer
from probebook.cli import app
from probebook.storage.runs import load_run

pytestmark = pytest.mark.usefixtures("hasty")
RNG = np.random.default_rng(0)
Z, NEW = RNG.normal(size=(300, 3)), RNG.normal(size=(1000, 3))
Y = Z[:, 0] > 0


def kinds(result):
    return [warning.partition(":")[0] for warning in result.warnings]


def test_the_sentence_says_what_becomes_of_the_probe():
    outcomes = {
        "The probe transfers, and loses less than 10 points.": NEW[:, 0] > 0,
        "The probe transfers in part.": NEW[:, 0] + NEW[:, 1] > 0,
        "The probe is not shown to transfer.": NEW[:, 1] > 0,
        "The probe inverts.": NEW[:, 0] < 0,
    }
    result = audit(Z, Y, margin=0.1, test={name: (NEW, y) for name, y in outcomes.items()})
    assert kinds(result) == ["Inverts"] and result.warnings[0].endswith("'The probe inverts.'.")
    tables, answers = map(transfer.by_set, (result.transfer, result.transfer_predictions))
    for outcome, labels in outcomes.items():
        assert result.transfer_sentences[outcome].startswith(outcome)
        row, rows = tables[outcome].iloc[0], answers[outcome]
        assert row["test"] == pytest.approx(balanced_accuracy_score(labels, rows["overall.linear"]))
        assert row["drop"] == pytest.approx(result.verdicts["linear"][0] - row["test"])


@pytest.mark.parametrize("inverts", [True, False])
def test_the_auroc_shows_what_a_shift_hides_from_the_accuracy(inverts):
    noisy = Z[:, 0] + np.random.default_rng(1).normal(size=300) > 0
    shifted, labels = NEW + np.array([8, 0, 0]), (NEW[:, 0] > 0) ^ inverts
    result = audit(Z, noisy, test=(shifted, labels))
    row, said = result.transfer.iloc[0], result.transfer_sentence
    assert row["test"] == 0.5 and abs(row["test_auroc"] - (not inverts)) < 0.05
    assert row["held_out_auroc"] == result.verdicts["linear_auroc"][0]
    assert said.startswith("The probe inverts.") == inverts == ("Inverts" in kinds(result))
    assert f"is {row['test_auroc']:.3f} [" in said and ("another threshold" in said) != inverts
    rows = result.transfer_predictions.groupby("fold")
    redone = [roc_auc_score(each["label"], each["overall.linear.score"]) for _, each in rows]
    assert row["test_auroc"] == pytest.approx(np.mean(redone), abs=0.005)
    far = 100 * shifted - 99 * NEW  # Here every probability rounds to 1.
    found = result.probe().evaluate(far, labels)
    assert (found.value, found.below_chance) == (0.5, inverts)
    expected = roc_auc_score(labels, result.probe().decision_function(far))
    assert found.auroc.value == pytest.approx(expected)


def test_a_nonlinear_verdict_leads_with_the_nonlinear_head(tmp_path):
    result = audit(Z, Z[:, 0] * Z[:, 1] > 0, test=(NEW, NEW[:, 0] * NEW[:, 1] < 0))
    assert result.transfer_sentence.startswith("The nonlinear head inverts.")
    assert result.warnings[0].startswith("Inverts: on the test set the nonlinear head")
    result.save(tmp_path / "out")
    stored = json.loads((tmp_path / "out" / "verdict.json").read_text())["transfer"]
    assert stored["kind"] == "nonlinear" and stored["test"] < 0.15


def test_shared_groups_are_scored_by_the_fold_that_held_them_out():
    centres, labels = RNG.normal(size=(60, 80)), RNG.permutation(60) % 2
    first, second = np.arange(300) % 60, RNG.permutation(300) % 60
    features = [centres[g] + 0.3 * RNG.normal(size=(300, 80)) for g in (first, second)]
    test = (features[1], labels[second], second.astype(str))
    result = audit(features[0], labels[first], first, test=test)
    held_out = result.predictions.groupby("group")["fold"].first()
    assert list(result.transfer_predictions["fold"]) == list(held_out[second])
    assert result.transfer["test"].max() < 0.7 and not result.warnings
    unnamed = audit(features[0], labels[first], first, test=test[:2])
    assert kinds(unnamed) == ["Unnamed group", "Near copies"]


def test_repeated_inputs_are_not_scored_even_at_another_precision():
    both = np.concatenate([Z[:50], NEW[:100]]).astype(np.float32)
    result = audit(Z, Y, test=(both, both[:, 0] > 0))
    assert kinds(result) == ["Overlap"] and result.transfer["examples"][0] == 100
    with pytest.raises(ValueError, match="nothing can be scored"):
        audit(Z, Y, test=(Z, Y))


def test_the_drop_compares_like_with_like_if_the_test_set_lacks_a_class():
    def labels(X):  # The third class is hard, and the test set has none of it.
        return np.where(X[:, 0] > 0, 0, np.where(np.arange(len(X)) % 2, 1, 2))

    easy = NEW[NEW[:, 0] > 0]
    row = audit(Z, labels(Z), test=(easy, labels(easy))).transfer.iloc[0]
    assert row["held_out"] > 0.9 and row["drop_low"] < 0 < row["drop_high"]


@pytest.mark.parametrize("inverts", [True, False])
def test_the_interval_of_the_drop_covers_if_groups_are_shared(inverts):
    rng, covered, truth = np.random.default_rng(1), [], np.arange(200) % 2
    scorer = new_scorer(truth, np.arange(200))
    for _ in range(300):
        right = rng.random(200) < 0.75
        again = ~right if inverts else right & (rng.random(200) < 0.8)
        a, b = (np.where(each, truth, 1 - truth) for each in (right, again))
        drop = transfer.paired_drop(*map(scorer.score, (a, b)), *map(scorer.effects, (a, b)))
        covered.append(drop.low <= (0.5 if inverts else 0.15) <= drop.high)
    assert 0.92 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ((NEW, ["maybe"] * 1000), "not among the classes"),
        ((NEW[:, :2], NEW[:, 0] > 0), "holds 2 features, where the training set has 3"),
        ((NEW, Y), "test: "),
        (NEW, "must be"),
    ],
)
def test_a_test_set_that_does_not_fit_is_refused(test, message):
    with pytest.raises(ValueError, match=message):
        audit(Z, Y, test=test)


def test_the_command_reports_the_transfer_and_ends_with_the_methods(tmp_path):
    pd.DataFrame(Z, columns=list("abc")).assign(label=Y).to_csv(tmp_path / "a.csv", index=False)
    other = pd.DataFrame(NEW, columns=list("abc")).assign(label=NEW[:, 0] < 0).iloc[:, ::-1]
    other.to_parquet(second := tmp_path / "<b>.parquet")
    words = ["audit", tmp_path / "a.csv", "--test", second, "--out", tmp_path / "out"]
    assert "Transfer: The probe inverts." in CliRunner().invoke(app, list(map(str, words))).output
    run = load_run(tmp_path / "out")
    assert json.loads(run.files["verdict.json"])["transfer"]["below_chance"]
    page = BeautifulSoup(run.files["report.html"], "html.parser")
    assert "Transfer to <b>.parquet" in page.get_text() and not page.select("b")
    assert "scored 1,000 examples of a second set" in page.select("p")[-1].text
    assert page.select("pre")[-1].text == run.files["references.bib"].decode()


def test_several_test_files_each_get_what_they_would_alone(tmp_path):
    sets = {"same": (NEW[:300], NEW[:300, 0] > 0), "opposite": (NEW[300:], NEW[300:, 0] < 0)}
    np.savez(tmp_path / "a.npz", Z=Z, y=Y)
    words = ["audit", tmp_path / "a.npz", "--probe", "mean-difference", "--out", tmp_path / "out"]
    for name, (X, y) in sets.items():
        (tmp_path / name).mkdir()
        groups = {"groups": 10**9 + np.arange(300)} if name == "same" else {}
        np.savez(tmp_path / name / "test.npz", Z=X, y=y, **groups)
        words += ["--test", tmp_path / name / "test.npz"]
    output = CliRunner().invoke(app, list(map(str, words))).output
    assert output.count("Transfer: ") == output.count("The kept probe has") == 2
    run, both = load_run(tmp_path / "out"), audit(Z, Y, test=sets)
    alone = audit(Z, Y, test=sets["opposite"])
    assert both.transfer_sentences["opposite"] == alone.transfer_sentence
    assert both.warnings == [f"{alone.warnings[0]} That test set is 'opposite'."]
    stored = json.loads(run.files["verdict.json"])["transfers"]
    assert [each["below_chance"] for each in stored] == [False, True]
    assert stored[1]["test"] == pytest.approx(alone.transfer["test"][0], abs=1e-6)
    rows = run.table("transfer_predictions.csv.gz", as_text=True)
    assert rows.groupby("test_set", sort=False).size().tolist() == [300, 700]
    assert rows["group"][[1, 300]].tolist() == ["1000000001", ""]
    assert {"figures/transfer-1.png", "figures/transfer-2.pdf"} <= run.files.keys()
    text = BeautifulSoup(run.files["report.html"], "html.parser").get_text()
    assert text.count("Transfer to ") == 2 and "difference of means" in text
    assert "1,000 examples of 2 other sets" in text
