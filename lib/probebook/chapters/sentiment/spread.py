"""Statistics over repeats and residuals: random models, orders of coding, the formula's error."""

from dataclasses import asdict

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import SplineTransformer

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


def formula_error(bags: pd.DataFrame, seed: int, draws: int = 1000) -> pd.DataFrame:
    """Shares of the layer-0 logit's variance, with intervals from resampling reviews.

    ``formula`` is what the rescaled formula leaves unexplained, ``with_length`` what remains once
    a function of the length is added, and ``order`` the part that shuffling a review
    changes, which no bag of words can explain. ``disagreement`` is a share of reviews instead:
    those on which the rescaled formula and the probe give different answers.
    """
    rows = []
    for backbone, part in bags.groupby("backbone", sort=False):
        logit, formula = part["logit"].to_numpy(), part[["formula"]].to_numpy()
        # Random position embeddings make a rough function of length: one knot for 50 reviews.
        knots = max(2, min(len(part) // 50, np.ptp(part["tokens"]) + 1))
        length = SplineTransformer(knots, degree=1).fit_transform(part[["tokens"]].to_numpy())
        plain, with_length = (
            LinearRegression().fit(X, logit).predict(X)
            for X in (formula / formula.std(), np.hstack([formula / formula.std(), length]))
        )
        variance = (logit - logit.mean()) ** 2
        ratios = {
            "formula": ((logit - plain) ** 2, variance),
            "with_length": ((logit - with_length) ** 2, variance),
            # Two orders of one review differ by twice the variance that order adds.
            "order": ((logit - part["shuffled"].to_numpy()) ** 2 / 2, variance),
            "disagreement": ((logit > 0) != (plain > 0), np.ones(len(logit))),
        }
        above, below = np.array(list(ratios.values())).transpose(1, 0, 2)
        rng, n = np.random.default_rng(seed), len(logit)
        counts = (np.bincount(rng.integers(n, size=n), minlength=n) for _ in range(draws))
        ends = np.quantile([above @ each / (below @ each) for each in counts], [0.025, 0.975], 0)
        shares = zip(ratios, above.sum(axis=1) / below.sum(axis=1), *ends, strict=True)
        rows += [(backbone, *share) for share in shares]
    return pd.DataFrame(rows, columns=["backbone", "quantity", "share", "low", "high"])
