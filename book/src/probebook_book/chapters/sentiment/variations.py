"""The step that repeats the source's protocol with another scaling, C or training size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from probebook.storage.runs import Run
from probebook_book.chapters.sentiment.bootstrap import bootstrap_fits
from probebook_book.chapters.sentiment.choices import choose_c
from probebook_book.chapters.sentiment.features import Train
from probebook_book.chapters.sentiment.reviews import Reviews, in_turns
from probebook_book.chapters.sentiment.settings import SentimentSettings
from probebook_book.runner.records import Record

# Raw features vary less than standardised ones, so they need a larger C for the same penalty.
UNSCALED_C = (0.01, 0.1, 1, 10, 100)


class Change(NamedTuple):
    """The training ``rows`` and the values of C of one variation, and the test reviews' names."""

    factor: str
    rows: np.ndarray
    c_grid: Sequence[float]
    tested: pd.DataFrame


def change(run: Run, reviews: Reviews, factor: str, share: float) -> Change:
    """``standardised`` and ``unscaled`` try several C. ``size`` keeps the one that was chosen."""
    s, (train, test) = reviews.settings, reviews.parts.values()
    order = train.index.get_indexer(in_turns(train, s.seed).index)
    rows = np.sort(order[: max(4, round(share * len(train)))])
    shared = choose_c(run.table("tuning.csv"))["shared"].iloc[0]
    grids = {"standardised": s.c_grid[::2], "unscaled": UNSCALED_C, "size": (shared,)}
    return Change(factor, rows, grids[factor], test[["id", "label"]])


def vary_protocol(
    layer: int, train: Train, Z_test: np.ndarray, change: Change, settings: SentimentSettings
) -> Record:
    """The source's bootstrap fits again, with one thing changed.

    The column ``layerN.FACTOR=VALUE`` counts the fits that call a test review positive. VALUE is
    a number of reviews if FACTOR is ``size``, and otherwise C.
    """
    factor, rows, grid, tested = change
    Z, y, votes = train.Z[rows], train.y[rows], dict(tested)
    _, predictions = bootstrap_fits(Z, y, Z_test, grid, settings, factor != "unscaled")
    for C, each in zip(grid, predictions, strict=True):
        value = len(rows) if factor == "size" else C
        votes[f"layer{layer}.{factor}={value:g}"] = each.sum(axis=0)
    return {"variations.csv.gz": votes}
