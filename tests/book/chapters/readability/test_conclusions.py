"""The rulings that rest on several runs, on made-up tables whose answer is known."""

import shutil
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest

from probebook.metrics.intervals import proportion
from probebook_book.chapters.readability import claims, uncertainty
from probebook_book.chapters.readability.comparisons import VERDICTS
from probebook_book.chapters.readability.conclusions import CONCLUSIONS, conclusion_table
from probebook_book.chapters.readability.datasets import outlasts
from probebook_book.chapters.readability.published_numbers import numbers
from probebook_book.runner.locations import book_root

DATA = book_root() / "data"


@pytest.fixture(scope="module")
def committed_note():
    return claims.Note(DATA)


@pytest.fixture
def note(committed_note):
    """A copy to tamper with."""
    return deepcopy(committed_note)


def like_the_note(**shifts):
    """Three backbones around the note's own figures; ``shifts`` move one column at one epoch."""
    own = pd.read_csv(DATA / "published" / "readability.csv", index_col="epoch")
    for column, (epoch, shift) in shifts.items():
        own.loc[epoch, column] += shift
    return numbers(DATA, pd.concat(own * factor for factor in (0.999, 1, 1.001)))


def keys(found, verdict):
    return {key for key, number in found.items() if number.reproduces == verdict}


def test_backbones_like_the_notes_reproduce_each_of_its_results_once():
    found = like_the_note()
    assert keys(found, "yes") == found.keys()
    sets = {key for key in found if key[0] in ("avg_set_size", "singleton_rate")}
    assert {epoch for _, epoch in sets} == {0, 1, 20} and ("singleton_rate", 20) not in sets


def test_another_pace_voids_a_whole_checkpoint_with_the_figures_that_agree():
    found = like_the_note(logistic=(1, 0.05))
    columns = ("logistic", "linear_svm", "best_nonlinear", "rho_test")
    assert keys(found, "not comparable") == {(column, 1) for column in columns}
    assert "0.8947 against its 0.8447" in found["rho_test", 1].remark and not keys(found, "no")


def test_a_final_accuracy_can_fail():
    found = like_the_note(linear_svm=(20, -0.05), margin_median=(20, 3))
    assert keys(found, "no") == {("linear_svm", 20)}
    assert keys(found, "not comparable") == {("margin_median", 1), ("margin_median", 20)}


def test_a_report_is_judged_on_the_notes_figures_and_carried_over_on_ours(
    note, tmp_path, monkeypatch
):
    monkeypatch.setattr(claims, "mnist_backbones", lambda data: note.backbones)
    monkeypatch.setattr(claims, "dataset_runs", lambda data: note.datasets.values())
    figures = shutil.copytree(DATA / "published", tmp_path / "published") / "readability.csv"
    figures.write_text(figures.read_text().replace("0.9865,0.9875", "0.9865,0.9855"))
    (claim,) = (r.claim for r in claims.rows(tmp_path) if r.claim and "SVM" in r.claim.text)
    assert claim.as_written.verdict == "no"
    assert str(claim.carries_over.count) == "ahead in 1 of 5, significantly in 0"


def test_the_prediction_for_cifar10_is_judged_on_that_data_set_or_not_at_all(note):
    def verdicts():
        return [row.claim.as_written.verdict for row in claims._harder(note)]

    note.datasets.pop("cifar10", None)
    assert verdicts() == ["untested"] * 2
    note.datasets["cifar10"] = harder = note.datasets["mnist"]
    assert "yes" not in verdicts()
    # The test can be met beside the committed backbones, although one of them wins at the end.
    assert VERDICTS["better"] in [each.verdicts["verdict"][each.last] for each in note.backbones]
    lasting = 0.05, 0.04, 0.06, VERDICTS["better"]
    harder.verdicts.loc[harder.last, ["delta", "low", "high", "verdict"]] = lasting
    assert verdicts()[0] == "yes" != verdicts()[1]


