"""Ridge and logistic regression for many penalties, from one set of principal components.

A solution is laid out (penalties, scores, features + 1), with the intercept last.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from probebook.probes.newton import minimise

# Up to this many components, double precision costs nothing to speak of.
_FEW = 128


@dataclass(frozen=True)
class Components:
    """The weighted principal ``axes`` (features, rank) of some rows, from the widest down.

    ``coordinates`` (rank, rows) are the centred rows along them, and ``squares`` their weighted
    sums of squares. With fewer rows than features, the axes span the rows. A solution with an L2
    penalty lies in that span, so nothing is lost.
    """

    mean: np.ndarray
    weights: np.ndarray
    axes: np.ndarray
    squares: np.ndarray
    coordinates: np.ndarray

    def ridge(self, targets: np.ndarray, penalties: Sequence[float]) -> np.ndarray:
        """Minimise ``Σ weight · ‖error‖² + penalty · ‖W‖²`` for ``targets`` (k, rows)."""
        means = np.average(targets, axis=1, weights=self.weights)
        products = ((targets - means[:, None]) * self.weights) @ self.coordinates.T
        solved = products / (self.squares + np.reshape(penalties, (-1, 1, 1)))
        return self._for_features(solved, means)

    def best_ridge(self, targets: np.ndarray) -> np.ndarray:
        """One solution, in which each target has the penalty that generalised cross-validation
        prefers."""
        n, squares = self.weights.sum(), self.squares
        means = np.average(targets, axis=1, weights=self.weights)
        centred = targets - means[:, None]
        along = (centred * self.weights).astype(np.float32) @ self.coordinates.T / squares
        kept = squares / (squares + n * np.geomspace(1e-9, 1e3, 13)[:, None])
        totals = centred**2 @ self.weights
        errors = totals - (kept * (2 - kept) * squares) @ along.T**2
        errors = errors.clip(min=0) + 1e-5 * totals  # Rounding must not choose.
        freedom = (len(self.weights) - 1 - kept.sum(axis=1, keepdims=True)).clip(min=1e-6)
        return self._for_features(
            (along * kept[(errors / freedom**2).argmin(axis=0)])[None], means
        )[0]

    def logistic(
        self, targets: np.ndarray, penalties: Sequence[float], tol: float = 1e-3
    ) -> np.ndarray:
        """Minimise ``Σ weight · log-loss + penalty · ‖W‖² / 2`` for one-hot ``targets``."""
        norms = np.sqrt(np.append(self.squares, self.weights.sum())).astype(np.float32)
        X = np.ones((len(norms), len(self.weights)), np.float32)
        X[:-1] = self.coordinates
        X /= norms[:, None]
        each = np.reshape(penalties, (-1, 1, 1)) * np.append(1 / self.squares, 0)
        count = np.tile(self.weights, (len(each), 1, 1))
        solved = minimise(X, np.tile(targets, (len(each), 1, 1)), count, each, tol, 30)[0] / norms
        return self._for_features(solved[..., :-1], solved[..., -1])

    def _for_features(self, solved: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        flat = solved.reshape(len(solved) * solved.shape[1], -1).astype(self.axes.dtype)
        coef = (flat @ self.axes.T).reshape(*solved.shape[:2], -1).astype(np.float64)
        return np.concatenate([coef, (intercept - coef @ self.mean)[..., None]], axis=2)


def principal_components(X: np.ndarray, weights: np.ndarray) -> Components:
    """From the smaller of the two Gram matrices, in single precision where that is enough."""
    weights = weights.astype(np.float32)
    mean = weights @ X / weights.sum()
    centred, tall = X - mean, len(X) >= X.shape[1]
    for dtype in (np.float64,) if min(X.shape) <= _FEW else (np.float32, np.float64):
        A = (centred * np.sqrt(weights)[:, None]).astype(dtype, copy=False)
        squares, axes = linalg.eigh(A.T @ A if tall else A @ A.T, driver="evd", check_finite=False)
        if squares[-1] < 1e4 * np.median(squares):
            break
    floor = (1e-6 if dtype is np.float32 else 1e-12) * squares[-1]
    kept = np.flatnonzero(squares > max(floor, 1e-12))[::-1]
    squares, axes = squares[kept].astype(np.float64), axes[:, kept]
    if not tall:
        axes = A.T @ (axes / np.sqrt(squares).astype(dtype))
    coordinates = (axes.T @ centred.T).astype(np.float32, copy=False)
    return Components(mean, weights, axes, squares, coordinates)
