import numpy as np
import pytest
from scipy.special import entr, expit
from sklearn.neighbors import KNeighborsClassifier

from probebook import LinearProbe, conditional_probing, ruling
from probebook.metrics.conditional import _mean_saving

SPLIT = np.repeat(["train", "validation", "test"], [1500, 1000, 1500])


def draw(seed, width=4):
    """Labels whose log-odds are twice the first known feature plus twice the first new one."""
    rng = np.random.default_rng(seed)
    known, new = rng.normal(size=(2, len(SPLIT), width))
    return known, new, rng.random(len(SPLIT)) < expit(2 * known[:, 0] + 2 * new[:, 0])


def test_the_gain_is_the_conditional_mutual_information():
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    weights, chances = weights / weights.sum(), expit(2 * nodes[:, None] + 2 * nodes)

    def bits(p):
        return (entr(p) + entr(1 - p)) / np.log(2)

    truth = weights @ bits(chances @ weights) - weights @ bits(chances) @ weights
    gains = [conditional_probing(new, old, y, SPLIT).gain for old, new, y in map(draw, range(10))]
    assert np.mean([gain.value for gain in gains]) == pytest.approx(truth, abs=0.02)
    assert sum(gain.low < truth < gain.high for gain in gains) >= 8


@pytest.mark.parametrize("width", [4, 150])
@pytest.mark.parametrize("separable", [False, True])
@pytest.mark.parametrize("kind", ["copy", "rescaled", "rotated", "noise", "constant"])
def test_features_that_hold_nothing_new_add_nothing(kind, separable, width):
    known, noise, y = draw(0, width)
    y = known[:, 0] > 0 if separable else y
    rotation = np.linalg.qr(noise[:width])[0]
    Z = {"copy": known, "rescaled": 1e6 * known + 3, "rotated": known @ rotation}
    Z |= {"noise": noise[:, 1:], "constant": np.ones_like(known)}
    assert ruling(conditional_probing(Z[kind], known, y, SPLIT).gain, 0.01) != "better"


def test_a_layer_that_is_worse_than_the_baseline_can_still_add_to_it():
    known, new, y = draw(0)
    blurred = new + np.random.default_rng(1).normal(size=new.shape)
    added = conditional_probing(blurred, known, y, SPLIT)
    alone = conditional_probing(known, blurred, y, SPLIT).baseline_bits
    assert alone > added.baseline_bits and added.gain.low > 0.05


def test_groups_of_copies_do_not_narrow_the_interval():
    known, new, y = draw(0)
    once, rows = {"candidates": {1: LinearProbe()}}, np.arange(0, len(y), 10).repeat(10)
    given = new[rows], known[rows], y[rows], SPLIT
    by_row, by_group = (conditional_probing(*given, groups=g, **once).gain for g in (None, rows))
    assert (by_group.high - by_group.low) / (by_row.high - by_row.low) == pytest.approx(3.2, 0.15)


def test_test_labels_choose_nothing_and_an_unknown_class_costs_nothing():
    known, new, y = draw(0)
    changed = np.where(np.arange(len(y)) >= len(y) - 100, 2, y)
    before, after = (conditional_probing(new, known, each, SPLIT) for each in (y, changed))
    np.testing.assert_allclose(after.saved[:-100], before.saved[:-100])
    assert after.unknown == 100 and not after.saved[-100:].any()


def test_a_probe_that_gives_no_probability_to_the_truth_costs_finitely_much():
    known, new, y = draw(0)
    found = conditional_probing(new, known, y, SPLIT, candidates={1: KNeighborsClassifier(1)})
    assert found.joint_bits < found.baseline_bits < 1.05


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"split": np.where(SPLIT == "test", "dev", SPLIT)}, "not dev, train, validation"),
        ({"groups": np.arange(len(SPLIT)) % 7}, "rows in two parts"),
        ({"groups": SPLIT}, "two groups"),
        ({"baseline": np.ones((5, 2))}, "baseline has 5"),
        ({"y": np.where(SPLIT == "test", 2, np.arange(len(SPLIT)) % 2)}, "class of a training row"),
    ],
)
def test_bad_arguments_are_named(change, message):
    known, new, y = draw(0)
    with pytest.raises(ValueError, match=message):
        conditional_probing(**{"Z": new, "baseline": known, "y": y, "split": SPLIT} | change)


@pytest.mark.parametrize(("width", "added_width"), [(4, 384), (384, 4)])
def test_a_wide_set_of_features_does_not_drown_a_narrow_one(width, added_width):
    """The new features are worth 0.17 bits. So few rows find only a part of that."""
    rng, split = np.random.default_rng(0), np.repeat(["train", "validation", "test"], 500)
    known, new = rng.normal(size=(1500, width)), rng.normal(size=(1500, added_width))
    y = rng.random(1500) < expit(2 * known[:, 0] + 1.45 * new[:, 0])
    rotation = np.linalg.qr(rng.normal(size=(added_width, added_width)))[0]
    correlated = new * np.arange(1, added_width + 1) ** -0.5 @ rotation
    gain = conditional_probing(correlated, known, y, split).gain
    shared = {C: LinearProbe(C, tol=1e-3) for C in (0.001, 0.01, 0.1)}
    assert 0 < gain.low < 0.17
    assert (
        gain.value > conditional_probing(correlated, known, y, split, candidates=shared).gain.value
    )


@pytest.mark.parametrize("sizes", [[1] * 60, [40] * 8, 200 // np.arange(1, 41)])
def test_skewed_savings_in_few_or_unequal_groups_are_covered(sizes):
    rng, groups, covered = np.random.default_rng(0), np.arange(len(sizes)).repeat(sizes), []
    for _ in range(150):
        saved = 2 - rng.exponential(size=len(sizes))[groups] - rng.exponential(size=len(groups))
        gain = _mean_saving(saved, groups, 0)
        covered.append(gain.low < 0 < gain.high)
    assert np.mean(covered) >= 0.93


def test_a_copy_of_the_baseline_is_not_ruled_on_for_the_luck_of_its_tuning():
    known, _, y = draw(0)
    gain = conditional_probing(known, known, y, SPLIT).gain
    assert gain.low < -0.002 and gain.high > 0.002
