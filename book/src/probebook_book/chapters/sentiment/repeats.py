"""Student's intervals over repeats: random models, and orders of coding."""

from dataclasses import asdict

import pandas as pd

from probebook.metrics.intervals import mean_interval


def over_seeds(curve: pd.DataFrame) -> pd.DataFrame:
    """By layer, the random models' mean accuracy and its change since the first layer.

    The intervals are Student's, over models: the test reviews are the same for all and are not
    resampled. They need two models or more.
    """
    accuracy = curve.pivot(index="layer", columns="backbone", values="own_accuracy")
    pretrained, rows = accuracy.pop("pretrained"), []
    for layer, models in accuracy.iterrows():
        mean, change = mean_interval(models), mean_interval(models - accuracy.iloc[0])
        rows.append(
            {"layer": layer, "models": len(models), "pretrained": pretrained[layer]}
            | {"accuracy": mean.value, "low": mean.low, "high": mean.high, "sd": models.std()}
            | {"worst": models.min(), "best": models.max()}
            | {"change": change.value, "change_low": change.low, "change_high": change.high}
        )
    return pd.DataFrame(rows)


def compression(codes: pd.DataFrame) -> pd.DataFrame:
    """Mean compression by backbone and layer, with Student's interval over the orders."""
    rows = [
        {"backbone": backbone, "layer": layer, "bits": part["bits"].mean()}
        | {"baseline_bits": part["baseline_bits"].mean()}
        | asdict(mean_interval(part["baseline_bits"] / part["bits"]))
        for (backbone, layer), part in codes.groupby(["backbone", "layer"], sort=False)
    ]
    return pd.DataFrame(rows).rename(columns={"value": "compression"})
