import numpy as np
import pandas as pd
import pytest

from probebook import (
    LinearProbe,
    MLPProbe,
    RBFProbe,
    online_code_length,
    select_probe,
    within_between_ratio,
)
from probebook.metrics.control import selectivity
from probebook.metrics.steering import mean_difference
from probebook.probes.solver import fit_logistic

Z, Y = np.random.default_rng(0).normal(size=(12, 2)), ["a", "b"] * 6
CALLS = {
    "linear": LinearProbe().fit,
    "mlp": MLPProbe().fit,
    "solver": fit_logistic,
    "rbf": RBFProbe().fit,
    "selection": lambda features, y: select_probe({1: LinearProbe()}, features, y, Z, Y),
    "code": online_code_length,
    "ratio": within_between_ratio,
    "direction": mean_difference,
    "selectivity": lambda features, y: selectivity(LinearProbe(), features, y, np.arange(12)),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("features", "y", "message"),
    [
        (np.vstack([Z[1:], [0, np.nan]]), Y, "[XZ] contains NaN"),
        (Z, Y[1:], "[XZ] has 12, y has 11"),
        (Z, ["a"] * 12, "y holds only one class"),
        (Z, [*Y[1:], np.nan], "y contains NaN"),
        (Z, pd.Series([*Y[1:], None]), "y contains NaN"),
        (Z, [0, 1] * 5 + [0, np.nan], "y contains NaN"),
    ],
)
def test_errors_name_the_argument(call, features, y, message):
    with pytest.raises(ValueError, match=message):
        CALLS[call](features, y)
