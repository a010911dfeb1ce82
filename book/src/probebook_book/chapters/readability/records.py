"""How a readability run names and keeps its checkpoints, its heads and their sets."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from probebook.probes.selection import first_best
from probebook.storage.runs import Run
from probebook_book.datasets.images import Images
from probebook_book.runner.records import Record

PREDICTIONS, SETS = "predictions.csv.gz", "conformal_sets.csv.gz"
WEIGHTS = "linear_heads.safetensors"
Candidate = tuple[str, str]  # a head and its setting


def checkpoint_file(epoch: int) -> str:
    """Where a run keeps the backbone's weights."""
    return f"checkpoints/epoch-{epoch:02}.safetensors"


def probe_name(epoch: int, protocol: str, head: str) -> str:
    """A probe's column in the predictions, and the prefix of its weights."""
    return f"epoch{epoch}.{protocol}.{head}"


def tuned_candidates(scores: Mapping[Candidate, float]) -> dict[str, Candidate]:
    """Of each head, the candidate that is best on the validation images."""
    heads = dict.fromkeys(head for head, _ in scores)
    return {head: first_best({k: v for k, v in scores.items() if k[0] == head}) for head in heads}


def tuning_table(
    epoch: int, scores: Mapping[Candidate, float], untuned: Mapping[str, str]
) -> pd.DataFrame:
    """Every candidate's validation accuracy, and the protocols that keep it."""
    tuned = tuned_candidates(scores)
    rows = [
        (epoch, head, setting, score, setting == untuned[head], (head, setting) == tuned[head])
        for (head, setting), score in scores.items()
    ]
    columns = ["epoch", "head", "setting", "validation_accuracy", "untuned", "tuned"]
    return pd.DataFrame(rows, columns=columns)


def linear_weights(probe: Pipeline, temperature: float) -> dict[str, np.ndarray]:
    """The scores are ``((z - mean) / scale) coefᵀ + intercept``."""
    scaler, classifier = probe
    return {
        "mean": scaler.mean_,
        "scale": scaler.scale_,
        "coef": classifier.coef_,
        "intercept": classifier.intercept_,
        "temperature": np.array([temperature]),
    }


def linear_head(run: Run, probe: str) -> list[np.ndarray]:
    """The mean, scale, coef and intercept that a run has stored under a ``probe_name``."""
    weights = run.arrays(WEIGHTS)
    return [weights[f"{probe}.{key}"] for key in ("mean", "scale", "coef", "intercept")]


@dataclass(frozen=True)
class Heads:
    """What is kept of one checkpoint's fitted heads: test probabilities, and linear weights."""

    tuning: pd.DataFrame
    classes: np.ndarray
    probs: dict[Candidate, np.ndarray]
    weights: dict[Candidate, dict[str, np.ndarray]]

    @property
    def tuned(self) -> dict[str, np.ndarray]:
        """The probabilities of each head's tuned setting."""
        rows = self.tuning.query("tuned").itertuples()
        return {row.head: self.probs[row.head, row.setting] for row in rows}

    def record(self, test: Images) -> Record:
        """The validation scores, and the kept heads' answers on ``test`` and their weights."""
        predictions, weights = {"id": test.ids, "label": test.labels}, dict[str, np.ndarray]()
        for row in self.tuning.itertuples():
            candidate = row.head, row.setting
            for protocol in (each for each in ("untuned", "tuned") if getattr(row, each)):
                name = probe_name(row.epoch, protocol, row.head)
                predictions[name] = self.classes[self.probs[candidate].argmax(axis=1)]
                weights |= {f"{name}.{k}": v for k, v in self.weights.get(candidate, {}).items()}
        return {"tuning.csv": self.tuning, PREDICTIONS: predictions, WEIGHTS: weights}


def sets_table(
    epoch: int, head: str, images: Images, sets: Mapping[tuple[str, float], np.ndarray]
) -> pd.DataFrame:
    """Column ``SCORE@COVERAGE`` holds each set as a number: bit k says if class k is in it."""
    table = {"epoch": epoch, "head": head, "id": images.ids, "label": images.labels}
    for (score, target), members in sets.items():
        table[f"{score}@{target}"] = members @ (1 << np.arange(members.shape[1]))
    return pd.DataFrame(table)
