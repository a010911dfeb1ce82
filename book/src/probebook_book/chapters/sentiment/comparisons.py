"""Tables of test accuracies, from the runs' predictions. They are never loaded."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import pandas as pd

from probebook.metrics.intervals import bootstrap_mean
from probebook.metrics.paired import paired_test
from probebook_book.chapters.sentiment.baselines import BASELINES
from probebook_book.chapters.sentiment.choices import choose_c


class Scores:
    """Which test reviews each probe gets right.

    Reviews of one film are not independent, so the film is the unit wherever it is known.
    """

    def __init__(self, predictions: pd.DataFrame, seed: int) -> None:
        self.parts, self.seed = dict(iter(predictions.groupby("backbone", sort=False))), seed
        self.rows = self.parts["pretrained"]
        self.films = pd.factorize(self.rows["film"])[0] if "film" in self.rows else None

    def correct(self, backbone: str, layer: int, fit: str) -> np.ndarray:
        """Whether the probe ``layerN.FIT`` is right, for each review."""
        part = self.parts[backbone]
        return (part[f"layer{layer}.{fit}"] == part["label"]).to_numpy()

    def refits(self, backbone: str, layer: int) -> np.ndarray:
        """The same for the bootstrap fits, one a row."""
        columns = self.rows.filter(like=f"layer{layer}.bootstrap")
        return np.array([self.correct(backbone, layer, c.partition(".")[2]) for c in columns])

    def mean(self, values: np.ndarray) -> dict[str, float]:
        """The mean over the reviews as ``accuracy``, with its ``low`` and ``high``."""
        estimate = bootstrap_mean(values, self.films, draws=2000, seed=self.seed)
        return {"accuracy": estimate.value, "low": estimate.low, "high": estimate.high}


def layer_curve(tuning: pd.DataFrame, predictions: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Test accuracy for each backbone and layer.

    ``accuracy`` and its interval belong to the probe at the shared C, ``bootstrap_*`` to its
    refits on resamples, and ``own_*`` to the probe at the layer's own best C.
    """
    rows, scores = [], Scores(predictions, seed)
    for backbone, part in tuning.groupby("backbone", sort=False):
        for layer, C in choose_c(part).iterrows():
            refits = scores.refits(backbone, layer).mean(axis=1)
            own = scores.mean(scores.correct(backbone, layer, "own"))
            rows.append(
                {"backbone": backbone, "layer": layer, "C": C["shared"]}
                | scores.mean(scores.correct(backbone, layer, "shared"))
                | {"bootstrap_mean": refits.mean(), "bootstrap_sd": refits.std(ddof=1)}
                | {f"own_{name}": value for name, value in ({"C": C["own"]} | own).items()}
            )
    return pd.DataFrame(rows)


def planned_pairs(curve: pd.DataFrame) -> pd.DataFrame:
    """Which probe the strict protocol tests against which ``baseline``, under which ``question``.

    ``pretraining`` is pretrained minus random at a layer, ``step`` a layer minus the one before,
    and ``depth`` the last layer minus the first.
    """
    backbones, layers = curve["backbone"].unique(), curve["layer"].unique()
    pairs = [("pretraining", "pretrained", n, name, n) for name in backbones[1:] for n in layers]
    if len(layers) > 2:
        pairs += [("step", name, b, name, a) for name in backbones for a, b in pairwise(layers)]
    if len(layers) > 1:
        pairs += [("depth", name, layers[-1], name, layers[0]) for name in backbones]
    columns = ["question", "backbone", "layer", "baseline", "baseline_layer"]
    return pd.DataFrame(pairs, columns=columns)


def column_accuracies(predictions: pd.DataFrame, probes: Iterable[str], seed: int) -> pd.DataFrame:
    """The accuracy of each of these columns, with an interval over films where they are known."""
    rows = []
    for probe in probes:
        hits = predictions[probe] == predictions["label"]
        estimate = bootstrap_mean(hits, predictions.get("film"), draws=2000, seed=seed)
        rows.append((probe, estimate.value, estimate.low, estimate.high))
    return pd.DataFrame(rows, columns=["probe", "accuracy", "low", "high"])


def baseline_accuracies(baselines: pd.DataFrame, layer: int, seed: int) -> pd.DataFrame:
    """Each lexical baseline's accuracy, beside the ``layer`` that it is to be tested against."""
    table = column_accuracies(baselines, BASELINES, seed)
    table.insert(1, "layer", layer)
    return table.set_axis(
        ["baseline", "layer", "accuracy", "accuracy_low", "accuracy_high"], axis=1
    )


def variation_curves(predictions: pd.DataFrame, votes: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The mean accuracy of the bootstrap fits, as it is (``none``) and under each variation."""
    rows, scores = [], Scores(predictions, seed)
    for backbone, part in votes.dropna(axis=1).groupby("backbone", sort=False):
        columns = part.filter(like="=").columns.to_series()
        names = columns.str.extract(r"layer(\d+)\.(\w+)=(.+)").astype({0: int, 2: float})
        for layer, changes in names.groupby(0):
            key, refits = {"backbone": backbone, "layer": layer}, scores.refits(backbone, layer)
            rows.append(key | {"factor": "none", "value": np.nan} | scores.mean(refits.mean(0)))
            for column, _, factor, value in changes.itertuples():
                share = part[column].to_numpy() / len(refits)
                right = np.where(part["label"] == 1, share, 1 - share)
                rows.append(key | {"factor": factor, "value": value} | scores.mean(right))
    return pd.DataFrame(rows)


def pooling_curves(
    choices: pd.DataFrame, predictions: pd.DataFrame, own_pooling: str, seed: int
) -> pd.DataFrame:
    """Each pooling's accuracy by layer, and its gain over the study's own pooling."""
    rows, scores = [], Scores(predictions, seed)
    for (backbone, layer), part in choices.groupby(["backbone", "layer"], sort=False):
        own = scores.correct(backbone, layer, "own")
        for pooling in (own_pooling, *part["pooling"]):
            hits = own if pooling == own_pooling else scores.correct(backbone, layer, pooling)
            test = paired_test(hits, own, scores.films)
            gain = {"delta": test.delta, "delta_low": test.low, "delta_high": test.high}
            key = {"backbone": backbone, "layer": layer, "pooling": pooling}
            rows.append(key | scores.mean(hits) | gain)
    return pd.DataFrame(rows)


def without_duplicates(curve: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    """The strict probes' accuracy on all test reviews, and on those that training did not hold."""
    scores = Scores(predictions, 0)
    new = (scores.rows["duplicate"] == 0).to_numpy()
    table = curve[["backbone", "layer", "own_accuracy"]]
    keys = table[["backbone", "layer"]].itertuples(index=False)
    hits = pd.DataFrame({(name, layer): scores.correct(name, layer, "own") for name, layer in keys})
    return table.assign(duplicates=(~new).sum(), accuracy_without=hits[new].mean().to_numpy())
