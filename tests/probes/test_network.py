import numpy as np
from sklearn.neural_network import MLPClassifier

from probebook.probes.losses import LogLoss, SquaredError
from probebook.probes.network import fit_networks

TARGET = SquaredError(np.zeros(1), np.ones(1))


def sectors(n, seed, width=4):
    """Three classes that each own two opposite sectors of a plane, so that no line helps."""
    Z = np.random.default_rng(seed).normal(size=(n, width))
    return Z, (np.arctan2(Z[:, 1], Z[:, 0]) % np.pi * 3 / np.pi).astype(int)


def fit(Z, y, penalties, loss=None, offsets=None):
    loss = loss or LogLoss(3)
    return fit_networks(Z, loss.targets(y), np.ones(len(Z)), loss, penalties, 24, 0, offsets)


def test_the_network_is_as_good_as_sklearns():
    (Z, y), (new, truth) = sectors(600, 0), sectors(2000, 1)
    oracle = MLPClassifier((24,), solver="lbfgs", alpha=0.7, max_iter=2000, random_state=0)
    guesses = fit(Z, y, [(0.06, 0)]).scores(new)[0].argmax(axis=0)
    assert (guesses == truth).mean() > oracle.fit(Z, y).score(new, truth) - 0.01 > 0.9


def test_networks_fitted_together_equal_those_fitted_alone():
    Z, y = sectors(100, 0)
    together, alone = fit(Z, y, [(2, 0), (0.6, 0.4)]), fit(Z, y, [(0.6, 0.4)])
    np.testing.assert_allclose(together.scores(Z)[1], alone.scores(Z)[0], atol=0.05)


def test_sparsity_drops_the_useless_features():
    Z, y = sectors(600, 0, width=12)
    norms = np.linalg.norm(fit(Z, y, [(0.15, 1)]).first[:, :-1], axis=0)
    assert norms[2:].max() < norms[:2].min() / 20


def test_a_network_learns_what_its_offsets_leave():
    Z = sectors(400, 0)[0]
    line, product = 3 * Z[:, 0], Z[:, 1] * Z[:, 2]
    offsets = line[None, None].astype(np.float32)
    nets = fit(Z, (line + product)[:, None], [(0.05, 0)], TARGET, offsets)
    assert ((nets.scores(Z)[0, 0] - product) ** 2).mean() < 0.1


def test_the_mean_gradient_is_the_direction_of_a_curve_even_on_skewed_features():
    Z = np.random.default_rng(0).exponential(size=(1500, 4)) - 1
    direction = np.array([0.6, -0.8, 0, 0])
    nets = fit(Z, np.tanh(3 * Z @ direction)[:, None], [(0.05, 0)], TARGET)
    weights = nets.linearised(Z, np.ones(1500), TARGET)[0, 0, :-1]
    assert weights @ direction / np.linalg.norm(weights) > 0.998


def test_the_weights_do_not_depend_on_how_many_are_updated_at_a_time(monkeypatch):
    (Z, y), penalties = sectors(100, 0), [(2, 0), (0.6, 0.4)]
    whole = fit(Z, y, penalties)
    monkeypatch.setattr("probebook.probes.network.CACHED", 37)
    in_pieces = fit(Z, y, penalties)
    np.testing.assert_array_equal(in_pieces.first, whole.first)
    np.testing.assert_array_equal(in_pieces.second, whole.second)
