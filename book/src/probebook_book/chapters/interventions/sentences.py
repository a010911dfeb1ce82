"""SST's sentences, with the two concepts that the chapter erases."""

import pandas as pd

from probebook_book.chapters.interventions.settings import InterventionsSettings
from probebook_book.datasets.sst import load_sst


def load_sentences(settings: InterventionsSettings, download: bool = True) -> pd.DataFrame:
    """Training and then test sentences, each in the file's order.

    ``sentiment`` is 1 if positive, and ``length`` if it has more words than the training median.
    """
    parts = [
        load_sst(part, download)
        .sample(n, random_state=settings.seed)
        .sort_index()
        .assign(split=part)
        for part, n in (("train", settings.n_train), ("test", settings.n_test))
    ]
    sentences = pd.concat(parts, ignore_index=True).rename(columns={"label": "sentiment"})
    words = sentences["text"].str.split().str.len()
    return sentences.assign(length=(words > words[: settings.n_train].median()).astype(int))
