"""A probe whose direction is the difference of the classes' means."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import log_softmax

from probebook.probes.base import SweepProbe, training_data


class MeanDifferenceProbe(SweepProbe):
    """The mass-mean probe of Marks and Tegmark (2023): its direction is ``μ₁ - μ₀``.

    With more classes, each one's direction is its mean less the mean of all rows. Only the
    intercepts and one positive scale are fitted, by Platt's method. They are fitted to
    leave-one-out scores, since with many features the training rows look separable even in noise.

    Parameters
    ----------
    covariance : bool
        Whether to allow for the covariance ``Σ`` within the classes, as linear discriminant
        analysis does. The direction is then ``(Σ + λ D)⁻¹ (μ₁ - μ₀)``. The leave-one-out scores
        choose the shrinkage ``λ``, and whether ``D`` is the identity or the features' variances.
        Use it to classify when a few directions hold most of the variance, and leave it off for
        a direction to steer with.

    Attributes
    ----------
    coef_, intercept_ : array (classes, d) and (classes,)
        They apply to the features as they were given. Two classes share one row, the log-odds of
        the second.
    means_ : array (classes, d)
        The mean of each class.

    Examples
    --------
    >>> import numpy as np
    >>> from probebook import MeanDifferenceProbe
    >>> rng = np.random.default_rng(0)
    >>> y = np.arange(400) % 2
    >>> Z = rng.normal(size=(400, 2)) + np.outer(y, [6, 0])
    >>> Z += 30 * rng.normal(size=(400, 1))  # Noise that both features share.
    >>> MeanDifferenceProbe().fit(Z[:300], y[:300]).score(Z[300:], y[300:]) < 0.7
    True
    >>> MeanDifferenceProbe(covariance=True).fit(Z[:300], y[:300]).score(Z[300:], y[300:]) > 0.9
    True
    """

    def __init__(self, covariance: bool = False) -> None:
        self.covariance = covariance

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to features (n, d) and labels (n,). A weight of k counts as k copies of a row."""
        if self.covariance not in (True, False):
            raise ValueError(f"covariance must be True or False, not {self.covariance!r}.")
        features, codes, weights = _merged(*training_data([self], X, y, sample_weight))
        members = np.eye(len(self.classes_))[codes]
        # By way of the first row, so that a constant feature is exactly zero once it is centred.
        centre = features[0] + np.average(features - features[0], axis=0, weights=weights)
        centred = features - centre
        means = (members.T * weights) @ centred / (weights @ members)[:, None]
        if self.covariance:
            rules = _shrunk_rules(centred, means, codes, weights)
            rule = max(rules, key=lambda rule: _agreement(rule.left_out, members, weights))
        else:
            rule = _plain_rule(centred, means, codes, weights)
        slope, biases = _calibration(rule.left_out, members, weights)
        coef = slope * rule.directions
        intercept = biases - (coef * (means / 2 + centre)).sum(axis=1)
        if len(self.classes_) == 2:
            coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
        self.coef_, self.intercept_, self.means_ = coef, intercept, means + centre
        return self


@dataclass(frozen=True)
class _Rule:
    """A class scores minus half the squared distance from its mean, by some metric.

    ``directions`` (classes, d) are the means times that metric. ``left_out`` (n, classes) holds
    each row's scores by the rule that the other rows give.
    """

    directions: np.ndarray
    left_out: np.ndarray


