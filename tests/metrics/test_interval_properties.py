"""What must hold of every interval, on any data."""

from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from probebook import auroc, paired_test
from probebook.metrics.intervals import balanced_error, balanced_mean, bootstrap_mean, proportion
from probebook.metrics.jackknife import jackknife_error

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50)
pytestmark = pytest.mark.filterwarnings("ignore::probebook.metrics.paired.FewGroupsWarning")


@st.composite
def examples(draw):
    """Small whole numbers, labels of two classes, and groups numbered without gaps."""
    row = st.tuples(st.integers(-2, 2), st.integers(0, 1), st.integers(0, 9))
    values, y, groups = np.array(draw(st.lists(row, min_size=2, max_size=40))).T
    assume(np.ptp(y) and np.ptp(groups))
    return values, y, np.unique(groups, return_inverse=True)[1]


@seeded
@given(examples(), st.booleans(), st.booleans(), st.booleans())
def test_a_paired_interval_holds_its_gain_mirrors_a_swap_and_grows_with_its_level(
    data, grouped, balanced, cross_fitted
):
    values, y, groups = data
    options = {"groups": groups if grouped else None, "labels": y if balanced else None}
    options["cross_fitted"], hits = cross_fitted, (values >= 0, values <= 0)
    test, swapped = paired_test(*hits, **options), paired_test(*hits[::-1], **options)
    assert -1 <= test.low <= test.delta <= test.high <= 1 and test.low < test.high
    assert 0 <= test.p_value <= 1
    mirrored = -swapped.high, -swapped.low, swapped.p_value
    assert (test.low, test.high, test.p_value) == pytest.approx(mirrored)
    surer = paired_test(*hits, level=0.99, **options)
    assert surer.low <= test.low + 1e-9 and test.high <= surer.high + 1e-9


@seeded
@given(examples(), st.randoms(use_true_random=False))
def test_the_order_of_rows_and_the_names_of_groups_change_nothing(data, random):
    def intervals(values, y, groups):
        test = paired_test(values >= 0, values <= 0, groups, labels=y)
        mean = bootstrap_mean(values, groups, draws=50)
        return *astuple(test), *astuple(auroc(values, y, groups)), *astuple(mean)

    order = random.sample(range(len(data[0])), len(data[0]))
    values, y, groups = (each[order] for each in data)
    assert intervals(values, y, [f"g{9 - g}" for g in groups]) == pytest.approx(intervals(*data))


@seeded
@given(examples())
def test_the_area_is_one_of_ranks_and_mirrors_their_reversal(data):
    scores, y, groups = data
    found, mirrored = auroc(scores, y, groups), auroc(-scores, y, groups)
    assert found.value == pytest.approx(roc_auc_score(y, scores))
    assert 0 <= found.low <= found.value <= found.high <= 1 and found.low < found.high
    assert (found.low, found.high) == pytest.approx((1 - mirrored.high, 1 - mirrored.low))
    assert auroc(np.exp(scores), y, groups) == found


@seeded
@given(examples(), st.integers(2, 5))
def test_copies_within_their_groups_do_not_change_the_areas_interval(data, copies):
    copied = auroc(*(each.repeat(copies) for each in data))
    assert astuple(copied) == pytest.approx(astuple(auroc(*data)))


@seeded
@given(examples())
def test_balanced_accuracy_and_a_share_lie_within_intervals_that_have_a_width(data):
    values, y, groups = data
    hits = (values > 0) == y
    balanced, share = balanced_mean(hits * 1.0, y, groups), proportion(hits)
    assert balanced.value == pytest.approx(balanced_accuracy_score(y, values > 0))
    assert balanced.low < balanced.value < balanced.high
    assert 0 <= share.low <= share.value <= share.high <= 1 and share.low < share.high


@seeded
@given(examples())
def test_the_jackknife_is_that_of_leaving_out_each_group(data):
    values, _, groups = data
    count, one_class = groups.max() + 1, np.zeros_like(groups)
    shifts = np.array([values[groups != g].mean() for g in range(count)]) - values.mean()
    error, freedom = jackknife_error(values, one_class, groups)
    assert error == pytest.approx(np.sqrt((shifts**2).sum() * (count - 1) / count), abs=1e-12)
    assert 1 <= freedom <= balanced_error(values, one_class, groups)[2] + 1e-9
