"""Tables of accuracies on SST's sentences and on the counterfactual pairs."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from probebook.metrics.intervals import bootstrap_mean
from probebook_book.chapters.sentiment.choices import best_layer

MEASURES = {
    "sst": "SST sentences",
    "originals": "Original reviews",
    "revisions": "Their revisions",
    "both": "Both of a pair",
}
LEXICAL = ("counts", "tfidf", "bigrams")


def correct(answers: pd.DataFrame, probe: str) -> dict[str, np.ndarray]:
    """For each of ``MEASURES``, whether the column ``probe`` is right on each sentence or pair."""
    right = answers[probe] == answers["label"]
    hits = {name: part.to_numpy() for name, part in right.groupby(answers["set"], sort=False)}
    return hits | {"both": hits["originals"] & hits["revisions"]}


def accuracies(answers: pd.DataFrame, probes: Iterable[str], seed: int) -> pd.DataFrame:
    """Each probe's accuracy under each measure. Intervals resample sentences, or pairs."""
    rows = []
    for probe in probes:
        for measure, hits in correct(answers, probe).items():
            mean = bootstrap_mean(hits, draws=2000, seed=seed)
            rows.append((probe, measure, mean.value, mean.low, mean.high))
    return pd.DataFrame(rows, columns=["probe", "measure", "accuracy", "low", "high"])


def side_by_side(predictions: pd.DataFrame, baselines: pd.DataFrame) -> pd.DataFrame:
    """One table of answers, with ``LEXICAL`` and each strict probe as ``BACKBONE.layerN``."""
    columns = {
        f"{backbone}.{name.removesuffix('.own')}": part[name].to_numpy()
        for backbone, part in predictions.groupby("backbone", sort=False)
        for name in part.filter(regex=r"\.own$")
    }
    return baselines[["id", "label", "set", *LEXICAL]].assign(**columns)


def planned_pairs(tuning: pd.DataFrame) -> pd.DataFrame:
    """Under each measure, the pretrained ``probe`` against each ``baseline``.

    A model is represented by the layer that did best on the held-out IMDB reviews.
    """
    ours, *random = (f"{b}.layer{best_layer(tuning, b)}" for b in tuning["backbone"].unique())
    pairs = [(measure, ours, other) for measure in MEASURES for other in (*random, *LEXICAL)]
    return pd.DataFrame(pairs, columns=["measure", "probe", "baseline"])
