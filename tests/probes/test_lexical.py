import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from probebook.probes.lexical import TFIDF_C, fit_lexical


def test_the_sweep_is_the_warm_started_path_that_the_committed_baselines_took():
    rng = np.random.default_rng(0)
    documents, y = rng.integers(300, size=(120, 20)).tolist(), np.arange(120) % 2
    held, vectorizer = np.arange(120) >= 90, TfidfVectorizer(analyzer=list)
    selection, _ = fit_lexical(vectorizer, documents, y, held, documents, TFIDF_C)
    X = vectorizer.fit_transform(documents[:90])
    oracle = LogisticRegression(solver="newton-cg", tol=1e-6, max_iter=1000, warm_start=True)
    for C in TFIDF_C:
        oracle.set_params(C=C).fit(X, y[:90])
        np.testing.assert_array_equal(selection.probes[C].coef_, oracle.coef_)
