"""Steps that change one part of the protocol: scaling, C, training size or pooling."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
import pandas as pd

from probebook.chapters.sentiment import fits
from probebook.chapters.sentiment.backbone import PREDICTIONS, Backbone
from probebook.chapters.sentiment.pipeline import Sentiment, choose_c
from probebook.chapters.sentiment.reviews import in_turns
from probebook.chapters.sentiment.settings import SentimentSettings

POOLINGS = get_args(SentimentSettings.model_fields["pooling"].annotation)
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
        tasks = (_refits(backbone, *case) for case in cases)
        fitted = backbone.fit_each("Varying", fits.probe, tasks, len(cases))
        for (layer, factor, rows, grid), probes in zip(cases, fitted, strict=True):
            for C, each in zip(grid, np.split(probes.guesses, len(grid)), strict=True):
                value = len(rows) if factor == "size" else C
                votes[f"layer{layer}.{factor}={value:g}"] = each.sum(axis=0)
        table = study.reviews.test_rows()[["id", "label"]].assign(**votes)
        backbone.run.put_table("variations.csv.gz", table)
    return study.joined("variations.csv.gz")


def _refits(
    backbone: Backbone, layer: int, factor: str, rows: np.ndarray, grid: Sequence[float]
) -> tuple[Any, ...]:
    """The arguments of ``fits.probe`` for every bootstrap fit on ``rows``, at every C."""
    counts, y = backbone.resamples(rows), backbone.reviews.y[rows]
    data = backbone.layer("train", layer)[rows], y, backbone.layer("test", layer)
    return (
        *data,
        np.repeat(grid, len(counts)),
        np.tile(counts, (len(grid), 1)),
        factor != "unscaled",
    )


def vary_pooling(study: Sentiment) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A probe with its own C for every other pooling and layer: the choices, and the predictions.

    Such a probe is named ``layerN.POOLING``. ``spread`` is the widest range of any one feature
    over the training reviews.
    """
    s = study.settings
    for backbone in study.fresh("pooling"):
        rows, predictions, weights = [], {}, dict[str, np.ndarray]()
        cases = [(p, layer) for p in POOLINGS if p != s.pooling for layer in backbone.layers]
        y, held = study.reviews.y, study.reviews.held
        tasks = (
            (backbone.layer("train", n, p), y, backbone.layer("test", n, p), held, s.c_grid)
            for p, n in cases
        )
        fitted = backbone.fit_each("Pooling", fits.tuned_probe, tasks, len(cases))
        for (pooling, layer), (choice, probes) in zip(cases, fitted, strict=True):
            name = f"layer{layer}.{pooling}"
            predictions[name] = probes.guesses[0]
            weights |= probes.scaling(name) | probes.weights(name, 0)
            rows.append({"pooling": pooling, "layer": layer} | choice)
        backbone.run.put_table("pooling.csv", pd.DataFrame(rows))
        backbone.add_predictions(predictions)
        backbone.add_weights(weights)
    return study.joined("pooling.csv"), study.joined(PREDICTIONS)
