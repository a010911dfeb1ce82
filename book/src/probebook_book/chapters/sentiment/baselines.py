"""The step that fits the lexical baselines, under the probes' own split and selection."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.preprocessing import StandardScaler
from tqdm import tqdm

from probebook.probes.lexical import COUNT_C, TFIDF_C, fit_lexical
from probebook_book.chapters.sentiment.backbone import PREDICTIONS
from probebook_book.chapters.sentiment.pipeline import Sentiment
from probebook_book.chapters.sentiment.settings import SentimentSettings

BASELINES = {
    "majority": "Majority label",
    "length": "Length alone",
    "counts": "Token counts",
    "tfidf": "TF-IDF",
    "bigrams": "TF-IDF with bigrams, whole reviews",
}


def fit_baselines(study: Sentiment, vectorizers: Mapping[str, BaseEstimator]) -> pd.DataFrame:
    """Test predictions, with a column for each of ``BASELINES``.

    Of the ``vectorizers``, ``counts`` and ``tfidf`` get exactly the tokens that the model read, and
    ``bigrams`` the whole text. ``length`` sees the logarithm of a review's full number of tokens.
    """
    s, reviews, run = study.settings, study.reviews, study.lexical
    if run is None:
        raise ValueError("The baselines belong to the whole study, not to one of its parts.")
    if not run.fresh:
        return run.table(PREDICTIONS)
    from probebook.backbones.text_model import open_model

    model = open_model(s.model)
    with run.timed("baselines"):
        texts = [part["text"].tolist() for part in reviews.parts.values()]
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
    run.config |= {"data": reviews.digests(), "model": {"revision": model.revision}}
    columns = ["baseline", "C", "validation_accuracy", "chosen"]
    run.put_table("tuning.csv", pd.DataFrame(rows, columns=columns))
    run.files["summary.md"] = baselines_summary(s, predictions)
    return run.put_table(PREDICTIONS, predictions)


def baselines_summary(settings: SentimentSettings, predictions: pd.DataFrame) -> bytes:
    """The ``summary.md`` of the baselines' run: the accuracy of each."""
    accuracy = predictions[list(BASELINES)].eq(predictions["label"], axis=0).mean()
    table = accuracy.rename("accuracy").to_markdown()
    return f"# Lexical baselines on {settings.dataset}\n\n{table}\n".encode()
