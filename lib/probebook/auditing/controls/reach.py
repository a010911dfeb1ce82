"""The positive control behind a claim of absence: would the heads have found an interaction?

An interaction of two random directions is planted in new labels for the user's features, and the
audit's heads are tuned and fitted on the result. The control matches the claim. Behind
``not_detected``, the heads must gain significantly from an interaction worth ``CEILING``. Behind
``linear``, they must recover a good part of one that is worth a few margins, since the verdict is
on what they gain and not on what the best rule would.
"""

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from probebook.auditing.controls.planting import Planted, plant_classes, plant_targets
from probebook.auditing.fitting.crossfit import KINDS, OVERALL, CrossFit, cross_fit
from probebook.auditing.fitting.workers import LOCAL, Workers
from probebook.auditing.scores import Metric, scorer_of
from probebook.auditing.splits.folds import Plan, first_folds
from probebook.auditing.verdicts import CEILING
from probebook.metrics.intervals import Estimate
from probebook.metrics.rulings import ruling
from probebook.probes.losses import LogLoss
from probebook.probes.paths import Components, principal_components
from probebook.probes.scaling import standardising

# An interaction's worth in margins, by the metric: a label tells less than a continuous target.
MARGINS, MOST_WORTH = {"accuracy": 5.0, "r2": 2.5}, 0.25
RECOVERED = 0.4


@dataclass(frozen=True)
class Reach:
    """An interaction of this ``worth`` was ``found`` in so many of a layer's ``components``."""

    found: int
    components: int
    layer: int
    worth: float

    @property
    def failed(self) -> bool:
        """Whether even the easiest one was missed. Constant features can hide nothing."""
        return self.found == 0 < self.components


def planted_worth(metric: Metric, margin: float | None) -> float:
    """Behind a claim of ``linear`` at this ``margin``, or without one of ``not_detected``."""
    return CEILING if margin is None else min(MARGINS[metric.column] * margin, MOST_WORTH)


def measure_reach(
    Z: np.ndarray,
    plan: Plan,
    fits: CrossFit,
    margin: float | None,
    seed: int,
    workers: Workers = LOCAL,
) -> Reach:
    """The largest of 2, 8, 32, … components, or all, at the linear probe's best layer.

    A claim of ``linear`` gives its ``margin``. A constant layer is passed over: on noise it is
    often the best, and it would test nothing.
    """
    worth = planted_worth(scorer_of(plan).metric, margin)
    varying = [layer for layer in range(Z.shape[1]) if np.ptp(Z[:, layer], axis=0).any()]
    layer, rng = fits.best_layer("linear", varying), np.random.default_rng([seed, 1])
    X = standardising(Z[plan.known, layer]).bounded(Z[:, layer])
    components = principal_components(X, np.ones(len(X)))
    count = len(components.squares)
    if not count:
        return Reach(0, 0, layer, worth)
    sizes = [2 * 4**step for step in range(10) if 2 * 4**step < count] + [count]
    terms = _beyond_linear(X, components, np.stack([_products(components, k, rng) for k in sizes]))
    head, part = fits.heads[layer, "linear"][0].head, first_folds(plan)
    del X, components

    def plant(terms: np.ndarray) -> Planted:
        if isinstance(head.loss, LogLoss):
            return plant_classes(
                part, head.loss.logits(head.scores(Z[:, layer])), terms, worth, rng
            )
        errors = plan.truth[plan.scored] - fits.answers(plan, layer, "linear")
        return plant_targets(part, head.outputs(Z[:, layer]), errors, terms, worth, rng)

    def is_missed(step: int) -> bool:
        if not terms[step].any():  # As with one-hot features: a linear probe expresses it all.
            return False
        gain = _gain(Z[:, layer : layer + 1], plan, plant(terms[step]), seed, workers)
        return ruling(gain) != "better" if margin is None else gain.value < RECOVERED * worth

    steps = bisect_left(range(len(sizes)), True, key=is_missed)
    return Reach(sizes[steps - 1] if steps else 0, count, layer, worth)


def _products(components: Components, count: int, rng: np.random.Generator) -> np.ndarray:
    """``ab`` and ``(a² - b²) / 2``, as (2, n), for two random directions at right angles.

    They lie within the first ``count`` components, each scaled to a variance of 1. A single
    component can only meet itself.
    """
    spreads = np.sqrt(components.squares[:count] / len(components.weights))
    directions = np.linalg.qr(rng.normal(size=(count, 2)))[0].T / spreads
    a, b = (directions.astype(np.float32) @ components.coordinates[:count])[[0, -1]]
    return np.stack([a * b, (a**2 - b**2) / 2]).astype(np.float64)


def _beyond_linear(X: np.ndarray, components: Components, terms: np.ndarray) -> np.ndarray:
    """What a linear map leaves of each term: in clustered features, much less than all."""
    targets = terms.reshape(-1, len(X))
    solved = components.best_ridge(targets)
    left = targets - solved[:, :-1].astype(X.dtype) @ X.T - solved[:, -1:]
    return (left * (left.std(axis=1, keepdims=True) > 1e-3)).reshape(terms.shape)


def _gain(Z: np.ndarray, plan: Plan, planted: Planted, seed: int, workers: Workers) -> Estimate:
    """What the nonlinear head gains, with the interval that the audit would give.

    On large data one fold tells that. The rule is known, so its gain is taken free of the test
    labels' noise, and its interval is narrowed to that of an audit with all its folds.
    """
    part = planted.plan
    whole = replace(plan, codes=part.codes, targets=part.targets)
    fits = cross_fit(Z, whole, seed, workers=workers, folds=len(part.folds))
    linear, nonlinear = (fits.answers(part, OVERALL, kind) for kind in KINDS)
    expected = planted.expected(nonlinear) - planted.expected(linear)
    seen = scorer_of(part).gain(nonlinear, linear)
    narrowing = plan.widening / part.widening * np.sqrt(len(part.scored) / len(plan.scored))
    half = (seen.high - seen.low) / 2 * narrowing
    return Estimate(expected, expected - half, expected + half)
