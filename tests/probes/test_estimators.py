import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from probebook import LinearProbe, MLPProbe, RBFProbe
from probebook_book.chapters.nonlinear.experiments import xor_plane


def not_expected_of(probe):
    reason = "the solver's passes are in single precision, and this check asks for seven digits"
    if isinstance(probe, MLPProbe):
        reason = "repeating a row changes the batches and the held-out rows"
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@parametrize_with_checks(
    [LinearProbe(), MLPProbe(), RBFProbe()], expected_failed_checks=not_expected_of
)
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


def test_the_linear_probe_is_logistic_regression_on_scaled_features():
    Z, y = load_wine(return_X_y=True)
    oracle = make_pipeline(StandardScaler(), LogisticRegression(C=0.3, tol=1e-10)).fit(Z, y)
    probe = LinearProbe(C=0.3).fit(Z, y)
    np.testing.assert_allclose(probe.predict_proba(Z), oracle.predict_proba(Z), atol=1e-5)


def test_only_the_mlp_reads_xor():
    (Z, y), (Z_new, y_new) = xor_plane(0), xor_plane(1)
    names = np.array(["same", "different"])
    assert MLPProbe().fit(Z, names[y]).score(Z_new, names[y_new]) > 0.95
    assert LinearProbe().fit(Z, names[y]).score(Z_new, names[y_new]) < 0.65


def test_the_mlp_stays_unsure_about_noise():
    rng = np.random.default_rng(0)
    Z, y = rng.normal(size=(1000, 8)), rng.integers(2, size=1000)
    assert log_loss(y[300:], MLPProbe().fit(Z[:300], y[:300]).predict_proba(Z[300:])) < 0.75


def test_the_mlp_warns_when_it_runs_out_of_epochs():
    with pytest.warns(ConvergenceWarning, match="max_epochs=2"):
        MLPProbe(max_epochs=2).fit(*xor_plane(0))


def test_a_weight_counts_as_copies_of_its_row():
    Z, y = load_wine(return_X_y=True)
    counts = np.random.default_rng(0).integers(4, size=len(y))
    weighted = LinearProbe().fit(Z, y, sample_weight=counts)
    repeated = LinearProbe().fit(Z.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(weighted.predict_proba(Z), repeated.predict_proba(Z), atol=1e-5)


@pytest.mark.parametrize("probe", [LinearProbe(), MLPProbe(), RBFProbe()])
def test_weights_move_the_odds(probe):
    Z, y = np.random.default_rng(0).normal(size=(2000, 2)), np.arange(2000) % 2
    probs = probe.fit(Z, y, sample_weight=1 + 3 * y).predict_proba(Z)
    assert probs[:, 1].mean() == pytest.approx(0.8, abs=0.03)


def test_the_mlp_ignores_rows_of_weight_zero_and_the_unit_of_the_weights():
    Z, y = xor_plane(0, 300)
    kept = np.arange(300) < 200
    weighted = MLPProbe().fit(Z, np.where(kept, y, 7), sample_weight=1024 * kept)
    plain = MLPProbe().fit(Z[kept], y[kept])
    np.testing.assert_allclose(weighted.predict_proba(Z), plain.predict_proba(Z), atol=1e-6)


@pytest.mark.parametrize("weights", [[1, 1, 1], [1, 1, 1, -1], [0] * 4, [1, 1, 1, np.inf]])
@pytest.mark.parametrize("probe", [LinearProbe(), MLPProbe()])
def test_bad_weights_are_named(probe, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        probe.fit(np.eye(4), [0, 1, 0, 1], sample_weight=weights)


def test_many_float32_rows_give_the_probe_of_float64_without_a_copy_in_double_precision():
    rng = np.random.default_rng(0)
    Z = (1000 + rng.normal(size=(60_000, 150)) * rng.uniform(0.1, 10, 150)).astype(np.float32)
    y = Z[:, 0] - 1000 + rng.normal(size=len(Z)) > 0
    tracemalloc.start()
    single = LinearProbe().fit(Z, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(single.coef_, LinearProbe().fit(Z.astype(float), y).coef_, 1e-9)
    assert peak < 2.6 * Z.nbytes


def test_an_mlp_trains_in_the_type_that_it_is_given():
    Z = np.random.default_rng(0).normal(size=(400, 2))
    y = Z[:, 0] * Z[:, 1] > 0
    probe = MLPProbe(dtype="float32").fit(Z, y)
    assert probe.network_.coefs_[0].dtype == np.float32 and probe.score(Z, y) > 0.9
    with pytest.raises(ValueError, match="dtype must be"):
        MLPProbe(dtype="float16").fit(Z, y)
