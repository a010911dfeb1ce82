import numpy as np
import pytest

from probebook import audit
from probebook.auditing.fitting.candidates import Candidate, base, robust
from probebook.auditing.fitting.models import Rows
from probebook.auditing.fitting.training import Training
from probebook.probes.paths import principal_components


def curved(n, rng, width=200):
    """As real features are: a falling spectrum, and products of the causes among the features."""
    causes = rng.normal(size=(n, 24)) / np.sqrt(np.arange(1, 25))
    mixing = np.random.default_rng(0).normal(size=(24, width))
    return np.tanh(causes @ mixing / 2 + mixing[0]) + 0.2 * rng.normal(size=(n, width)), causes


def test_a_linear_label_in_curved_features_passes_the_self_check():
    Z, causes = curved(1000, np.random.default_rng(1))
    result = audit(Z, causes[:, 2] > 0)
    assert result.verdict == "linear" and result.reach >= 8


def test_the_quadratic_terms_leave_nothing_for_a_line_on_new_rows():
    rng = np.random.default_rng(2)
    (Z, causes), (new, _) = curved(800, rng), curved(4000, rng)
    candidate = Candidate("quadratic", "leading", 0.1, on_residuals=True, components=2)
    model = Training(Z, (causes[:, 0] > 0).astype(int), 2, 0).fit([candidate])[0][1]
    X = np.column_stack([new, np.ones(len(new))])

    def explained(term):
        return 1 - np.linalg.lstsq(X, term)[1].item() / term.var() / len(term)

    leading = Rows(new).seen_in(model.view)
    assert explained(leading[:, 0] * leading[:, 1]) > 0.6
    assert explained(model.terms(Rows(new))[1]) < 0.35


def test_a_gated_network_reverses_the_line_in_a_corner():
    X = np.random.default_rng(3).normal(size=(6000, 6))
    corner = (X[:, 1:3] > 0.7).all(axis=1)
    y = ((X[:, 0] > 0) != corner).astype(int)
    candidate = Candidate("mlp", "whitened", 0.35, gated=True)
    model = Training(X[:1500], y[:1500], 2, 0).fit([candidate])[0][1]
    right = (model.scores(Rows(X[1500:]))[0, 0] > 0) == y[1500:]
    assert right[corner[1500:]].mean() > 0.6 and right[~corner[1500:]].mean() > 0.93


@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_label_that_is_reversed_in_a_corner_is_nonlinear(seed, rotated):
    rng = np.random.default_rng([6, seed])
    X = rng.normal(size=(2000, 16))
    y = (X[:, 0] > 0) ^ (X[:, 1:3] > 0.7).all(axis=1) ^ (rng.random(2000) < 0.03)
    rotation = np.linalg.qr(rng.normal(size=(16, 16)))[0] if rotated else np.eye(16)
    assert audit(X @ rotation, y).verdict == "nonlinear"


def test_each_target_gets_its_own_penalty():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(200, 50))
    targets = np.array([3 * X[:, 0] + 1, rng.normal(size=200)])
    exact, noise = principal_components(X, np.ones(200)).best_ridge(targets)
    assert exact == pytest.approx([3, *[0] * 49, 1], abs=0.01)
    assert np.linalg.norm(noise[:-1]) < 0.3 * np.linalg.norm(np.linalg.lstsq(X, targets[1])[0])


def test_wrong_labels_do_not_pull_the_robust_probe_aside():
    rng = np.random.default_rng(5)
    X, direction = rng.normal(size=(3000, 16)), np.full(16, 0.25)
    y = ((X @ direction > 1.3) != (rng.random(3000) < 0.05)).astype(int)
    X[:10] *= 1000
    candidates = [robust(X.shape, 2), base(X.shape, 2)]
    weights = Training(X, y, 2, 0).fit(candidates)[0][1].weights[:, 0, :-1]
    ours, plain = np.degrees(np.arccos(weights @ direction / np.linalg.norm(weights, axis=1)))
    assert ours < 3 and plain > 2 * ours
