"""What the probes share: checking their data, and answering from logits."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from probebook import checks
from probebook.probes.solver import LinearFits


class Probe(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that also takes torch tensors."""

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy on ``X``."""
        return super().score(X, checks.untensored(y), checks.untensored(sample_weight))


class SweepProbe(Probe):
    """A probe of which many penalties cost little more than one.

    ``select_probe`` hands ``fit_sweep`` the candidates that differ only in their ``penalties``.
    """

    penalties: ClassVar[tuple[str, ...]]

    @classmethod
    def fit_sweep(cls, probes: Sequence[Self], X: Any, y: Any, sample_weight: Any) -> None:
        """Fit all of ``probes`` in place."""
        raise NotImplementedError

    def logits(self, X: ArrayLike) -> np.ndarray:
        """Scores of shape (n, classes), by default those of ``coef_`` and ``intercept_``."""
        features = new_data(self, X)
        fit = LinearFits(self.classes_, self.coef_[None], self.intercept_[None])
        return fit.logits(features)[0]

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to features (n, d) and labels (n,). A weight of k counts as k copies of a row."""
        self.fit_sweep([self], X, y, sample_weight)
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Scores (n, classes), or for two classes (n,) scores in favour of the second."""
        logits = self.logits(X)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Probabilities (n, classes), in the order of ``classes_``."""
        return softmax(self.logits(X), axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable labels, (n,)."""
        best = self.logits(X).argmax(axis=1)
        return self.classes_[best]


def training_data(
    probes: Sequence[BaseEstimator], X: Any, y: Any, sample_weight: Any, dtype: Any = np.float64
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Checked features, class codes and weights, without the rows of weight zero.

    Each of ``probes`` is told the classes, and the number and names of the features.
    ``dtype`` is the features' type, or a list of the types that they may keep.
    """
    features = validate_data(probes[0], checks.untensored(X), dtype=dtype)
    if y is None:
        raise ValueError("A probe requires y to be passed, but the target y is None.")
    y = checks.untensored(y)
    labels = y if isinstance(y, list) and np.ndim(y) == 1 else column_or_1d(y, warn=True)
    classes, codes = checks.encode(labels, "y")
    checks.same_length(X=features, y=codes)
    if classes.dtype.kind == "f" and not np.isfinite(classes).all():
        raise ValueError("y contains infinity.")
    check_classification_targets(labels)
    weights = None
    if sample_weight is not None:
        weights = checks.weights(sample_weight, "sample_weight")
        checks.same_length(X=features, sample_weight=weights)
        if not (used := weights > 0).all():
            features, weights = features[used], weights[used]
            classes, codes = checks.encode(classes[codes[used]], "y, where its weight is not zero,")
    for probe in probes:
        probe.classes_, probe.n_features_in_ = classes, features.shape[1]
        if hasattr(probes[0], "feature_names_in_"):
            probe.feature_names_in_ = probes[0].feature_names_in_
    return features, codes, weights


def new_data(probe: BaseEstimator, X: ArrayLike) -> np.ndarray:
    """Checked features, like those that ``probe`` was fitted on."""
    check_is_fitted(probe)
    return validate_data(probe, checks.untensored(X), dtype=np.float64, reset=False)
