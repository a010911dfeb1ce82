"""Linear probes on one layer's features. These are the tasks that a cluster's workers get."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.preprocessing import StandardScaler

from probebook.probes.solver import fit_logistic


@dataclass(frozen=True)
class Probes:
    """Probes that share a scaling. The other arrays have a row for each probe."""

    mean: np.ndarray
    scale: np.ndarray | None
    coef: np.ndarray
    intercept: np.ndarray
    guesses: np.ndarray

    def scaling(self, name: str) -> dict[str, np.ndarray]:
        """The scaling as a run stores it."""
        return {f"{name}.mean": self.mean, f"{name}.scale": np.asarray(self.scale)}

    def weights(self, name: str, row: int) -> dict[str, np.ndarray]:
        """One probe as a run stores it."""
        coef = self.coef[row].astype(np.float32)
        return {f"{name}.coef": coef, f"{name}.intercept": self.intercept[row]}


def validate(
    Z: np.ndarray, y: np.ndarray, held: np.ndarray, c_grid: Sequence[float]
) -> pd.DataFrame:
    """Accuracy on the ``held`` rows for each C, of a probe on all the others."""
    hits = probe(Z[~held], y[~held], Z[held], c_grid).guesses == y[held]
    return pd.DataFrame({"C": c_grid, "validation_accuracy": hits.mean(axis=1)})


def probe(
    Z: np.ndarray,
    y: np.ndarray,
    Z_test: np.ndarray,
    C: ArrayLike,
    counts: np.ndarray | None = None,
    standardize: bool = True,
) -> Probes:
    """Fit a probe for each C and row of ``counts``, and let it answer the test reviews."""
    scaler = StandardScaler(with_std=standardize, copy=False)
    fits = fit_logistic(scaler.fit_transform(Z.astype(np.float64)), y, C, counts)
    guesses = fits.predict(scaler.transform(Z_test.astype(np.float64)))
    return Probes(scaler.mean_, scaler.scale_, fits.coef[:, 0], fits.intercept, guesses)


def tuned_probe(
    Z: np.ndarray, y: np.ndarray, Z_test: np.ndarray, held: np.ndarray, c_grid: Sequence[float]
) -> tuple[dict[str, float], Probes]:
    """The probe at the best C; that C with its score, and the widest ``spread`` of any feature."""
    scores = validate(Z, y, held, c_grid)
    best = scores.loc[scores["validation_accuracy"].idxmax()]
    return {**best, "spread": float(np.ptp(Z, axis=0).max())}, probe(Z, y, Z_test, best["C"])
