"""How classes lie in feature space."""

import numpy as np
from numpy.typing import ArrayLike

from probebook import checks


def within_between_ratio(Z: ArrayLike, y: ArrayLike) -> float:
    """``ρ = meanᵢ ‖zᵢ - μ(yᵢ)‖² / meanₖ ‖μₖ - μ‖²`` (Miryusupov, 2026); small for tight classes.

    ``μ`` is the mean of all examples, and each class counts once in the denominator whatever its
    size. If the class means coincide, ρ is infinite.

    Parameters
    ----------
    Z, y : array (n, d) and (n,)
        Features and labels.

    Examples
    --------
    >>> from probebook import within_between_ratio
    >>> within_between_ratio([[0], [2], [4], [6]], ["a", "a", "b", "b"])
    0.25
    """
    features, classes, codes = checks.labelled(Z, y)
    means = np.array([features[codes == code].mean(axis=0) for code in range(len(classes))])
    within = ((features - means[codes]) ** 2).sum(axis=1).mean()
    between = ((means - features.mean(axis=0)) ** 2).sum(axis=1).mean()
    return float(within / between) if between else np.inf


def margins(
    Z: ArrayLike,
    y: ArrayLike,
    coef: ArrayLike,
    intercept: ArrayLike,
    classes: ArrayLike,
    normalize: bool = False,
) -> np.ndarray:
    """Each example's true score minus its best rival's, under the scores ``Z coefᵀ + intercept``.

    That grows with the scale of the weights. ``normalize`` first divides the lead over each rival
    ``k`` by ``‖w_y - w_k‖``, which for a correct example gives the distance to the nearest border.
    """
    features, weights = checks.matrix(Z, "Z"), checks.matrix(coef, "coef")
    offsets, truth = checks.vector(intercept, "intercept"), checks.columns_of(y, classes, "y")
    checks.same_length(Z=features, y=truth)
    if len(weights) == 1:
        weights, offsets = np.vstack([np.zeros_like(weights), weights]), np.append(0, offsets)
    checks.same_length(coef=weights, intercept=offsets, classes=np.asarray(classes))
    scores, rows = features @ weights.T + offsets, np.arange(len(truth))
    leads = scores[rows, truth, None] - scores
    if normalize:
        leads /= np.linalg.norm(weights[:, None] - weights, axis=2).clip(min=1e-300)[truth]
    leads[rows, truth] = np.inf
    return leads.min(axis=1)
