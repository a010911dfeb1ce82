"""How often the paired interval holds the true gain."""

import functools

import numpy as np
import pytest
from scipy import stats

from probebook import paired_test
from probebook.metrics.gain_intervals import balanced_gain, design_effect
from probebook.metrics.paired import FewGroupsWarning

TRIALS = 400
few_groups_expected = pytest.mark.filterwarnings(
    "ignore::probebook.metrics.paired.FewGroupsWarning"
)


def of_gains(gains, groups=None, **options):
    return paired_test(gains >= 0, gains <= 0, groups, **options)


@functools.cache
def of_counts(n01, n10, n, level=0.95):
    return of_gains(np.repeat([1, -1, 0], [n01, n10, n - n01 - n10]), level=level)


def covers(test, truth):
    return test.low <= truth <= test.high


def test_the_interval_equals_published_examples():
    # Fagerland, Lydersen and Laake (2014), Statistics in Medicine 33, tables II and V.
    test = of_counts(1, 7, 21)
    assert (test.low, test.high) == pytest.approx((-0.517, -0.026), abs=5e-4)
    # Tango (1998), section 6.1.
    assert of_counts(0, 1, 44, level=0.9).low == pytest.approx(-0.096, abs=5e-4)


@pytest.mark.parametrize("n", [1, 2, 10, 10_000])
def test_without_disagreements_the_interval_is_wilsons_for_none_in_n(n):
    reach = stats.binomtest(0, n).proportion_ci(method="wilson").high
    test = of_counts(0, 0, n)
    assert (test.low, test.high) == pytest.approx((-reach, reach))


def test_every_small_table_has_an_interval_around_its_gain_that_mirrors_the_swapped_table():
    for n01, n10 in ((wins, losses) for wins in range(7) for losses in range(7 - wins)):
        test, swapped = of_counts(n01, n10, 6), of_counts(n10, n01, 6)
        assert -1 <= test.low <= test.delta <= test.high <= 1 and test.high - test.low > 0.3
        assert (test.low, test.high) == (-swapped.high, -swapped.low)


@pytest.mark.parametrize("n", [50, 1000])
@pytest.mark.parametrize("share", [1, 0.9, 0.75, 0.5, 0])
def test_few_disagreements_are_covered_by_exact_enumeration(n, share):
    counts = np.array([(wins, losses) for wins in range(26) for losses in range(26 - wins)])
    low, high = np.array([(t.low, t.high) for t in (of_counts(*c, n) for c in counts.tolist())]).T
    total = counts.sum(axis=1)
    for expected in np.arange(1, 41) / 4:
        chances = stats.binom.pmf(total, n, expected / n)
        chances *= stats.binom.pmf(counts[:, 0], total, share)
        truth = (2 * share - 1) * expected / n
        assert chances[(low <= truth) & (truth <= high)].sum() >= 0.93, expected


@few_groups_expected
@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("count", [2, 3, 5, 10])
def test_groups_of_like_size_with_normal_effects_are_covered(count, balanced):
    rng, hits = np.random.default_rng(count), []
    for _ in range(TRIALS):
        groups = np.arange(count).repeat(rng.integers(80, 121, size=count))
        effects, draws = rng.normal(0.05, 0.08, count)[groups], rng.random(len(groups))
        gains = (draws < 0.05 + effects.clip(min=0)) * 1 - (draws > 0.95 + effects.clip(max=0))
        labels = rng.integers(2, size=len(groups)) if balanced else None
        hits.append(covers(of_gains(gains, groups, labels=labels), 0.05))
    assert np.mean(hits) >= 0.93


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("together", [False, True], ids=["scattered", "whole groups"])
@pytest.mark.parametrize("expected", [1, 3])
def test_many_unequal_groups_with_few_disagreements_are_covered(expected, together, balanced):
    rng, hits = np.random.default_rng(expected), []
    groups = np.arange(100).repeat(rng.geometric(0.2, size=100))
    sources = groups if together else np.arange(len(groups))
    truth = expected / (sources.max() + 1)
    for _ in range(TRIALS):
        gains = (rng.random(sources.max() + 1) < truth)[sources] * 1
        labels = rng.integers(2, size=len(groups)) if balanced else None
        hits.append(covers(of_gains(gains, groups, labels=labels), truth))
    assert np.mean(hits) >= 0.93


