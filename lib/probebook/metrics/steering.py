"""Walk through feature space along a fixed direction, and watch a probe."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from probebook import checks


@dataclass(frozen=True)
class Walks:
    """The last class's probability, of shape (starts, steps)."""

    steps: np.ndarray
    probabilities: np.ndarray

    def monotonic(self, slack: float = 1e-3) -> np.ndarray:
        """For each start, whether no step lowers the probability by more than ``slack``."""
        return np.diff(self.probabilities, axis=1).min(axis=1, initial=0) >= -slack


def mean_difference(Z: ArrayLike, y: ArrayLike) -> np.ndarray:
    """The mean of the last class minus the mean of all other examples."""
    features, classes, codes = checks.labelled(Z, y)
    inside = codes == len(classes) - 1
    return features[inside].mean(axis=0) - features[~inside].mean(axis=0)


def steering_walk(
    probe: BaseEstimator, starts: ArrayLike, direction: ArrayLike, steps: ArrayLike
) -> Walks:
    """The probability of the last class at ``start + step · direction / ‖direction‖``."""
    origins = checks.matrix(np.atleast_2d(starts), "starts")
    heading, distances = checks.vector(direction, "direction"), checks.vector(steps, "steps")
    if len(heading) != origins.shape[1] or not heading.any():
        raise ValueError(f"direction must have {origins.shape[1]} entries, not all of them zero.")
    points = origins[:, None] + distances[:, None] * heading / np.linalg.norm(heading)
    probs = probe.predict_proba(points.reshape(-1, len(heading)))
    return Walks(distances, probs[:, -1].reshape(len(origins), -1))
