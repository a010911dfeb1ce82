"""The step that repeats the source's protocol with another scaling, C or training size."""

import numpy as np
import pandas as pd

from probebook_book.chapters.sentiment.bootstrap import bootstrap_fits
from probebook_book.chapters.sentiment.choices import choose_c
from probebook_book.chapters.sentiment.pipeline import Sentiment
from probebook_book.chapters.sentiment.reviews import in_turns

SHARES = (0.1, 0.2, 0.4, 0.8)
# Raw features vary less than standardised ones, so they need a larger C for the same penalty.
UNSCALED_C = (0.01, 0.1, 1, 10, 100)


def vary_protocol(study: Sentiment) -> pd.DataFrame:
    """The source's bootstrap fits again, at the first and last layer, with one thing changed.

    The column ``layerN.FACTOR=VALUE`` counts the fits that call a test review positive. FACTOR is
    ``standardised`` or ``unscaled`` with a value of C, or ``size`` with a number of reviews.
    """
    s = study.settings
    for backbone in study.fresh("variations"):
        train, y, votes = study.reviews.parts["train"], study.reviews.y, {}
        order = train.index.get_indexer(in_turns(train, s.seed).index)
        shared = choose_c(backbone.run.table("tuning.csv"))["shared"].iloc[0]
        plans = [
            ("standardised", order, s.c_grid[::2]),
            ("unscaled", order, UNSCALED_C),
            *(("size", order[: max(4, round(share * len(y)))], (shared,)) for share in SHARES),
        ]
        cases = [(n, factor, np.sort(rows), C) for n in backbone.ends for factor, rows, C in plans]
        tasks = (
            (
                backbone.layer("train", layer)[rows],
                y[rows],
                backbone.layer("test", layer),
                grid,
                s,
                factor != "unscaled",
            )
            for layer, factor, rows, grid in cases
        )
        fitted = backbone.fit_each("Varying", bootstrap_fits, tasks, len(cases))
        for (layer, factor, rows, grid), (_, predictions) in zip(cases, fitted, strict=True):
            for C, each in zip(grid, predictions, strict=True):
                value = len(rows) if factor == "size" else C
                votes[f"layer{layer}.{factor}={value:g}"] = each.sum(axis=0)
        table = study.reviews.test_rows()[["id", "label"]].assign(**votes)
        backbone.run.put_table("variations.csv.gz", table)
    return study.joined("variations.csv.gz")