def test_a_conclusion_counts_the_backbones_that_show_it(note):
    first, second = note.backbones[:2]
    for backbone, high in ((first, 0.0019), (second, 0.0021)):
        backbone.verdicts.loc[backbone.last, ["delta", "low", "high"]] = 0.001, 0, high
    assert CONCLUSIONS["adds little"].on([first, second]).verdict == "partly"
    row = conclusion_table([first, second]).set_index("conclusion")
    row = row.loc[CONCLUSIONS["adds little"].text]
    assert (row["values"], row["shown"], row["backbones"]) == ("**+0.10**, +0.10", 1, 2)


def gaps(*rows):
    """By epoch, a difference of ± ``reach`` and the verdict on it."""
    table = pd.DataFrame(rows, columns=["delta", "reach", "differs"])
    return table.eval("low = delta - reach").eval("high = delta + reach")


LEAD, BIG, OVER, OPEN = (5, 1, "yes"), (9, 1, "yes"), (0, 0.1, "no"), (0.8, 1, "inconclusive")


@pytest.mark.parametrize(
    ("hard", "easy", "verdict", "beyond"),
    [
        ([LEAD, LEAD, LEAD], [[LEAD, OPEN, OVER]], "yes", [1, 2]),
        ([LEAD, (-5, 1, "yes"), OVER], [[LEAD, OVER, OVER]], "yes", [1]),
        ([LEAD, OVER, OVER], [[LEAD, OVER, OVER]], "no", []),
        ([LEAD, OPEN, OVER], [[LEAD, OVER, OVER]], "inconclusive", []),
        # Significant here and not there, but not shown to be larger than there.
        ([LEAD, (1.1, 1, "yes"), OVER], [[LEAD, OPEN, OVER]], "inconclusive", []),
        # The easy data's regime outlasts the checkpoints, so neither end is seen.
        ([LEAD, LEAD, LEAD], [[LEAD, LEAD, LEAD]], "inconclusive", []),
        # Most of the easy backbones keep their lead as long.
        ([LEAD, BIG, OVER], [[LEAD, OVER, OVER], *[[LEAD, LEAD, OVER]] * 2], "no", []),
        # One late win among them leaves the earlier checkpoints to be judged, and its own.
        ([LEAD, LEAD, BIG], [*[[LEAD, OVER, OVER]] * 2, [LEAD, OVER, LEAD]], "yes", [1, 2]),
        ([LEAD, OVER, LEAD], [*[[LEAD, OVER, OVER]] * 2, [LEAD, OVER, LEAD]], "inconclusive", []),
    ],
)
def test_a_regime_lasts_longer_only_by_a_ruling_between_data_sets(hard, easy, verdict, beyond):
    regime = outlasts(gaps(*hard), [gaps(*each) for each in easy])
    assert (regime.verdict, regime.beyond) == (verdict, beyond)


def test_the_least_covered_class_is_rarely_named_by_chance():
    def short(hits):
        shares = [proportion(np.arange(500) < count) for count in hits]
        table = pd.DataFrame(shares).rename(columns={"value": "coverage"})
        return uncertainty.undercovered(table.assign(n=500, score="lac", target=0.9), "lac", 0.9)

    fair = np.random.default_rng(0).binomial(500, 0.9, (100, 10))
    assert np.mean([len(short(hits)) > 0 for hits in fair]) <= 0.05
    assert short([450] * 8 + [400, 495]).index.tolist() == [8]


def test_doubt_worked_by_hand():
    predictions = pd.DataFrame(
        {"id": range(5), "epoch1.tuned.logistic": 0, "epoch1.tuned.knn": [1, 0, 0, 1, 1]}
    )
    sets = pd.DataFrame({"id": [4, 3, 2, 1], "lac@0.9": 0, "lac@0.99": [0b11, 0b1, 0b1, 0b1]})
    sets = sets.assign(epoch=1, head="logistic")
    table = uncertainty.doubt(predictions, sets, pd.Series({"epoch": 1, "baseline": "logistic"}))
    found = [(row.disagree, row.n, row.share.value) for row in table.itertuples()]
    assert found == [(False, 2, 0), (True, 2, 0.5)]
