"""Logistic regression that allows for wrong labels (Copas, 1988)."""

import numpy as np
from scipy import optimize
from scipy.special import expit, logit

_STEPS = 60


def fit_with_flips(
    X: np.ndarray,
    labels: np.ndarray,
    start: np.ndarray,
    penalty: float,
    trust: np.ndarray | float = 0.0,
) -> np.ndarray:
    """The weights ``w``, with the intercept last, of ``P(y = 1) = a + (b - a) σ(w · x)``.

    A label far on the wrong side costs no more than ``a`` or ``1 - b`` says, so it cannot pull the
    boundary aside. The loss is not convex. It is descended from the weights ``start``, with an L2
    ``penalty`` on its mean. A row's ``trust`` is added to the log-odds that its label is right.
    """
    X, sign = np.column_stack([X, np.ones(len(X))]).astype(np.float32), 2 * labels - 1
    decay = np.append(np.full(len(start) - 1, penalty), 0)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights, a, b = values[:-2], expit(values[-2] - trust), expit(values[-1] + trust)
        share = expit((X @ weights.astype(np.float32)).clip(-30, 30))
        chance = 1 - labels + sign * (a + (b - a) * share)
        pull = -sign / chance / len(X)
        slopes = (pull * (b - a) * share * (1 - share)).astype(np.float32) @ X
        rates = [pull @ ((1 - share) * a * (1 - a)), pull @ (share * b * (1 - b))]
        value = decay @ weights**2 / 2 - np.log(chance).mean()
        return value, np.append(slopes + decay * weights, rates)

    first = np.append(start, logit([0.02, 0.98]))
    bounds = [(None, None)] * len(start) + [(-9, 0), (0, 9)]
    options = {"maxiter": _STEPS}
    found = optimize.minimize(
        loss, first, method="L-BFGS-B", jac=True, bounds=bounds, options=options
    )
    return found.x[:-2]