def _merged(
    features: np.ndarray, codes: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Copies of a row as one heavier row, so that they are left out together."""
    rows = np.ascontiguousarray(np.column_stack([features, codes]))
    _, first, copy_of = np.unique(rows.view(f"V{rows[0].nbytes}")[:, 0], True, True)
    summed = np.bincount(copy_of, weights)
    return features[first], codes[first], summed / summed.mean()


def _plain_rule(
    centred: np.ndarray, means: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> _Rule:
    residuals = centred - means[codes]
    products = (residuals**2).sum(axis=1), residuals @ means.T, means @ means.T
    return _Rule(means, _left_out(*products, codes, weights, refit_metric=False))


def _shrunk_rules(
    centred: np.ndarray, means: np.ndarray, codes: np.ndarray, weights: np.ndarray
) -> Iterator[_Rule]:
    """Rules from the most shrunk to the least, on the features as given and then standardised.

    Ledoit and Wolf's formula would not do: it shrinks towards the mean variance, which a massive
    direction sets.
    """
    spreads = np.sqrt(np.average(centred**2, axis=0, weights=weights))
    for scale in (1.0, np.where(spreads > 0, spreads, 1)):
        residuals, scaled = (centred - means[codes]) / scale, means / scale
        variances, axes = _eigen(residuals * np.sqrt(weights)[:, None])
        residuals, within = residuals @ axes, scaled @ axes
        # With fewer rows than features, the means also differ where no row varies.
        beyond, squares = scaled - within @ axes.T, residuals**2
        for ridge in _ridges(variances):
            inverse = 1 / (variances + ridge)
            directions = within * inverse @ axes.T + beyond / ridge
            products = squares @ inverse, residuals @ (within * inverse).T, directions @ scaled.T
            yield _Rule(directions / scale, _left_out(*products, codes, weights, refit_metric=True))


def _eigen(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues of ``rowsᵀ rows`` and its eigenvectors as columns, no more than the rows."""
    if len(rows) < rows.shape[1]:
        _, singular, axes = np.linalg.svd(rows, full_matrices=False)
        return singular**2, axes.T
    variances, axes = np.linalg.eigh(rows.T @ rows)
    return variances.clip(min=0), axes


def _ridges(variances: np.ndarray) -> np.ndarray:
    """Two a decade, from above the largest variance to below the least that is not rounding."""
    top = variances.max()
    if top == 0:
        return np.ones(1)
    ridges = top * np.logspace(1, -12, 27)
    return ridges[ridges > variances[variances > 1e-13 * top].min() / 100]


def _left_out(
    own: np.ndarray,
    cross: np.ndarray,
    between: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    refit_metric: bool,
) -> np.ndarray:
    """Each row's scores without that row, from inner products in the rule's metric.

    They are of each residual with itself (``own``) and with the means (``cross``), and of the
    means with each other (``between``). A row that is alone in its class has to stay in.
    """
    rows, total = np.arange(len(codes)), np.bincount(codes, weights)[codes]
    stretch = total / np.where(total > weights, total - weights, total)  # Its mean moves away.
    gaps = np.diag(between)[:, None] + np.diag(between) - 2 * between
    along = (own + cross[rows, codes])[:, None] - cross
    distances = 2 * along - own[:, None] + gaps[codes]
    distances[rows, codes], along[rows, codes] = stretch**2 * own, stretch * own
    if refit_metric:  # Sherman and Morrison's formula takes the row out of the covariance.
        share = weights * stretch
        distances += along**2 * (share / (1 - share * own).clip(min=1e-14))[:, None]
    return (distances.mean(axis=1, keepdims=True) - distances) / 2


def _standardised(scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Scores of mean zero in each column and of variance one in all, with the means and scale."""
    means = np.average(scores, axis=0, weights=weights)
    scale = float(np.sqrt(np.average((scores - means) ** 2, axis=0, weights=weights).mean())) or 1
    return (scores - means) / scale, means, scale


def _agreement(scores: np.ndarray, members: np.ndarray, weights: np.ndarray) -> float:
    """A multiple of the correlation between the scores and the labels."""
    return float(weights @ (_standardised(scores, weights)[0] * members).sum(axis=1))


def _calibration(
    scores: np.ndarray, members: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The slope and the biases that make logits of ``scores``.

    Platt's softened labels keep the slope finite for separable classes. It stays above zero, so
    that the direction keeps its sign when the scores say nothing.
    """
    standard, means, scale = _standardised(scores, weights)
    count = members.shape[1]
    doubt = (1 / (members.sum(axis=0) + 2)) @ members.T
    targets = np.where(members, 1 - doubt[:, None], doubt[:, None] / (count - 1))

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(parameters[0] * standard + parameters[1:], axis=1)
        errors = (np.exp(log_p) - targets) * weights[:, None]
        gradient = np.append((errors * standard).sum(), errors.sum(axis=0))
        return -weights @ (targets * log_p).sum(axis=1), gradient

    start, bounds = np.append(1.0, np.zeros(count)), [(1e-3, None)] + [(None, None)] * count
    slope, *biases = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return slope / scale, np.array(biases) - slope / scale * means
