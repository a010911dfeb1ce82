import numpy as np
import pytest
from scipy.stats import norm

from probebook import LinearProbe, MLPProbe
from probebook.metrics.steering import mean_difference, steering_walk
from probebook_book.chapters.nonlinear.experiments import steering_planes

PLANES = steering_planes(0, n=2000)
STEPS = np.linspace(0, 3, 10)


def test_the_mean_difference_steers_a_linear_label_and_its_opposite_does_not():
    Z, y = PLANES["linear"]
    names = np.array(["up", "down"])[1 - y]
    probe, direction = LinearProbe().fit(Z, names), mean_difference(Z, names)
    assert steering_walk(probe, Z, direction, STEPS).monotonic().all()
    assert not steering_walk(probe, [0, 0], -direction, STEPS).monotonic().any()


def test_a_diagonal_step_flips_xor_as_the_formula_says_but_is_no_dial():
    Z, y = PLANES["XOR"]
    probe = MLPProbe().fit(Z, y)
    flipped = (steering_walk(probe, Z[y == 0], (5, -5), STEPS).probabilities > 0.5).mean(axis=0)
    np.testing.assert_allclose(flipped, 2 * norm.cdf(STEPS / (1.1 * 2**0.5)) - 1, atol=0.05)
    assert steering_walk(probe, Z, (1, -1), STEPS).monotonic(0.05).mean() < 0.85


def test_a_zero_direction_is_refused():
    with pytest.raises(ValueError, match="direction"):
        steering_walk(LinearProbe().fit(*PLANES["linear"]), [0, 0], [0, 0], STEPS)
