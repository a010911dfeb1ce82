import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from probebook import LinearProbe, MLPProbe
from probebook.chapters.nonlinear.experiments import xor_plane


@parametrize_with_checks([LinearProbe(), MLPProbe()])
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
