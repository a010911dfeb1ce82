"""The step that fits the lexical baselines, under the probes' own split and selection."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.preprocessing import StandardScaler
from tqdm import tqdm

from probebook.probes.lexical import COUNT_C, TFIDF_C, fit_lexical
from probebook_book.chapters.sentiment.records import PREDICTIONS
from probebook_book.chapters.sentiment.reviews import Reviews
from probebook_book.runner.records import Record

BASELINES = {
    "majority": "Majority label",
    "length": "Length alone",
    "counts": "Token counts",
    "tfidf": "TF-IDF",
    "bigrams": "TF-IDF with bigrams, whole reviews",
}


def fit_baselines(reviews: Reviews, vectorizers: Mapping[str, BaseEstimator]) -> Record:
    """Record the validation scores, and test predictions with a column for each of ``BASELINES``.

    Of the ``vectorizers``, ``counts`` and ``tfidf`` get exactly the tokens that the model read, and
    ``bigrams`` the whole text. ``length`` sees the logarithm of a review's full number of tokens.
    """
    from probebook.backbones.text_model import open_model

    s, texts = reviews.settings, [part["text"].tolist() for part in reviews.parts.values()]
    model = open_model(s.model)
    tokens, lengths = zip(*(model.tokenize(each, s.max_length) for each in texts), strict=True)
    # Line breaks are markup, and would otherwise be the commonest word.
    words = [[text.replace("<br />", " ") for text in each] for each in texts]
    plans = {
        "length": (StandardScaler(), [np.log(each)[:, None] for each in lengths], COUNT_C),
        "counts": (vectorizers["counts"], tokens, COUNT_C),
        "tfidf": (vectorizers["tfidf"], tokens, TFIDF_C),
        "bigrams": (vectorizers["bigrams"], words, TFIDF_C),
    }
    predictions, rows = reviews.test_rows().assign(majority=np.bincount(reviews.y).argmax()), []
    for name, (vectorizer, (train, test), grid) in tqdm(plans.items(), desc="Baselines"):
        selection, predictions[name] = fit_lexical(
            vectorizer, train, reviews.y, reviews.held, test, grid
        )
        rows += [(name, C, score, selection.best == C) for C, score in selection.scores.items()]
    columns = ["baseline", "C", "validation_accuracy", "chosen"]
    return {"tuning.csv": pd.DataFrame(rows, columns=columns), PREDICTIONS: predictions}
