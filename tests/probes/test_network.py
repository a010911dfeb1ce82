import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier

from probebook.probes.network import fit_networks


def sectors(n, seed, width=4):
    """Three classes that each own two opposite sectors of a plane, so that no line helps."""
    Z = np.random.default_rng(seed).normal(size=(n, width))
    return Z, (np.arctan2(Z[:, 1], Z[:, 0]) % np.pi * 3 / np.pi).astype(int)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_network_without_relu_collapses_to_the_same_linear_scores(classes):
    Z = sectors(200, 0)[0]
    nets = fit_networks(Z, Z[:, :classes].argmax(axis=1), np.ones(200), [(0.07, 0.4)], 0, False)
    ours, theirs = nets.collapsed().logits(Z), nets.logits(Z)
    np.testing.assert_allclose(np.diff(ours), np.diff(theirs), atol=1e-4)
    assert np.abs(ours).max() > 1


def test_the_network_is_as_good_as_sklearns():
    (Z, y), (new, truth) = sectors(600, 0), sectors(2000, 1)
    oracle = MLPClassifier((24,), solver="lbfgs", alpha=0.7, max_iter=2000, random_state=0)
    guesses = fit_networks(Z, y, np.ones(600), [(0.03, 0)], 0).logits(new)[0].argmax(axis=1)
    assert (guesses == truth).mean() > oracle.fit(Z, y).score(new, truth) - 0.01 > 0.9


def test_networks_fitted_together_equal_those_fitted_alone():
    Z, y = sectors(100, 0)
    together = fit_networks(Z, y, np.ones(100), [(1, 0), (0.3, 0.2)], 0).logits(Z)[1]
    alone = fit_networks(Z, y, np.ones(100), [(0.3, 0.2)], 0).logits(Z)[0]
    np.testing.assert_allclose(together, alone, atol=0.05)


def test_sparsity_drops_the_useless_features():
    Z, y = sectors(600, 0, width=12)
    first = fit_networks(Z, y, np.ones(600), [(0.07, 0.5)], 0).first
    norms = np.linalg.norm(first[:, :-1], axis=0)
    assert norms[2:].max() < norms[:2].min() / 20
