"""The linear and the MLP probe, as scikit-learn classifiers."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state

from probebook import checks
from probebook.probes.base import Probe, SweepProbe, new_data, training_data
from probebook.probes.solver import feature_scales, fit_logistic


class LinearProbe(SweepProbe):
    """A linear probe: L2 logistic regression on standardised features (Alain and Bengio, 2016).

    It minimises ``Σ weight · log-loss + ‖w‖² / 2C``, as scikit-learn does.

    Parameters
    ----------
    C : float, optional
        The inverse strength of the penalty. Choose it with ``select_probe``. If it is left open,
        ``fit`` takes 1, and ``online_code_length`` learns it along with the labels.
    standardize : bool
        Whether to scale each feature to unit variance first.
    tol : float
        Fitting stops when a Newton step promises to lower the objective by less than this share.

    Attributes
    ----------
    coef_, intercept_ : array (classes, d) and (classes,)
        They apply to the features as they were given: the scaling is folded in. Two classes share
        one row, the log-odds of the second.

    Examples
    --------
    >>> import numpy as np
    >>> from probebook import LinearProbe
    >>> Z = np.random.default_rng(0).normal(size=(200, 5))
    >>> y = np.where(Z[:, 0] > Z[:, 1], "left", "right")
    >>> LinearProbe(C=1.0).fit(Z, y).predict([[2, -1, 0, 0, 0]]).tolist()
    ['left']
    """

    penalties = ("C",)
    tol = 1e-8  # For a pickled probe that has none of its own.

    def __init__(
        self, C: float | None = None, standardize: bool = True, *, tol: float = 1e-8
    ) -> None:
        self.C = C
        self.standardize = standardize
        self.tol = tol

    @classmethod
    def fit_sweep(cls, probes: Sequence[Self], X: Any, y: Any, sample_weight: Any) -> None:
        first, C = probes[0], [1.0 if probe.C is None else probe.C for probe in probes]
        for strength in C:
            checks.positive(C=strength, tol=first.tol)
        either = [np.float64, np.float32]
        features, codes, weights = training_data(probes, X, y, sample_weight, either)
        scale = feature_scales(features, weights) if first.standardize else 1.0
        fits = fit_logistic(features, codes, C, weights, scale=scale, tol=first.tol)
        for probe, coef, intercept in zip(probes, fits.coef, fits.intercept, strict=True):
            probe.coef_, probe.intercept_ = coef, intercept


class _Network(MLPClassifier):
    """Checks its data once. scikit-learn would at every epoch, which takes longer than the epoch.

    Should that private method ever be renamed, only speed is lost.
    """

    checked: Any = None

    def _validate_input(self, *arguments: Any, **options: Any) -> Any:
        if self.checked is None:
            self.checked = super()._validate_input(*arguments, **options)
        return self.checked


class MLPProbe(Probe):
    """A ReLU network on standardised features, stopped early on held-out log-loss.

    scikit-learn's own early stopping watches accuracy, which leaves poor probabilities.

    Parameters
    ----------
    hidden_layer_sizes : tuple of int
        The width of each hidden layer.
    alpha : float
        The strength of the L2 penalty.
    learning_rate : float
        Adam's step size.
    batch_size : int
        The examples in one step.
    max_epochs, patience : int
        Training ends after ``max_epochs``, or when the held-out log-loss has not fallen by 0.001
        in ``patience`` epochs. The best weights are kept.
    validation_fraction : float
        The share of each class that is held out of the training data for this.
    random_state : int
        For the held-out rows, the first weights and the batches.
    dtype : str
        ``"float64"``, or ``"float32"``, in which a large network trains about twice as fast.

    Examples
    --------
    >>> import numpy as np
    >>> from probebook import MLPProbe
    >>> Z = np.random.default_rng(0).normal(size=(400, 2))
    >>> y = Z[:, 0] * Z[:, 1] > 0
    >>> MLPProbe().fit(Z[:300], y[:300]).score(Z[300:], y[300:]) > 0.9
    True
    """

    dtype = "float64"  # For a pickled probe that has none of its own.

    def __init__(
        self,
        hidden_layer_sizes: tuple[int, ...] = (64,),
        alpha: float = 1e-4,
        learning_rate: float = 5e-3,
        batch_size: int = 128,
        max_epochs: int = 1000,
        patience: int = 15,
        validation_fraction: float = 0.15,
        random_state: int | None = 0,
        *,
        dtype: str = "float64",
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.random_state = random_state
        self.dtype = dtype

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to features (n, d) and labels (n,). Weights (n,) count in scaling and both losses."""
        checks.fraction(self.validation_fraction, "validation_fraction")
        if min(self.max_epochs, self.patience) < 1:
            raise ValueError("max_epochs and patience must be at least 1.")
        if self.dtype not in ("float64", "float32"):
            raise ValueError(f"dtype must be float64 or float32, not {self.dtype!r}.")
        features, codes, weights = training_data([self], X, y, sample_weight)
        if weights is not None:
            weights = weights / weights.mean()  # Or their unit would change the penalty.
        self.scaler_ = StandardScaler().fit(features, sample_weight=weights)
        features = self.scaler_.transform(features).astype(self.dtype, copy=False)
        rng = check_random_state(self.random_state)
        held = _hold_out(codes, self.validation_fraction, rng)
        training = features[~held], codes[~held]
        # With one example a class nothing can be spared, and the training loss has to serve.
        rows = held if held.any() else ~held
        watched, truth = features[rows], codes[rows]
        training_weights = None if weights is None else weights[~held]
        watched_weights = None if weights is None else weights[rows]
        network = _Network(
            self.hidden_layer_sizes,
            alpha=self.alpha,
            learning_rate_init=self.learning_rate,
            batch_size=min(self.batch_size, len(training[1])),
            random_state=rng,
        )
        lowest, self.best_epoch_ = np.inf, 0
        for epoch in range(1, self.max_epochs + 1):
            classes = range(len(self.classes_)) if epoch == 1 else None
            network.partial_fit(*training, sample_weight=training_weights, classes=classes)
            if network.t_ < epoch * len(training[1]):  # scikit-learn swallows Ctrl-C in an epoch.
                raise KeyboardInterrupt
            right = network.predict_proba(watched)[np.arange(len(truth)), truth]
            loss = np.average(-np.log(right.clip(min=1e-12)), weights=watched_weights)
            if loss < lowest - 1e-3:
                lowest, self.best_epoch_ = loss, epoch
                best = copy.deepcopy((network.coefs_, network.intercepts_))
            elif epoch - self.best_epoch_ >= self.patience:
                break
        else:
            message = f"The held-out loss was still falling after max_epochs={self.max_epochs}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        (network.coefs_, network.intercepts_), network.checked = best, None
        self.network_ = network
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Probabilities (n, classes), in the order of ``classes_``."""
        features = new_data(self, X)
        return self.network_.predict_proba(self.scaler_.transform(features))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable labels, (n,)."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


def _hold_out(codes: np.ndarray, share: float, rng: np.random.RandomState) -> np.ndarray:
    """Mark ``share`` of each class, but never all of it."""
    held = np.zeros(len(codes), dtype=bool)
    for code in range(codes.max() + 1):
        rows = rng.permutation(np.flatnonzero(codes == code))
        held[rows[: min(int(np.ceil(share * len(rows))), len(rows) - 1)]] = True
    return held
