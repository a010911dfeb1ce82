"""The six heads: scaled and fitted on training data, tuned on validation data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from probebook import checks
from probebook.parallel import parallel_map
from probebook.probes.estimators import LinearProbe, MLPProbe

Setting = dict[str, float]

LINEAR = ("logistic", "linear_svm")
# Each grid runs from the smoothest fit to the most flexible, so that a tie goes to the smoother.
# The RBF kernel's gamma is in units of 1 / width.
GRIDS: dict[str, list[Setting]] = {
    "logistic": [{"C": C} for C in (0.001, 0.01, 0.1, 1, 10, 100, 1000, 10_000)],
    "linear_svm": [{"C": C} for C in (0.001, 0.01, 0.1, 1, 10, 100)],
    "knn": [{"k": k} for k in (100, 50, 30, 15, 5)],
    "random_forest": [{"leaf": leaf} for leaf in (5, 1)],
    "rbf_svm": [{"C": C, "gamma": gamma} for C in (1, 10, 100, 1000) for gamma in (0.1, 1)],
    "mlp": [{"alpha": alpha} for alpha in (0.1, 0.01, 0.0001)],
}
UNTUNED: dict[str, Setting] = {
    "logistic": {"C": 10},
    "linear_svm": {"C": 1},
    "knn": {"k": 15},
    "random_forest": {"leaf": 1},
    "rbf_svm": {"C": 10, "gamma": 1},
    "mlp": {"alpha": 0.0001},
}


@dataclass(frozen=True)
class Head:
    """One head at one setting. ``temperature`` is set for the two SVMs only."""

    name: str
    setting: Setting
    model: Pipeline
    validation_accuracy: float
    temperature: float | None

    def predict_proba(self, Z: ArrayLike) -> np.ndarray:
        """The head's own probabilities, or an SVM's ``softmax(scores / temperature)``."""
        if self.temperature is None:
            return self.model.predict_proba(Z)
        return softmax(_scores(self.model, Z) / self.temperature, axis=1)

    def predict(self, Z: ArrayLike) -> np.ndarray:
        """The most probable label."""
        return self.model.classes_[self.predict_proba(Z).argmax(axis=1)]


def fit_heads(
    Z: ArrayLike,
    y: ArrayLike,
    Z_val: ArrayLike,
    y_val: ArrayLike,
    names: Sequence[str] = tuple(GRIDS),
    *,
    trees: int = 300,
    seed: int = 0,
    jobs: int = 1,
    scheduler: str | None = None,
) -> list[Head]:
    """Fit every setting in the grid of each named head, and score it on the validation data."""
    features, classes, codes = checks.labelled(Z, y)
    held, truth = checks.matrix(Z_val, "Z_val"), checks.columns_of(y_val, classes, "y_val")
    checks.same_length(Z_val=held, y_val=truth)
    if held.shape[1] != features.shape[1]:
        raise ValueError(f"Z_val has {held.shape[1]} features, but Z has {features.shape[1]}.")
    if unknown := [name for name in names if name not in GRIDS]:
        raise ValueError(f"names holds {unknown[0]!r}; the heads are {', '.join(GRIDS)}.")
    given = (features, classes[codes], held, truth, trees, seed)
    tasks = ((name, setting, *given) for name in names for setting in GRIDS[name])
    return list(parallel_map(_fit, tasks, scheduler, jobs))


def best_head(heads: Sequence[Head]) -> Head:
    """The first of the heads with the highest validation accuracy."""
    return max(heads, key=lambda head: head.validation_accuracy)


def _fit(
    name: str,
    setting: Setting,
    Z: np.ndarray,
    y: np.ndarray,
    Z_val: np.ndarray,
    truth: np.ndarray,
    trees: int,
    seed: int,
) -> Head:
    match name:
        case "logistic":
            classifier = LinearProbe(setting["C"], standardize=False)
        case "linear_svm":
            classifier = LinearSVC(C=setting["C"], dual=False, max_iter=10_000)
        case "knn":
            classifier = KNeighborsClassifier(min(setting["k"], len(y)), weights="distance")
        case "random_forest":
            leaf = setting["leaf"]
            classifier = RandomForestClassifier(trees, min_samples_leaf=leaf, random_state=seed)
        case "rbf_svm":
            classifier = SVC(C=setting["C"], gamma=setting["gamma"] / Z.shape[1], cache_size=500)
        case _:
            classifier = MLPProbe((128,), alpha=setting["alpha"], random_state=seed)
    model = make_pipeline(StandardScaler(), classifier).fit(Z, y)
    is_svm = name.endswith("_svm")
    scores = _scores(model, Z_val) if is_svm else model.predict_proba(Z_val)
    accuracy = float((scores.argmax(axis=1) == truth).mean())
    return Head(name, setting, model, accuracy, _temperature(scores, truth) if is_svm else None)


def _scores(model: Pipeline, Z: ArrayLike) -> np.ndarray:
    scores = model.decision_function(Z)
    return np.column_stack([np.zeros_like(scores), scores]) if scores.ndim == 1 else scores


def _temperature(scores: np.ndarray, truth: np.ndarray) -> float:
    """The temperature with the lowest log-loss (Guo et al., 2017). It changes no prediction."""

    def loss(log_temperature: float) -> float:
        log_probs = log_softmax(scores / np.exp(log_temperature), axis=1)
        return -log_probs[np.arange(len(truth)), truth].mean()

    return float(np.exp(minimize_scalar(loss, bounds=(-4, 4)).x))
