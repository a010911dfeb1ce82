import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar as statsmodels_mcnemar
from statsmodels.stats.multitest import multipletests

from probebook import mcnemar, paired_test, ruling
from probebook.metrics.paired import PairedTest, detectable_gain, holm, mcnemar_power
from probebook_book.chapters.readability.comparisons import from_counts


@pytest.mark.parametrize(
    ("n01", "n10", "expected"),
    [
        (26, 20, 0.461391),
        (22, 16, 0.417692),
        (19, 13, 0.377086),
        (24, 19, 0.542384),
        (121, 59, 4.43445e-6),
        (6, 0, 0.03125),
        (0, 0, 1),
        (7, 7, 1),
    ],
)
def test_mcnemar_on_known_counts(n01, n10, expected):
    assert mcnemar(n01, n10) == mcnemar(n10, n01) == pytest.approx(expected, rel=2e-6)


def test_mcnemar_and_holm_equal_statsmodels():
    rng = np.random.default_rng(0)
    counts = rng.integers(60, size=(100, 2))
    p = [mcnemar(a, b) for a, b in counts]
    np.testing.assert_allclose(p, [statsmodels_mcnemar([[0, a], [b, 0]]).pvalue for a, b in counts])
    np.testing.assert_allclose(holm(p), multipletests(p, method="holm")[1])


def test_with_many_disagreements_the_interval_is_near_scipys_paired_bootstrap():
    rng = np.random.default_rng(0)
    baseline = rng.random(1000) < 0.8
    ours = np.where(rng.random(1000) < 0.3, rng.random(1000) < 0.95, baseline)
    test = paired_test(ours, baseline)
    oracle = stats.bootstrap([ours * 1.0 - baseline], np.mean, method="percentile", random_state=0)
    assert (test.n01, test.n10) == ((ours & ~baseline).sum(), (~ours & baseline).sum())
    assert test.delta == pytest.approx(ours.mean() - baseline.mean())
    assert (test.low, test.high) == pytest.approx(oracle.confidence_interval, abs=0.002)


def test_groups_keep_the_error_rate_that_rows_lose():
    rng, groups = np.random.default_rng(0), np.arange(60).repeat(10)
    pairs = [(rng.random((2, 60)) < 0.7)[:, groups] for _ in range(200)]
    grouped = [paired_test(*pair, groups) for pair in pairs]
    assert np.mean([test.p_value < 0.05 for test in grouped]) < 0.08
    assert np.mean([test.low <= 0 <= test.high for test in grouped]) > 0.9
    assert np.mean([paired_test(*pair).p_value < 0.05 for pair in pairs]) > 0.3


def test_the_grouped_p_value_equals_an_exhaustive_permutation_test():
    rng = np.random.default_rng(1)
    ours, baseline, groups = rng.random(80) < 0.8, rng.random(80) < 0.5, rng.integers(10, size=80)
    gains = np.bincount(groups, ours * 1.0 - baseline)
    oracle = stats.permutation_test([gains], np.sum, permutation_type="samples")
    assert paired_test(ours, baseline, groups.astype(str)).p_value == pytest.approx(oracle.pvalue)
    alone = paired_test(ours, baseline, np.arange(80))
    assert alone.p_value == pytest.approx(mcnemar(alone.n01, alone.n10))


@pytest.mark.parametrize(
    ("counts", "margin", "expected"),
    [
        ((26, 20, 10_000), 0.0025, "equivalent"),
        ((26, 20, 10_000), 0.001, "inconclusive"),
        ((396, 291, 10_000), 0.002, "better"),
        ((291, 396, 10_000), 0.002, "worse"),
        ((396, 291, 10_000), 0.02, "equivalent"),
        ((0, 0, 10_000), 0.002, "equivalent"),
        ((0, 0, 50), 0.002, "inconclusive"),
    ],
)
def test_verdicts(counts, margin, expected):
    assert ruling(from_counts(*counts), margin) == expected


def test_a_stored_interval_without_width_shows_no_equivalence():
    assert ruling(PairedTest(0.0, 0.0, 0.0, 0, 0, 1.0, 50), 0.002) == "inconclusive"


def test_an_adjusted_p_value_can_withhold_a_win():
    assert ruling(from_counts(396, 291, 10_000), 0.002, p_value=0.06) == "inconclusive"


def test_the_detectable_gain_is_found_four_times_in_five():
    gain = detectable_gain(from_counts(60, 60, 10_000))
    rng = np.random.default_rng(0)
    wins = rng.binomial(120, 0.5 + gain * 10_000 / 240, size=2000)
    assert np.mean([mcnemar(w, 120 - w) < 0.05 for w in wins]) == pytest.approx(0.8, abs=0.03)
    assert mcnemar_power(120, 0.5) <= 0.05
    assert 0 < detectable_gain(from_counts(0, 0, 100)) <= 0.06


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mcnemar(-1, 2), "n01"),
        (lambda: mcnemar(1, 2.5), "n10"),
        (lambda: paired_test([1, 0], [1, 0, 1]), "correct has 2, baseline_correct has 3"),
        (lambda: paired_test([1, 0], [1, 7]), "baseline_correct must hold only"),
        (lambda: paired_test([1, np.nan], [1, 0]), "correct contains NaN"),
        (lambda: paired_test([1, 0], [1, 0], ["a", "b", "c"]), "groups has 3"),
        (lambda: paired_test([1, 0], [1, 0], ["a", "a"]), "groups holds only one"),
        (lambda: holm([0.5, 2]), "p_values"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("interval", "margin", "expected"),
    [
        ((0.1, 0.3), None, "better"),
        ((-0.3, -0.1), 0.2, "worse"),
        ((0.1, 0.3), 0.4, "equivalent"),
        ((0.1, 2.5), 3, "equivalent"),
        ((-0.1, 0.2), 0.2, "inconclusive"),
        ((0, 0.3), None, "inconclusive"),
        ((0, 0), None, "inconclusive"),
    ],
)
def test_a_bare_interval_is_ruled_on(interval, margin, expected):
    assert ruling(interval, margin) == expected


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"difference": (0.2, 0.1)}, "difference"),
        ({"difference": (np.nan, 0.1)}, "difference"),
        ({"difference": (0, 1), "margin": 0}, "margin"),
        ({"difference": from_counts(5, 5, 100), "margin": 2}, "margin"),
        ({"difference": (0, 1), "p_value": np.nan}, "p_value"),
    ],
)
def test_a_ruling_names_a_bad_argument(arguments, named):
    with pytest.raises(ValueError, match=named):
        ruling(**arguments)


def test_with_labels_the_gain_is_in_balanced_accuracy():
    labels = np.repeat(["common", "rare"], [900, 100])
    ours, theirs = np.arange(1000) >= 90, np.arange(1000) < 950
    assert paired_test(ours, theirs).delta == pytest.approx(-0.04)
    assert paired_test(ours, theirs, labels=labels).delta == pytest.approx(0.2)
    with pytest.raises(ValueError, match="labels has 999"):
        paired_test(ours, theirs, labels=labels[1:])


def test_students_interval_touches_zero_at_the_level_of_its_p_value():
    rng = np.random.default_rng(0)
    given = rng.random(300) < 0.8, rng.random(300) < 0.7, np.arange(300) // 6
    options = {"labels": rng.integers(3, size=300), "cross_fitted": True}
    test, plain = paired_test(*given, **options), paired_test(*given, labels=options["labels"])
    assert paired_test(*given, level=1 - test.p_value, **options).low == pytest.approx(0, abs=1e-9)
    assert test.high - test.low == pytest.approx(2**0.5 * (plain.high - plain.low))
