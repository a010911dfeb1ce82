"""The audit's four heads. Each class weighs the same, in fitting and in tuning alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from probebook.probes.base import SweepProbe
from probebook.probes.estimators import LinearProbe
from probebook.probes.kernel import RBFProbe
from probebook.probes.network import NetworkProbe
from probebook.probes.selection import first_best, select_probe

# The network can drop useless features. So that this does not pass for nonlinearity, the linear
# side has the same network without its ReLU.
HEADS = {"linear": ("logistic", "sparse"), "nonlinear": ("rbf", "mlp")}
_SHARPNESS = 2.0 ** np.arange(-2, 6)


@dataclass(frozen=True)
class Choice:
    """A head's ``penalty``, which is 1 / C, and its log-loss in bits on validation data.

    The kernel head also has a ``gamma``, and a ``sharpness`` that turns its scores into logits.
    The networks have a second penalty, ``sparsity``.
    """

    head: str
    penalty: float
    validation_loss: float = np.inf
    gamma: float | None = None
    sharpness: float = 1.0
    sparsity: float = 0.0


# Each grid runs from the smoothest fit to the most flexible, so that a tie goes to the smoother.
GRIDS = {
    "logistic": [Choice("logistic", 1 / C) for C in (1e-4, 1e-3, 0.01, 0.1, 1.0)],
    "sparse": [Choice("sparse", 0.07, sparsity=sparsity) for sparsity in (1.0, 0.4)],
    "rbf": [
        Choice("rbf", penalty, gamma=gamma)
        for gamma in (0.2, 1.0, 5.0)
        for penalty in (10.0, 1.0, 0.1, 0.01)
    ],
    "mlp": [
        Choice("mlp", penalty, sparsity=sparsity)
        for penalty, sparsity in ((1.0, 0.0), (0.07, 0.5), (0.25, 0.0), (0.03, 0.0))
    ],
}
WEAK_PENALTIES = [Choice("logistic", 1 / C) for C in (10.0, 100.0, 1e3, 1e4)]


class Head(ClassifierMixin, BaseEstimator):
    """The head of a ``choice``, with the scaling of its training data."""

    def __init__(self, choice: Choice, seed: int) -> None:
        self.choice = choice
        self.seed = seed

    def fit(self, Z: np.ndarray, codes: np.ndarray) -> Self:
        self.mean_, self.scale_ = _scaling(Z)
        X = _scaled(Z, self.mean_, self.scale_, self.choice.head)
        probe = _probes([self.choice], len(Z), self.seed)[self.choice]
        self.probe_ = probe.fit(X, codes, class_weights(codes))
        return self

    def predict_proba(self, Z: np.ndarray) -> np.ndarray:
        """Probabilities as if all classes were equally common."""
        logits = self.probe_.logits(_scaled(Z, self.mean_, self.scale_, self.choice.head))
        return softmax(self.choice.sharpness * logits.astype(np.float64), axis=1)

    def predict(self, Z: np.ndarray) -> np.ndarray:
        return self.probe_.classes_[self.predict_proba(Z).argmax(axis=1)]


def class_weights(codes: np.ndarray) -> np.ndarray:
    """A weight for each example, of mean 1, that gives the classes present equal totals."""
    counts = np.bincount(codes)
    return len(codes) / np.count_nonzero(counts) / counts[codes]


def landmark_count(examples: int) -> int:
    """How many of the training examples carry the kernel."""
    return min(examples, int(np.clip(examples // 8, 150, 1000)))


def tune(
    heads: Sequence[str],
    Z: np.ndarray,
    codes: np.ndarray,
    Z_val: np.ndarray,
    codes_val: np.ndarray,
    seed: int,
) -> Choice:
    """The head and setting with the lowest validation log-loss.

    The ``heads`` are of one kind, and ``codes`` must hold every class.
    """
    mean, scale = _scaling(Z)
    X, X_val = _scaled(Z, mean, scale, heads[0]), _scaled(Z_val, mean, scale, heads[0])
    weights = class_weights(codes)
    probes: dict[Choice, SweepProbe] = {}
    scores: dict[Choice, float] = {}

    def try_grid(grid: list[Choice]) -> None:
        candidates = _probes(grid, len(X), seed)
        selection = select_probe(
            candidates, X, codes, X_val, codes_val, scoring=_score, sample_weight=weights
        )
        probes.update(selection.probes)
        scores.update(selection.scores)

    for head in heads:
        try_grid(GRIDS[head])
        if head == "logistic":
            # On wide features weak penalties are slow. They are spared once a stronger one works.
            losses = [-scores[choice] for choice in GRIDS[head]]
            works = min(losses) < 0.9 * np.log2(codes.max() + 1) and min(losses) < losses[-1]
            if not works or X.shape[1] <= 64:
                try_grid(WEAK_PENALTIES)
    best = first_best(scores)
    losses_by_sharpness = _losses(probes[best], X_val, codes_val)
    sharpness = min(losses_by_sharpness, key=losses_by_sharpness.__getitem__)
    return replace(best, validation_loss=-scores[best], sharpness=sharpness)


def _probes(grid: list[Choice], examples: int, seed: int) -> dict[Choice, SweepProbe]:
    probes: dict[Choice, SweepProbe] = {}
    rng = np.random.default_rng(seed)
    for choice in grid:
        if choice.head == "logistic":
            probes[choice] = LinearProbe(1 / choice.penalty, standardize=False, tol=1e-5)
        elif choice.gamma is None:
            relu = choice.head == "mlp"
            probes[choice] = NetworkProbe(choice.penalty, choice.sparsity, relu, seed)
        else:
            probes[choice] = RBFProbe(
                1 / choice.penalty,
                gamma=choice.gamma,
                landmarks=landmark_count(examples),
                loss="squared",
                standardize=False,
                random_state=rng,
            )
    return probes


def _scaling(Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, sd = Z.mean(axis=0, dtype=np.float64), Z.std(axis=0, dtype=np.float64)
    # A feature that is constant but for rounding is switched off.
    return mean, np.where(sd > 4 * np.finfo(Z.dtype).eps * np.abs(mean), sd, np.inf)


def _scaled(Z: np.ndarray, mean: np.ndarray, scale: np.ndarray, head: str) -> np.ndarray:
    X = (Z - mean) / scale
    # One wild value must not steer a network. Clipping would make a linear head nonlinear.
    return X if head in HEADS["linear"] else X.clip(-10, 10, out=X)


def _score(probe: SweepProbe, X: np.ndarray, codes: np.ndarray) -> float:
    return -min(_losses(probe, X, codes).values())


def _losses(probe: SweepProbe, X: np.ndarray, codes: np.ndarray) -> dict[float, float]:
    """Class-balanced log-loss at each sharpness. No single error costs over ten bits."""
    logits = probe.logits(X).T
    odds = logits - logits[codes, np.arange(len(codes))]
    sharpness = _SHARPNESS if isinstance(probe, RBFProbe) else np.ones(1)
    bits = np.log2(np.exp((sharpness[:, None, None] * odds).clip(-30, 30)).sum(axis=1))
    losses = bits.clip(max=10) @ class_weights(codes) / len(codes)
    return dict(zip(sharpness.tolist(), losses.tolist(), strict=True))