def test_many_equal_groups_get_students_interval_on_their_means():
    rng, groups = np.random.default_rng(0), np.arange(40).repeat(200)
    gains = (rng.random(8000) < rng.uniform(0.1, 0.3, 40)[groups]) * 1 - (rng.random(8000) < 0.2)
    oracle = stats.ttest_1samp(gains.reshape(40, 200).mean(axis=1), 0).confidence_interval()
    test = of_gains(gains, groups)
    assert (test.low, test.high) == pytest.approx(oracle, abs=1e-4)


def test_copies_of_an_example_in_one_group_add_no_certainty():
    gains, groups = np.repeat([1, -1, 0], [3, 1, 196]), np.arange(200).repeat(7)
    assert design_effect(gains[groups], groups) == pytest.approx(7)
    for once in (gains, np.zeros(200)):
        alone, copied = of_gains(once), of_gains(once[groups], groups)
        assert (copied.low, copied.high) == pytest.approx((alone.low, alone.high), abs=5e-4)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [([20] * 2, "only 2 groups\\."), ([20] * 5, "only 5"), ([500] + [5] * 9, "count as 1")],
)
@pytest.mark.parametrize("cross_fitted", [False, True])
def test_very_few_groups_are_warned_of_at_the_callers_line(sizes, message, cross_fitted):
    groups = np.arange(len(sizes)).repeat(sizes)
    with pytest.warns(FewGroupsWarning, match=message) as caught:
        of_gains(np.arange(len(groups)) % 3 - 1, groups, cross_fitted=cross_fitted)
    assert caught[0].filename == __file__


def test_six_groups_and_the_bare_balanced_interval_give_no_warning(recwarn):
    gains, codes = np.arange(120) % 3 - 1, np.arange(120) % 2
    test = of_gains(gains, np.arange(120) // 20, labels=codes)
    assert balanced_gain(gains, codes, np.arange(120) // 20, 0.95, 1).low == test.low
    assert balanced_gain(gains, codes, np.arange(120) // 60, 0.95, 1).low < 0
    assert not recwarn


@few_groups_expected
@pytest.mark.parametrize("mixed", [False, True], ids=["a class a group", "mixed groups"])
@pytest.mark.parametrize("sizes", [[1000] + [10] * 30, 600 // np.arange(1, 51)])
def test_very_unequal_groups_seldom_give_a_false_ruling_with_labels(sizes, mixed):
    rng, groups, tests = np.random.default_rng(0), np.arange(len(sizes)).repeat(sizes), []
    for _ in range(150):
        effects, draws = rng.normal(0, 0.1, len(sizes))[groups], rng.random(len(groups))
        gains = (draws < 0.08 + effects.clip(min=0)) * 1 - (draws > 0.92 + effects.clip(max=0))
        labels = rng.integers(2, size=len(groups)) if mixed else groups % 2
        tests.append(of_gains(gains, groups, labels=labels))
    assert np.mean([covers(test, 0) for test in tests]) >= 0.93
    assert np.mean([test.p_value < 0.05 for test in tests]) <= 0.07


def test_a_gain_in_a_few_examples_of_a_rare_class_is_covered_while_others_disagree():
    labels, common = np.repeat([0, 1], [50, 3000]), np.repeat([1, -1, 0], [30, 30, 2940])
    wins = np.arange(20)
    tests = [of_gains(np.append(np.arange(50) < k, common), labels=labels) for k in wins]
    for share in np.arange(1, 31) / 200:
        held = [covers(test, share / 2) for test in tests]
        assert stats.binom.pmf(wins, 50, share)[held].sum() >= 0.93, share
