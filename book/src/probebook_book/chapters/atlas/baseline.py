"""The rival that needs no model: a linear probe of TF-IDF."""

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer

from probebook.auditing.controls.baselines import TFIDF_C
from probebook.auditing.splits.folds import Plan
from probebook.probes.lexical import fit_lexical


def tfidf_answers(texts: list[str], plan: Plan) -> np.ndarray:
    """Each text's held-out class, on an audit's own folds.

    It counts words and pairs of words, and runs of two to four letters, since a name that is new
    to it has no known word.
    """
    words = _weighted(texts, ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]")
    letters = _weighted(texts, ngram_range=(2, 4), analyzer="char_wb")
    vectorizer, answers = make_union(words, letters), np.zeros_like(plan.codes)
    for fold in plan.folds:
        held = np.isin(fold.train, fold.validation)
        known, y, new = fold.train.tolist(), plan.codes[fold.train], fold.test.tolist()
        _, answers[new] = fit_lexical(vectorizer, known, y, held, new, TFIDF_C, balanced=True)
    return answers


def _weighted(texts: list[str], **counted: object) -> Pipeline:
    """The texts are counted once, so a document is its row. Each fit learns its own weights."""
    counts = CountVectorizer(**counted).fit_transform(texts)
    count = FunctionTransformer(lambda rows: counts[rows])
    return make_pipeline(count, TfidfTransformer(sublinear_tf=True))
