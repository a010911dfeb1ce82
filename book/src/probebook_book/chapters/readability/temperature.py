"""Give an SVM probabilities, by temperature scaling (Guo et al., 2017)."""

import numpy as np
from scipy.special import softmax
from sklearn.pipeline import Pipeline

from probebook import checks
from probebook.metrics.temperature import best_temperature


def fit_temperature(probe: Pipeline, Z_val: np.ndarray, y_val: np.ndarray) -> float:
    """The temperature with the lowest validation log-loss; 1 if the probe has probabilities."""
    if hasattr(probe, "predict_proba"):
        return 1.0
    truth = checks.columns_of(y_val, probe.classes_, "y_val")
    return best_temperature(_scores(probe, Z_val), truth)


def probabilities(probe: Pipeline, Z: np.ndarray, temperature: float) -> np.ndarray:
    """The probe's own, or else ``softmax(scores / temperature)``, which changes no prediction."""
    if hasattr(probe, "predict_proba"):
        return probe.predict_proba(Z)
    return softmax(_scores(probe, Z) / temperature, axis=1)


def _scores(probe: Pipeline, Z: np.ndarray) -> np.ndarray:
    scores = probe.decision_function(Z)
    return np.column_stack([np.zeros_like(scores), scores]) if scores.ndim == 1 else scores
