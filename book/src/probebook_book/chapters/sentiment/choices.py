"""Read from a run's validation scores what was chosen, by the rule of ``select_probe``."""

import pandas as pd

from probebook.probes.selection import first_best
from probebook.storage.runs import Run


def choose_c(tuning: pd.DataFrame) -> pd.DataFrame:
    """For each layer of one backbone, the C that is best over all layers and its own best.

    The columns are ``shared`` and ``own``. A tie goes to the smaller C.
    """
    scores = tuning.pivot(index="layer", columns="C", values="validation_accuracy")
    own = {layer: first_best(row.to_dict()) for layer, row in scores.iterrows()}
    return pd.DataFrame({"shared": first_best(scores.mean().to_dict()), "own": pd.Series(own)})


def chosen_c(run: Run, layer: int) -> dict[str, float]:
    """One layer's row of ``choose_c``, for a run that has been tuned."""
    return choose_c(run.table("tuning.csv")).loc[layer].to_dict()


def best_layer(tuning: pd.DataFrame, backbone: str = "pretrained") -> int:
    """The backbone's layer with the highest validation accuracy."""
    layers = tuning[tuning["backbone"] == backbone].groupby("layer")
    return int(first_best(layers["validation_accuracy"].max().to_dict()))


def best_nonlinear(heads: pd.DataFrame) -> pd.DataFrame:
    """For each backbone and layer, the nonlinear ``head`` with the highest validation accuracy."""
    rows, nonlinear = [], heads[heads["head"] != "logistic"]
    for (backbone, layer), part in nonlinear.groupby(["backbone", "layer"], sort=False):
        scores = part.groupby("head", sort=False)["validation_accuracy"].max()
        rows.append({"backbone": backbone, "layer": layer, "head": first_best(scores.to_dict())})
    return pd.DataFrame(rows)
