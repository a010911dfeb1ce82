"""Which reviews train, which validate and which test."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from probebook_book.chapters.sentiment.settings import SentimentSettings
from probebook_book.datasets.imdb import content_digest, load_imdb, load_imdb_sample


def split_reviews(settings: SentimentSettings) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training and test reviews, half of them positive. The sample is split by row.

    Under one seed, smaller sizes give subsets of what larger ones give.
    """
    if settings.dataset == "imdb":
        train, test = (in_turns(part, settings.seed) for part in load_imdb())
    else:
        test = in_turns(load_imdb_sample(), settings.seed)
        train = test[::-1]
    return train[: settings.n_train].sort_index(), test[: settings.n_test].sort_index()


def in_turns(reviews: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The reviews shuffled so that the labels take turns: any first part of them is balanced."""
    shuffled = reviews.sample(frac=1, random_state=seed)
    return shuffled.iloc[np.argsort(shuffled.groupby("label").cumcount(), kind="stable")]


def validation_rows(train: pd.DataFrame, share: float, seed: int) -> np.ndarray:
    """Mark about ``share`` of the training reviews: whole films, where the data name them."""
    size = round(share * len(train))
    if "film" not in train:
        return train.index.isin(in_turns(train, seed).index[:size])
    films = train.groupby("film").size().sample(frac=1, random_state=seed)
    return train["film"].isin(films.index[films.cumsum() - films < size]).to_numpy()


@dataclass
class Reviews:
    """The reviews of one experiment. They are read only if a step has to be computed."""

    settings: SentimentSettings

    @cached_property
    def parts(self) -> dict[str, pd.DataFrame]:
        """The ``train`` and the ``test`` reviews."""
        return dict(zip(("train", "test"), split_reviews(self.settings), strict=True))

    @cached_property
    def y(self) -> np.ndarray:
        """The training labels."""
        return self.parts["train"]["label"].to_numpy()

    @cached_property
    def held(self) -> np.ndarray:
        """Which training reviews are held out to tune on."""
        s = self.settings
        return validation_rows(self.parts["train"], s.validation_share, s.seed)

    @cached_property
    def subsample(self) -> "Reviews":
        """The fewer reviews on which further random models and the fine-tuned one are probed."""
        return Reviews(self.settings.for_part("subsample"))

    def digests(self) -> dict[str, str]:
        """The content digest of each part."""
        return {split: content_digest(part) for split, part in self.parts.items()}

    def test_rows(self) -> pd.DataFrame:
        """The test reviews without their texts. A ``duplicate`` is among the training texts too."""
        train, test = self.parts.values()
        duplicate = test["text"].isin(train["text"]).astype(int)
        return test.drop(columns="text").assign(duplicate=duplicate).reset_index(drop=True)
