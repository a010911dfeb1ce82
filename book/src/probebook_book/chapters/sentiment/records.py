"""The files of a run, and the form in which they keep a probe's scores and weights."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from probebook.probes.estimators import LinearProbe
from probebook.probes.selection import Selection
from probebook.storage.runs import Run

PREDICTIONS = "predictions.csv.gz"
# The fine-tuned run's records, beside its predictions on the test reviews.
TRAINING, LAYERS, OTHER_TEXTS = "training.csv", "subsample.csv.gz", "other_texts.csv.gz"
Arrays = dict[str, np.ndarray]


def joined(runs: Mapping[str, Run], file: str) -> pd.DataFrame:
    """One table from each model's run, with the model's name in the column ``backbone``."""
    tables = {backbone: run.table(file) for backbone, run in runs.items()}
    table = pd.concat(tables, names=["backbone"]).copy()
    return table.reset_index(0).reset_index(drop=True)


def scores(layer: int, selection: Selection) -> pd.DataFrame:
    """One layer's rows of ``tuning.csv``."""
    rows = [(layer, C, score) for C, score in selection.scores.items()]
    return pd.DataFrame(rows, columns=["layer", "C", "validation_accuracy"])


def weights(name: str, Z: np.ndarray, probes: Mapping[str, LinearProbe]) -> Arrays:
    """``NAME.mean`` and ``NAME.scale`` of ``Z``, and each probe's weights for ``Z`` so scaled."""
    scaler = StandardScaler().fit(Z.astype(np.float64))
    arrays = {f"{name}.mean": scaler.mean_, f"{name}.scale": scaler.scale_}
    for column, probe in probes.items():
        intercept = probe.intercept_ + probe.coef_ @ scaler.mean_
        arrays |= scaled_weights(column, probe.coef_ * scaler.scale_, intercept)
    return arrays


def scaled_weights(name: str, coef: np.ndarray, intercept: np.ndarray) -> Arrays:
    """``NAME.coef`` and ``NAME.intercept``, from one row of weights for scaled features."""
    return {f"{name}.coef": coef[0].astype(np.float32), f"{name}.intercept": intercept}
