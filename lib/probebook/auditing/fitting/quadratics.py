"""A head that multiplies leading principal components.

It has a few dozen weights, and so finds such an interaction in far fewer rows than a kernel or a
network needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from probebook.auditing.fitting.models import Rows, View
from probebook.probes.paths import Components


@dataclass(frozen=True, eq=False)
class Quadratics:
    """``weights`` (heads, scores, products) apply to what a linear map leaves of each product.

    That map, ``linear`` (products, features + 1), reads the view's scaled features.
    """

    view: View
    linear: np.ndarray
    weights: np.ndarray

    def terms(self, rows: Rows) -> np.ndarray:
        """Of shape (products, examples)."""
        X = rows.seen_in(View(self.view.scaling))
        return products(rows.seen_in(self.view)) - self.linear[:, :-1] @ X.T - self.linear[:, -1:]

    def scores(self, rows: Rows) -> np.ndarray:
        """Of shape (heads, scores, examples)."""
        return self.weights @ self.terms(rows)


def products(X: np.ndarray) -> np.ndarray:
    """Of every two columns, as (products, rows). Those among the first k columns come first."""
    first, second = np.tril_indices(X.shape[1])
    return X.T[first] * X.T[second]


def fit_quadratics(
    rows: Rows,
    view: View,
    components: Components,
    residuals: np.ndarray,
    settings: Sequence[tuple[int, float]],
) -> Quadratics:
    """Ridge regression of the ``residuals``, for each number of components and its penalty.

    Real features are curved, so a linear map predicts much of such a product, and the linear probe
    has used that part already. It is taken out first, which needs no labels.
    """
    linear = components.best_ridge(products(rows.seen_in(view))).astype(np.float32)
    weights = np.zeros((len(settings), len(residuals), len(linear)))
    model = Quadratics(view, linear, weights)
    terms = model.terms(rows).astype(np.float64)
    weighted = terms * components.weights / components.weights.sum()
    gram, cross = weighted @ terms.T, weighted @ residuals.T
    for head, (count, penalty) in enumerate(settings):
        k = min(count * (count + 1) // 2, len(terms))
        ridge = penalty * np.trace(gram[:k, :k]) / max(k, 1) + 1e-6
        weights[head, :, :k] = np.linalg.solve(gram[:k, :k] + ridge * np.eye(k), cross[:k]).T
    return model
