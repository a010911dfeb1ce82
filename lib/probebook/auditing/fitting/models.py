"""Fitted candidates. Each holds several of one family, and scores features as they were given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from sklearn.utils import gen_batches

from probebook.probes.kernel import rbf_kernel
from probebook.probes.network import Networks
from probebook.probes.newton import times
from probebook.probes.scaling import Scaling


@dataclass(frozen=True, eq=False)
class View:
    """What a nonlinear head reads: scaled features with huge rows shrunk, along any ``axes``."""

    scaling: Scaling
    axes: np.ndarray | None = None

    def fold_in(self, solved: np.ndarray) -> np.ndarray:
        """Linear weights (..., features + 1) of this view, as those of the features as given."""
        coef = solved[..., :-1] if self.axes is None else solved[..., :-1] @ self.axes.T
        coef, intercept = self.scaling.fold_in(coef, solved[..., -1])
        return np.concatenate([coef, intercept[..., None]], axis=-1)


class Rows:
    """Features ``Z`` that are scaled once for all the models that read them."""

    def __init__(self, Z: np.ndarray) -> None:
        self.Z = Z
        self._bounded: dict[int, np.ndarray] = {}

    def seen_in(self, view: View) -> np.ndarray:
        """The rows as the view has them, in single precision."""
        if (key := id(view.scaling)) not in self._bounded:
            self._bounded[key] = view.scaling.bounded(self.Z).astype(np.float32, copy=False)
        bounded = self._bounded[key]
        return bounded if view.axes is None else bounded @ view.axes


@dataclass(frozen=True, eq=False)
class Lines:
    """``weights`` are (probes, scores, features + 1), with the intercept last."""

    weights: np.ndarray

    def scores(self, rows: Rows) -> np.ndarray:
        """Of shape (probes, scores, examples)."""
        return _in_batches(lambda Z: _affine(self.weights, Z), rows.Z)


@dataclass(frozen=True, eq=False)
class Kernels:
    """``weights`` are (heads, scores, landmarks + 1), with the intercept last."""

    view: View
    landmarks: np.ndarray
    gamma: float
    weights: np.ndarray

    def scores(self, rows: Rows) -> np.ndarray:
        """Of shape (heads, scores, examples)."""
        return _in_batches(self._scores, rows.seen_in(self.view))

    def _scores(self, X: np.ndarray) -> np.ndarray:
        return _affine(self.weights, rbf_kernel(X, self.landmarks, self.gamma))


@dataclass(frozen=True, eq=False)
class Gate:
    """A linear probe of two classes for each of some networks, and which are ``gated`` by it."""

    line: Lines
    gated: np.ndarray

    def factors(self, rows: Rows) -> np.ndarray:
        """For the networks' scores: 1, or the probe's leaning, from -1 to 1."""
        leaning = np.tanh(2 * self.line.scores(rows))
        return np.where(self.gated[:, None, None], leaning, 1).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Perceptrons:
    """Networks, the view that they read, and their ``gate`` if any has one."""

    view: View
    networks: Networks
    gate: Gate | None = None

    def scores(self, rows: Rows) -> np.ndarray:
        """Of shape (heads, scores, examples)."""
        scores = _in_batches(self.networks.scores, rows.seen_in(self.view))
        return scores * self.gate.factors(rows) if self.gate else scores


class Model(Protocol):
    """Any of these."""

    def scores(self, rows: Rows) -> np.ndarray:
        """Of shape (heads, scores, examples)."""


def _affine(weights: np.ndarray, X: np.ndarray) -> np.ndarray:
    """In double precision, as large weights may cancel."""
    return times(weights[..., :-1], X.astype(np.float64, copy=False).T) + weights[..., -1:]


def _in_batches(score: Callable[[np.ndarray], np.ndarray], X: np.ndarray) -> np.ndarray:
    return np.concatenate([score(X[rows]) for rows in gen_batches(len(X), 4000)], axis=2)
