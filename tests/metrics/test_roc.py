import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from probebook import auroc


def coverage(draw, truth):
    return np.mean([(found := auroc(*draw())).low <= truth <= found.high for _ in range(120)])


def test_the_value_is_scikit_learns_with_ties_and_named_classes():
    rng = np.random.default_rng(0)
    y = rng.choice(["no", "yes"], 300)
    scores = rng.integers(4, size=300) + (y == "yes")
    assert auroc(scores, y).value == pytest.approx(roc_auc_score(y, scores))


def test_infinite_scores_and_large_integers_keep_their_order():
    assert auroc([-np.inf, 0, 1, np.inf], [0, 0, 1, 1]).value == 1
    assert auroc(2**60 + np.arange(4), [0, 0, 1, 1]).value == 1


def test_many_examples_get_delongs_interval():
    rng = np.random.default_rng(0)
    positives, negatives = rng.normal(1, 2, 2000), rng.normal(size=3000)
    wins = positives[:, None] > negatives
    error = np.hypot(stats.sem(wins.mean(axis=0)), stats.sem(wins.mean(axis=1)))
    found = auroc(np.append(positives, negatives), np.arange(5000) < 2000)
    assert found.high - found.low == pytest.approx(3.92 * error, rel=0.04)


def test_a_perfect_score_gets_wilsons_interval_for_the_scarcer_class():
    y = np.arange(1000) < 20
    found = auroc(y, y)
    assert (found.low, found.high) == pytest.approx(
        stats.binomtest(20, 20).proportion_ci(method="wilson")
    )


def test_a_class_within_one_group_leaves_the_area_open():
    groups = np.arange(400) // 20
    found = auroc(groups, groups == 19, groups)
    assert (found.value, found.low, found.high) == (1, 0, 1)


@pytest.mark.parametrize("area", [0.5, 0.99])
@pytest.mark.parametrize("positives", [3, 100])
def test_normal_scores_are_covered(positives, area):
    rng, y = np.random.default_rng(0), np.arange(200) < positives
    shift = y * stats.norm.ppf(area) * 2**0.5
    assert coverage(lambda: (rng.normal(size=200) + shift, y), area) >= 0.93


def test_positives_that_the_scores_miss_are_covered_though_the_sample_may_lack_them():
    rng, y = np.random.default_rng(0), np.arange(220) < 20
    assert coverage(lambda: (y * np.where(rng.random(220) < 0.1, -1, 1), y), 0.9) >= 0.93


@pytest.mark.parametrize("area", [0.7, 0.98])
@pytest.mark.parametrize("mixed", [False, True], ids=["a class a group", "mixed groups"])
def test_very_unequal_groups_are_covered_only_if_they_are_named(mixed, area):
    rng, groups = np.random.default_rng(0), np.arange(50).repeat(300 // np.arange(1, 51))
    y = (np.arange(len(groups)) if mixed else groups) % 2

    def scores():
        noise = rng.normal(size=(50, 2))[groups, y] + rng.normal(size=len(y))
        return noise + 2 * y * stats.norm.ppf(area)

    assert coverage(lambda: (scores(), y, groups), area) >= 0.93
    assert coverage(lambda: (scores(), y), area) < 0.8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2, 3], [0, 1, 2]), "y must hold two classes, not 3"),
        (([1, 2], [1, 1]), "y holds only one class"),
        (([1, np.nan], [0, 1]), "scores contains NaN"),
        ((["low", "high"], [0, 1]), "scores must be numbers"),
        ((np.ones((2, 2)), [0, 1]), r"scores .* shape \(2, 2\)"),
        (([1, 2, 3], [0, 1]), "scores has 3, y has 2"),
        (([1, 2], [0, 1], [0, 1, 2]), "groups has 3"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        auroc(*arguments)
