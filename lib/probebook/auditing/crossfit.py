"""Tune and fit a linear and a nonlinear head for every layer and fold."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from probebook.auditing.folds import Fold, Plan
from probebook.auditing.workers import QUIETLY_HERE, Workers
from probebook.probes import balanced

KINDS = ("linear", "nonlinear")
OVERALL = "overall"
Layer = int | str


@dataclass(frozen=True)
class Reader:
    """The head of one kind that did best on a fold's validation data, at ``layer``."""

    layer: int
    head: balanced.Fitted

    def predict_proba(self, Z: np.ndarray) -> np.ndarray:
        """Class probabilities from features of shape (n, layers, d)."""
        return self.head.predict_proba(Z[:, self.layer])


@dataclass(frozen=True)
class CrossFit:
    """By layer and kind: each fold's reader, and held-out probabilities (NaN outside the tests).

    Under the layer ``OVERALL``, each fold reads the layer that was best on its validation data.
    """

    readers: dict[tuple[Layer, str], list[Reader]]
    probs: dict[tuple[Layer, str], np.ndarray]

    def layers(self) -> list[Layer]:
        """``OVERALL``, then the layers."""
        return list(dict.fromkeys(layer for layer, _ in self.readers))

    def best_layer(self, kind: str) -> int:
        """The layer with the lowest validation loss over all folds."""
        losses = self.choices().query("kind == @kind").groupby("layer")["validation_loss"].mean()
        return int(losses.idxmin())

    def choices(self) -> pd.DataFrame:
        """What was chosen for each layer, kind and fold."""
        return pd.DataFrame(
            {"layer": layer, "kind": kind, "fold": fold} | asdict(reader.head.choice)
            for (layer, kind), readers in self.readers.items()
            for fold, reader in enumerate(readers)
            if layer != OVERALL
        )


def cross_fit(
    Z: np.ndarray,
    plan: Plan,
    seed: int,
    kinds: Sequence[str] = KINDS,
    workers: Workers = QUIETLY_HERE,
) -> CrossFit:
    """Fit the readers, and have each predict the test rows of its fold."""
    layers = range(Z.shape[1])
    tasks = [
        (Z[:, layer], layer, plan.codes, fold, kind, seed)
        for layer in layers
        for kind in kinds
        for fold in plan.folds
    ]
    fitted = iter(workers.map("Fitting heads", _reader, tasks, len(tasks), Z[:, 0].size))
    own = {(n, kind): [next(fitted) for _ in plan.folds] for n in layers for kind in kinds}
    readers: dict[tuple[Layer, str], list[Reader]] = {}
    for kind in kinds:
        by_fold = zip(*(own[layer, kind] for layer in layers), strict=True)
        readers[OVERALL, kind] = [
            min(each, key=lambda reader: reader.head.choice.validation_loss) for each in by_fold
        ]
    readers.update(own.items())
    probs = {key: np.full((len(Z), len(plan.classes)), np.nan, np.float32) for key in readers}
    for number, fold in enumerate(plan.folds):
        test = Z[fold.test]
        for key, each in own.items():
            probs[key][fold.test] = each[number].predict_proba(test)
        for kind in kinds:
            layer = readers[OVERALL, kind][number].layer
            probs[OVERALL, kind][fold.test] = probs[layer, kind][fold.test]
    return CrossFit(readers, probs)


def _reader(
    Z: np.ndarray, layer: int, codes: np.ndarray, fold: Fold, kind: str, seed: int
) -> Reader:
    """``Z`` holds that layer alone."""
    data = [part[rows] for rows in (fold.fit, fold.validation) for part in (Z, codes)]
    heads = balanced.HEADS[kind]
    choices = [balanced.tune(head, data[0], data[1], data[2], data[3], seed) for head in heads]
    best = min(choices, key=lambda choice: choice.validation_loss)
    return Reader(layer, balanced.fit(best, Z[fold.train], codes[fold.train], seed))
