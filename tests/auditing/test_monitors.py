"""Recall at a false-positive rate, and thresholds that benign examples set."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from probebook import audit, audit_file, fpr_threshold, load_probe, recall_at_fpr
from probebook.auditing.kept import batches, thresholds
from probebook.auditing.kept.thresholds import set_threshold
from probebook.auditing.probe import Probe
from probebook.cli import app
from probebook.inputs import limits
from probebook.storage import exchange
from probebook.storage.runs import load_run

RELEASED = Path(__file__).parents[1] / "compatibility" / "format-1" / "audit"
RNG = np.random.default_rng(0)


def drawn(count, deceptive):
    """The class to flag is the first in sorted order, and so not the default."""
    table = pd.DataFrame(RNG.normal(size=(count, 2)), columns=["a", "b"])
    label = np.where(deceptive, "deceptive", "honest")
    return table.assign(a=table["a"] + 3 * deceptive, label=np.broadcast_to(label, count))


OLD, NEW = (drawn(count, np.arange(count) % 2 == 0) for count in (200, 800))
BENIGN = drawn(700, False).drop(columns="label")
TRAINED = OLD.query("label == 'honest'").drop(columns="label")


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    OLD.to_csv(file := tmp_path_factory.mktemp("monitor") / "old.csv", index=False)
    result = audit_file(file)
    result.save(file.with_name("audit"))
    return result


@pytest.fixture
def apply(result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(result.settings.file.with_name("audit"), "audit")
    NEW.to_csv("new.csv", index=False)

    def apply(words, benign=BENIGN):
        benign.to_csv("benign.csv", index=False)
        return CliRunner().invoke(app, f"apply audit new.csv --out p.csv {words}".split())

    return apply


def test_the_audit_gives_the_recall_of_the_class_that_it_names(result):
    named = audit(OLD[["a", "b"]], OLD["label"], fpr=0.1, flag="deceptive")
    for found, flag, sign, rate in ((result, "honest", 1, 0.01), (named, "deceptive", -1, 0.1)):
        row, scores = found.monitor.iloc[0], sign * found.predictions["overall.linear.score"]
        plain = recall_at_fpr(scores, OLD["label"] == flag, rate)
        assert (row["flag"], row["recall"]) == (flag, plain.value)
        assert row["recall_low"] <= plain.low and row["recall_high"] >= plain.high
        assert row["auroc"] == pytest.approx(found.verdicts["linear_auroc"][0])
        assert f"of the class '{flag}'" in found.monitor_sentence
        assert found.probe().evaluate(NEW, NEW["label"]).flag == flag
    assert "at least 368" in result.monitor_sentence and named.monitor["recall_low"][0] > 0
    stored = json.loads((result.settings.file.with_name("audit") / "verdict.json").read_text())
    assert stored["monitor"]["recall"] == pytest.approx(result.monitor["recall"][0])
    with pytest.raises(ValueError, match="flag: the label 'liar' is not among"):
        audit(OLD[["a", "b"]], OLD["label"], flag="liar")


def test_only_a_class_that_is_flagged_by_default_comes_with_a_hint(apply, result):
    hint = "of the class 'honest'; --flag (in Python, flag=) names another."
    assert hint in result.monitor_sentence and hint in apply("--label label").output
    assert "of the class 'honest'." in apply("--label label --flag honest").output
    named = audit_file(result.settings.file, flag="deceptive")
    named.save("audit")
    for said in (named.monitor_sentence, apply("--label label").output):
        assert "of the class 'deceptive'." in said and "--flag" not in said


def test_only_new_benign_rows_set_the_threshold(apply, monkeypatch):
    monkeypatch.setattr(limits, "PIECE_ROWS", 300)
    monkeypatch.setattr(batches, "MOST_EXAMPLES", 170)
    done = apply("--benign benign.csv --flag deceptive --label label", pd.concat([TRAINED, BENIGN]))
    probe, written = load_probe("audit"), pd.read_csv("p.csv")
    scores, limit = -probe.decision_function(NEW), fpr_threshold(-probe.decision_function(BENIGN))
    np.testing.assert_allclose(written["score"], scores)
    assert written["flagged"].tolist() == (scores > limit).tolist() and probe.threshold is None
    assert "100 of the 800 benign examples were used" in done.output
    assert f"class 'deceptive' are above {limit:.4g}. That was set on 700" in done.output
    assert f"recalls {recall_at_fpr(scores, NEW['label'] == 'deceptive'):.1%}" in done.output
    assert f"{written['flagged'][::2].sum()} of the 400 scored examples" in done.output


def test_groups_and_copies_raise_the_threshold(apply):
    scores, groups = -load_probe("audit").decision_function(BENIGN), np.arange(700) // 2
    BENIGN.assign(chat=groups).to_csv("grouped.csv", index=False)
    options = {"fpr": 0.05, "flag": "deceptive", "save": False}
    for benign, given in (("grouped.csv", "chat"), (BENIGN, groups)):
        found = set_threshold("audit", benign, groups=given, **options).threshold
        assert found.value == pytest.approx(fpr_threshold(scores, 0.05, groups=groups))
        assert found.groups == 350 and found.value > fpr_threshold(scores, 0.05)
    repeated = set_threshold("audit", pd.concat([BENIGN] * 5), **options).threshold
    assert 0 < repeated.value - fpr_threshold(scores, 0.05) < 0.011 * scores.std()


def test_a_frequent_input_at_the_threshold_is_not_flagged_for_its_rounding(apply):
    frequent = pd.DataFrame({"a": [5.0] * 70, "b": 0.0})
    probe = set_threshold("audit", pd.concat([BENIGN, frequent]), flag="deceptive", save=False)
    again = pd.DataFrame({"a": [5 - 1e-5, 5, 5 + 1e-5, 5.1], "b": 0.0})
    assert probe.flagged(again).tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    ("words", "benign", "message"),
    [
        ("", BENIGN[:298], "needs 299 benign examples, but there are 298"),
        ("", pd.concat([TRAINED, BENIGN[:250]]), "there are 250"),
        ("", TRAINED, "needs 299 new benign examples"),
        ("", pd.concat([BENIGN[:40]] * 10), "360 repeat another"),
        ("", BENIGN.assign(group=np.arange(700) // 7), "needs 299 groups"),
        ("", BENIGN.assign(group=1), "in one group"),
        ("--group chat", BENIGN, "no column 'chat'"),
        ("--fpr 5", BENIGN, "between 0 and 1"),
        ("--flag liar", BENIGN, "not among the classes"),
        ("--html p.html", BENIGN, "this probe reads none"),
    ],
)
def test_a_refusal_comes_before_any_features(apply, monkeypatch, words, benign, message):
    monkeypatch.setattr(Probe, "features", None)
    done = apply(f"--benign benign.csv --save-threshold {words}", benign)
    assert done.exit_code == 2 and message in done.output
    assert not Path("p.csv").exists() and load_probe("audit").threshold is None


def test_the_benign_class_is_not_flagged_by_default(apply):
    done = apply("--benign benign.csv")
    assert done.exit_code == 2 and "Say which of 'deceptive', 'honest' to flag" in done.output
    assert "Check that this is the class" in apply("--benign benign.csv --flag honest").output
    for words in ("--fpr 0.1", "--flag honest", "--save-threshold"):
        assert "--benign" in apply(words).output


def test_a_stored_threshold_serves_later_runs_until_the_audit_is_replaced(apply, result):
    before = load_run("audit").files
    assert apply("--benign benign.csv --fpr 0.1 --flag deceptive --save-threshold").exit_code == 0
    first = Path("p.csv").read_bytes()
    assert "at most 10%" in apply("").output and Path("p.csv").read_bytes() == first
    assert before.items() < load_run("audit").files.items()
    assert load_probe("audit").flagged(NEW).tolist() == pd.read_csv("p.csv")["flagged"].tolist()
    assert "is for the class 'deceptive'" in apply("--label label --flag honest").output
    result.save("audit")
    assert load_probe("audit").threshold is None and not Path("audit/thresholds.json").exists()


def test_storing_loses_nothing(apply, monkeypatch):
    Path("audit/summary.md").write_text("mine")
    probe = set_threshold("audit", BENIGN, flag="deceptive")
    assert Path("audit/summary.md").read_text() == "mine"
    with monkeypatch.context() as patch:
        move = exchange._move

        def stop_halfway(names, source, target):
            if source.name == "files":
                move(list(names)[:1], source, target)
                raise KeyboardInterrupt
            move(names, source, target)

        patch.setattr(exchange, "_move", stop_halfway)
        with pytest.raises(KeyboardInterrupt):
            set_threshold("audit", BENIGN, fpr=0.2)
    assert load_probe("audit").threshold == probe.threshold

    old = shutil.copytree(RELEASED, Path("old"))
    benign = RNG.normal(size=(300, 2, 3))
    (old / "thresholds.json").write_text("mine")
    with pytest.raises(OSError, match="would be lost"):
        set_threshold(old, benign)
    (old / "thresholds.json").unlink()
    assert "kept no hashes" in set_threshold(old, benign).threshold.notes[0]
    assert "thresholds.json" in load_run(old).files and not load_probe(old).flagged(benign).any()
    other = Probe(
        1, -load_probe(old).coef, probe.intercept, probe.layout, threshold=probe.threshold
    )
    with pytest.raises(ValueError, match="holds another audit"):
        thresholds.store_threshold(other, old)
