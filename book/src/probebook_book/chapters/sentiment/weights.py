"""Linear probes as a run stores them: a scaling, and weights for the scaled features."""

import numpy as np
from sklearn.preprocessing import StandardScaler

from probebook.probes.estimators import LinearProbe


def scaling_arrays(name: str, scaler: StandardScaler) -> dict[str, np.ndarray]:
    """``NAME.mean`` and ``NAME.scale``."""
    return {f"{name}.mean": scaler.mean_, f"{name}.scale": scaler.scale_}


def weight_arrays(name: str, coef: np.ndarray, intercept: np.ndarray) -> dict[str, np.ndarray]:
    """``NAME.coef`` and ``NAME.intercept``, from one row of weights for scaled features."""
    return {f"{name}.coef": coef[0].astype(np.float32), f"{name}.intercept": intercept}


def probe_arrays(name: str, probe: LinearProbe, scaler: StandardScaler) -> dict[str, np.ndarray]:
    """The same for a probe, whose own weights apply to the features as they were given."""
    intercept = probe.intercept_ + probe.coef_ @ scaler.mean_
    return weight_arrays(name, probe.coef_ * scaler.scale_, intercept)
