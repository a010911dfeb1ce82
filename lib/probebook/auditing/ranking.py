"""How well a head's scores rank the classes, whatever its threshold."""

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from probebook.metrics.intervals import Estimate
from probebook.metrics.roc import auroc


def log_odds(logits: np.ndarray) -> np.ndarray:
    """Each class's log-odds against all others, from ``logits`` (n, classes).

    Probabilities round to 1 where a head is sure, and would tie. So the rest of the top class is
    summed from the others, and not taken from 1.
    """
    top = np.arange(logits.shape[1]) == logits.argmax(axis=1)[:, None]
    others, total = np.where(top, -np.inf, logits), logsumexp(logits, axis=1, keepdims=True)
    rest = total + np.log1p(-np.exp(others - total))
    return logits - np.where(top, logsumexp(others, axis=1, keepdims=True), rest)


def mean_auroc(
    scores: np.ndarray, codes: np.ndarray, units: np.ndarray, folds: np.ndarray, widening: float
) -> Estimate | None:
    """The AUROC of each class's ``scores`` against the rest, averaged over the classes.

    The ends of the interval are averaged too, which is wide enough however the classes' errors go
    together. There is none if no fold tests two classes.
    """
    areas = []
    for code in [1] if scores.shape[1] == 2 else np.unique(codes):
        positive = codes == code
        placed = placements(scores[:, code], positive, folds)
        rows = ~np.isnan(placed)
        if len(np.unique(units[rows])) > 1:
            area = auroc(placed[rows], positive[rows], units[rows])
            areas.append((area.value, area.low, area.high))
    if not areas:
        return None
    return widened(Estimate(*np.mean(areas, axis=0).tolist()), widening)


def widened(share: Estimate, by: float) -> Estimate:
    """With an interval that is so many times as wide, but stays between 0 and 1."""
    low, high = (share.value + by * (end - share.value) for end in (share.low, share.high))
    return Estimate(share.value, max(low, 0.0), min(high, 1.0))


def placements(scores: np.ndarray, positive: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """For each score, the share of its fold's negatives below it; NaN if the fold lacks a side.

    Scores themselves cannot be pooled. A fold that tests many positives leaves few to train on, so
    its head scores low, and pooled noise would lie far below 0.5.
    """
    placed = np.full(len(scores), np.nan)
    for fold in np.unique(folds):
        rows = folds == fold
        negatives = np.sort(scores[rows & ~positive])
        if len(negatives) and positive[rows].any():
            below = np.searchsorted(negatives, scores[rows], "left")
            up_to = np.searchsorted(negatives, scores[rows], "right")
            placed[rows] = (below + up_to) / (2 * len(negatives))
    return placed


def is_reversed(area: Estimate, alpha: float) -> bool:
    """Whether an AUROC lies below 0.5, in a one-sided test at the level ``alpha``."""
    stretch = stats.norm.isf(alpha) / stats.norm.isf(0.025)
    return bool(area.value + stretch * (area.high - area.value) < 0.5)
