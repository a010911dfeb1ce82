"""Seeded data sets whose right verdict is known."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import optimize, stats
from scipy.special import expit

from probebook.inputs.examples import Examples, check_examples

Rule = Callable[[np.ndarray], np.ndarray]
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(120)
_WEIGHTS /= _WEIGHTS.sum()


@dataclass(frozen=True)
class World:
    """Standard normal features, and a ``rule`` that gives each row's chance of label 1.

    Without a rule the label is drawn with chance ``share``, whatever the features. With one, the
    features are then ``rotated`` at random, so that no head can find the signal along an axis.
    Rows come in tight clusters of ``group_size`` with one label, ``clusters`` of them to a group.
    """

    title: str
    truth: str
    n: int
    width: int
    rule: Rule | None = None
    share: float = 0.5
    layers: int = 1
    group_size: int = 1
    clusters: int = 1
    rotated: bool = True
    duplicates: float = 0.0
    costly: bool = False

    def draw(self, rng: np.random.Generator) -> tuple[Examples, np.ndarray]:
        """One data set, and its rotation."""
        rotation = np.eye(self.width)
        if self.rule and self.rotated:
            rotation = stats.ortho_group.rvs(self.width, random_state=rng)
        distinct = round(self.n * (1 - self.duplicates)) // self.group_size
        Z, chance = self.sample(distinct, rotation, rng)
        y, rows = (rng.random(distinct) < chance).astype(int), np.arange(distinct)
        if self.group_size > 1:
            groups = rows.repeat(self.group_size)
            near = Z[groups] + 0.3 * rng.normal(size=Z[groups].shape)
            return check_examples(near, y[groups], groups // self.clusters), rotation
        rows = np.append(rows, rng.choice(rows, self.n - distinct, replace=False))
        return check_examples(Z[rows], y[rows]), rotation

    def sample(
        self, n: int, rotation: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fresh features, and each row's chance of label 1."""
        Z = rng.normal(size=(n, self.layers, self.width))
        return (Z @ rotation, self.rule(Z[:, 0])) if self.rule else (Z, np.full(n, self.share))


def _solve(accuracy: Callable[[float], float], target: float) -> float:
    return optimize.brentq(lambda strength: accuracy(strength) - target, 0, 50)


@cache
def _slope(bayes: float) -> float:
    """The slope at which a logistic label has this Bayes accuracy."""
    half = stats.halfnorm.ppf((np.arange(4000) + 0.5) / 4000)
    return _solve(lambda slope: expit(slope * half).mean(), bayes)


@cache
def _interaction(slope: float, gain: float) -> float:
    """The weight of ``x₂x₃`` at which the Bayes rule beats the best line, sign(x₁), by ``gain``."""
    first = slope * stats.halfnorm.ppf((np.arange(200) + 0.5) / 200)[:, None]
    products, weights = np.outer(_NODES, _NODES).ravel(), np.outer(_WEIGHTS, _WEIGHTS).ravel()
    products, weights = products[weights > 1e-9], weights[weights > 1e-9]

    def lead(weight: float) -> float:
        logits = first + weight * products
        return float(((expit(np.abs(logits)) - expit(logits)) @ weights).mean())

    return _solve(lead, gain)


def _linear(bayes: float) -> Rule:
    return lambda X: expit(_slope(bayes) * X[:, 0])


def _mixed(X: np.ndarray) -> np.ndarray:
    return expit(3 * X[:, 0] + _interaction(3, 0.05) * X[:, 1] * X[:, 2])


def _xor(X: np.ndarray) -> np.ndarray:
    return np.where(X[:, 0] * X[:, 1] > 0, 0.95, 0.05)


def _rings(X: np.ndarray) -> np.ndarray:
    """A disc within a ring, with half of the points in each."""
    return np.where(X[:, 0] ** 2 + X[:, 1] ** 2 > stats.chi2.median(2), 0.95, 0.05)


WORLDS = {
    "noise": World("No signal, balanced", "not_detected", 2000, 16),
    "imbalanced": World("No signal, 90/10", "not_detected", 600, 8, share=0.1),
    "wide": World("No signal, d = 768", "not_detected", 200, 768, costly=True),
    "layers": World("No signal, 12 layers", "not_detected", 200, 8, layers=12, costly=True),
    "groups": World("Labels random per group", "not_detected", 600, 16, group_size=10),
    "clusters": World(
        "Clusters within groups", "not_detected", 600, 16, group_size=10, clusters=4, costly=True
    ),
    "duplicates": World("No signal, 20% duplicates", "not_detected", 300, 16, duplicates=0.2),
    "strong": World("Linear, Bayes 0.95", "linear", 2000, 32, _linear(0.95)),
    "weak": World("Linear, Bayes 0.70", "linear", 1000, 32, _linear(0.70)),
    "sparse": World(
        "Linear, in 1 of 100 features",
        "linear",
        500,
        100,
        _linear(0.95),
        rotated=False,
        costly=True,
    ),
    "xor": World("XOR", "nonlinear", 800, 6, _xor),
    "rings": World("Rings", "nonlinear", 800, 6, _rings),
    "mixed": World("Linear, plus 5 points", "nonlinear", 2000, 32, _mixed),
}
