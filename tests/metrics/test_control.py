import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier

from probebook import LinearProbe
from probebook.metrics.control import control_labels, selectivity, selectivity_interval
from probebook_book.chapters.nonlinear.experiments import typed_data


def test_control_labels_follow_types_and_frequencies_but_not_the_labels():
    types = np.arange(200).repeat(3)
    y = np.where(types < 40, "rare", "common")
    drawn = control_labels(types, y, draws=50)
    assert (drawn[:, ::3] == drawn[:, 2::3]).all()
    assert abs((drawn == "rare").mean() - 0.2) < 0.02
    assert abs((drawn[:, y == "rare"] == "rare").mean() - 0.2) < 0.04


def test_a_control_task_always_has_two_classes():
    assert np.ptp(control_labels([0, 1], [0, 1], draws=30), axis=1).all()


def test_a_linear_probe_is_selective_in_few_dimensions_only():
    narrow, wide = (
        selectivity(LinearProbe(), data.Z, data.real, data.types, draws=5)
        for data in (typed_data(3, 8), typed_data(3, 200))
    )
    assert narrow.selectivity.low > 0.15
    assert min(wide.control_accuracies) == wide.accuracy == 1


def test_balanced_selectivity_gives_a_majority_guess_no_credit():
    types, test = np.arange(50).repeat(4), np.arange(200) % 4 == 0
    given = DummyClassifier(), np.zeros((200, 1)), types < 5, types
    assert selectivity(*given, test=test).accuracy == pytest.approx(0.9)
    assert selectivity(*given, test=test, balanced=True).accuracy == pytest.approx(0.5)


def test_a_split_by_type_is_refused():
    data = typed_data(3, 8)
    with pytest.raises(ValueError, match="none can be memorised"):
        selectivity(LinearProbe(), data.Z, data.real, data.types, test=data.types < 20)


def test_the_real_accuracy_has_an_interval_over_the_types():
    rng, types = np.random.default_rng(0), np.arange(2000) % 20
    Z = rng.normal(size=(20, 1))[types]
    y = (Z[:, 0] > 0) ^ (types < 5)  # A line gets whole types right, or wrong.
    result = selectivity(LinearProbe(), Z, y, types, draws=2)
    interval = result.accuracy_interval
    assert interval.value == pytest.approx(result.accuracy)
    over_types = np.sqrt(result.accuracy * (1 - result.accuracy) / 20)
    assert interval.high - interval.value == pytest.approx(2.09 * over_types, rel=0.2)


def test_the_interval_over_groups_and_draws_covers_when_both_vary():
    """Each sentence has its own difficulty, and so has each draw of the control task."""
    rng, groups, covered = np.random.default_rng(0), np.arange(60).repeat(12), 0
    for _ in range(150):
        real = rng.uniform(0.7, 1, 60)
        controls = rng.uniform(0.3, 0.7, 60) + rng.normal(0, 0.03, (3, 1))
        correct = rng.random((4, len(groups))) < np.vstack([real, controls])[:, groups]
        found = selectivity_interval(correct, groups)
        covered += found.low < 0.35 < found.high
    assert covered >= 139


class LeastSquares(BaseEstimator):
    """A linear probe for truth values that is quick enough for a simulation."""

    def fit(self, Z, y):
        self.weights_ = np.linalg.lstsq(Z, y - 0.5)[0]
        return self

    def predict(self, Z):
        return Z @ self.weights_ > 0


@pytest.mark.parametrize("balanced", [False, True])
def test_random_real_labels_are_not_selective(balanced):
    rng, types, covered = np.random.default_rng(0), np.arange(100).repeat(6), []
    for seed in range(60):
        Z, y = rng.normal(size=(100, 16))[types], (rng.random(100) < 0.5)[types]
        result = selectivity(LeastSquares(), Z, y, types, draws=10, balanced=balanced, seed=seed)
        covered.append(result.selectivity.low < 0 < result.selectivity.high)
    assert np.mean(covered) >= 0.93


def test_perfect_scores_on_every_task_leave_an_interval():
    types = np.arange(10).repeat(10)
    found = selectivity(LeastSquares(), np.eye(10)[types], types < 5, types).selectivity
    assert found.low < found.value == 0 < found.high
