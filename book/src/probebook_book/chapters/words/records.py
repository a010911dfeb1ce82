"""The files in which the costly steps leave their records, and how they are read."""

from itertools import product

import numpy as np
import pandas as pd

from probebook.storage.runs import Run

BACKBONES = ("pretrained", "random")
PREDICTIONS, WORDS = "predictions.csv.gz", "words.csv.gz"
PROBES, TUNING = "probes.safetensors", "tuning.csv"
CONTROL_HITS, CODE_LENGTHS = "control_hits.safetensors", "code_lengths.csv"
SAVED_BITS, LOG_LOSSES = "saved_bits.csv.gz", "log_losses.csv"
Cell = tuple[str, int]


def cells(run: Run) -> list[Cell]:
    """Each backbone with each of its probed layers."""
    return list(product(BACKBONES, run.config["model"]["layers"]))


def name_of(backbone: str, layer: int) -> str:
    """Its column in the predictions, and the start of its arrays' names."""
    return f"{backbone}.layer{layer}"


def correct(run: Run) -> pd.DataFrame:
    """Whether each probe, and the most frequent tag, gets each test word right."""
    predictions = run.table(PREDICTIONS, as_text=True)
    return predictions.drop(columns=["id", "label"]).eq(predictions["label"], axis=0)


def control_hits(run: Run) -> dict[tuple[str, int, str], np.ndarray]:
    """For each backbone, layer and probe, ones and zeros of shape (tasks, test words)."""
    packed, count = run.arrays(CONTROL_HITS), run.config["data"]["words"]["test"]
    return {
        (*cell, probe): np.unpackbits(packed[f"{name_of(*cell)}.{probe}"], 1, count).astype(np.int8)
        for cell, probe in product(cells(run), run.config["probes"])
    }
