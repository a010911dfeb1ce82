import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from probebook import LinearProbe, RBFProbe, select_probe
from probebook.probes import estimators

rng = np.random.default_rng(0)
Z = rng.normal(size=(300, 40))
y = np.where(Z[:, 0] + rng.normal(size=300) > 0, "yes", "no")
PARTS = Z[:200], y[:200], Z[200:], y[200:]
GRID = (1e-3, 0.1, 10)


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc"])
@pytest.mark.parametrize("probe", [LinearProbe, RBFProbe, SVC])
def test_scores_and_choice_are_those_of_a_grid_search(probe, scoring):
    split = PredefinedSplit(np.repeat([-1, 0], [200, 100]))
    oracle = GridSearchCV(probe(), {"C": GRID}, cv=split, scoring=scoring).fit(Z, y)
    selection = select_probe({C: probe(C=C) for C in GRID}, *PARTS, scoring=scoring)
    scores = list(selection.scores.values())
    np.testing.assert_allclose(scores, oracle.cv_results_["mean_test_score"], atol=1e-3)
    assert selection.best == selection.probe.C == oracle.best_params_["C"]


def test_only_candidates_that_differ_in_their_penalty_alone_are_solved_together(monkeypatch):
    sweeps, solve = [], estimators.fit_logistic

    def recording(Z, y, C, *rest, **options):
        sweeps.append(C)
        return solve(Z, y, C, *rest, **options)

    class Custom(LinearProbe):
        pass

    monkeypatch.setattr(estimators, "fit_logistic", recording)
    probes = [LinearProbe(1), LinearProbe(2), LinearProbe(3, False), Custom(4), Custom(5)]
    select_probe(dict(enumerate(probes)), *PARTS)
    assert sweeps == [[1, 2], [3], [4], [5]]
    assert not any(hasattr(probe, "coef_") for probe in probes)


def test_validation_data_fit_nothing_and_a_tie_goes_to_the_first():
    candidates = {"b": LinearProbe(1), "a": LinearProbe(1)}
    selection = select_probe(candidates, Z[:200], y[:200], 100 + Z[200:], y[200:])
    assert selection.best == "b"
    np.testing.assert_allclose(
        selection.probe.coef_, LinearProbe().fit(*PARTS[:2]).coef_, atol=1e-5
    )


def test_weights_reach_every_candidate():
    weights = np.where(y[:200] == "yes", 1000, 1)
    candidates = {1: LinearProbe(1e-6), 2: LinearProbe(1e-7), 3: DummyClassifier()}
    for probe in select_probe(candidates, *PARTS, sample_weight=weights).probes.values():
        assert set(probe.predict(Z)) == {"yes"}


def test_a_pipeline_is_given_texts_and_a_probe_keeps_its_column_names():
    texts, labels = ["good film", "bad film"] * 5, [1, 0] * 5
    words = make_pipeline(CountVectorizer(), LogisticRegression())
    candidates = {"majority": DummyClassifier(), "words": words}
    selection = select_probe(candidates, texts, labels, texts[:4], labels[:4])
    assert selection.scores == {"majority": 0.5, "words": 1}
    table = pd.DataFrame(Z).add_prefix("z")
    sweep = select_probe({C: LinearProbe(C) for C in GRID}, table, y, table, y)
    assert all(list(probe.feature_names_in_) == list(table) for probe in sweep.probes.values())


def test_bad_arguments_are_named():
    candidates = {"linear": LinearProbe()}
    with pytest.raises(ValueError, match="candidates must be a dict"):
        select_probe(LinearProbe(), *PARTS)
    with pytest.raises(ValueError, match="y_val holds the unknown class 1"):
        select_probe(candidates, Z, y, Z, np.ones(300, int))
    with pytest.raises(ValueError, match="Z_val has 300, y_val has 100"):
        select_probe(candidates, Z, y, Z, y[200:])
    with pytest.raises(ValueError, match="NaN for the candidate 'linear'"):
        select_probe(candidates, *PARTS, scoring=lambda *_: np.nan)
