"""The files in which the page's steps leave their records, and how they are read."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from probebook.metrics.codelength import CodeLength
from probebook.metrics.conditional import ConditionalInformation
from probebook.metrics.control import Selectivity
from probebook.metrics.intervals import as_columns
from probebook.probes.selection import Selection
from probebook.storage.runs import CONFIG, Run
from probebook_book.chapters.words.settings import WordsSettings
from probebook_book.runner.records import Record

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


def describe_model(settings: WordsSettings) -> dict[str, Any]:
    """The entry ``model`` of a run's ``config.json``."""
    from probebook.backbones.precision import usable_precision
    from probebook.backbones.resumption import check_layers
    from probebook.backbones.text_model import open_model

    model = open_model(settings.model)
    return {
        "revision": model.revision,
        "layers": sorted({0, *check_layers(model, settings.layers)}),
        "precision": usable_precision(settings.precision, settings.device, settings.scheduler),
    }


def of_dictionary(test_words: pd.DataFrame) -> Record:
    """The labels and the most frequent tags start the predictions. The rest describes the words."""
    return {
        PREDICTIONS: dict(test_words[["id", "label", "most_frequent"]]),
        WORDS: test_words.drop(columns=["label", "most_frequent"]),
    }


def of_tagger(backbone: str, layer: int, chosen: Selection, said: np.ndarray) -> Record:
    """The chosen probe, the scores that chose it, and what it ``said`` of the test words."""
    name, probe = name_of(backbone, layer), chosen.probe
    tuning = [
        {"C": C, "validation_accuracy": score, "chosen": chosen.best == C}
        for C, score in chosen.scores.items()
    ]
    weights = {f"{name}.coef": probe.coef_, f"{name}.intercept": probe.intercept_}
    return {
        PREDICTIONS: {name: said},
        TUNING: _rows(backbone, layer, tuning),
        PROBES: {key: each.astype(np.float32) for key, each in weights.items()},
    }


def of_controls(backbone: str, layer: int, results: Mapping[str, Selectivity]) -> Record:
    """As one bit each, whether a probe gets a test word right in each task."""
    hits = {
        f"{name_of(backbone, layer)}.{probe}": np.packbits(np.array(result.correct), axis=1)
        for probe, result in results.items()
    }
    return {CONTROL_HITS: hits, CONFIG: {"probes": list(results)}}


def of_codes(backbone: str, layer: int, codes: Mapping[tuple[str, str], CodeLength]) -> Record:
    """The length of each code, by probe and task."""
    rows = []
    for (probe, task), code in codes.items():
        assert code.bits_interval and code.compression_interval
        rows.append(
            {"probe": probe, "task": task, "baseline_bits": code.baseline_bits}
            | as_columns("bits", code.bits_interval)
            | as_columns("compression", code.compression_interval)
        )
    return {CODE_LENGTHS: _rows(backbone, layer, rows)}


def of_conditional(
    backbone: str, layer: int, found: ConditionalInformation, sentence: np.ndarray
) -> Record:
    """Both log-losses, and the bits saved on each sentence. Each test word has its ``sentence``."""
    saved = np.bincount(pd.factorize(sentence)[0], found.saved).round(4)
    losses = {"baseline_bits": found.baseline_bits, "joint_bits": found.joint_bits}
    return {
        SAVED_BITS: {"sentence": range(len(saved)), name_of(backbone, layer): saved},
        LOG_LOSSES: _rows(backbone, layer, [losses]),
    }


def _rows(backbone: str, layer: int, rows: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame({"backbone": backbone, "layer": layer} | row for row in rows)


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
