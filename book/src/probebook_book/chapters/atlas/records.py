"""What the atlas stores of each concept, and of each concept in each model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from probebook.auditing.result import Audit
from probebook.metrics.paired import PairedTest
from probebook.scanning.result import Scan
from probebook.storage.runs import Run
from probebook_book.chapters.atlas.samples import Sample
from probebook_book.runner.records import Record

CONCEPTS, SCANS, AUDITS = "concepts.csv", "scans.csv.gz", "audits.csv"
ANSWERS, SPLITS, REPEATS = "answers.safetensors", "splits.csv", "repeats.csv"
KEYS = ["concept", "model"]
_FLAGS = ["scored", "label", "linear", "nonlinear", "tfidf"]
_NAMES = {*KEYS, "family", "kind", "question"}
_REPEATS = ["verdict", "gap", "gap_low", "gap_high", "unused", "gain", "gain_low", "gain_high"]


def of_sample(sample: Sample) -> Record:
    """What a concept is, and how many texts it has."""
    concept = sample.concept
    row: dict[str, Any] = {"concept": concept.name, "family": concept.family, "kind": concept.kind}
    parts = {name: len(getattr(sample, name).y) for name in ("scan", "audit", "unused")}
    return {CONCEPTS: pd.DataFrame([row | {"question": concept.question} | sample.counts | parts])}


def of_pair(
    sample: Sample,
    model: str,
    found: Scan,
    result: Audit,
    tfidf: np.ndarray,
    splits: list[dict[str, float]],
    repeat: tuple[Audit, PairedTest | None] | None,
) -> Record:
    """All that was seen of a concept in a model. A ``repeat`` has its gain on the unused texts."""
    keys, best = {"concept": sample.concept.name, "model": model}, found.best.iloc[0]
    choice = {"pooling": best["model"], "layer": best["layer"], "scan_score": best["score"]}
    overall = result.verdicts.iloc[0].drop("layer").to_dict() | {"reach": result.reach}
    cells = found.table.rename(columns={"model": "pooling"})

    def keyed(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(**keys)[[*keys, *table]]

    return {
        SCANS: keyed(cells[["pooling", "layer", "score", "validation_loss"]]),
        AUDITS: keyed(pd.DataFrame([choice | overall])),
        ANSWERS: _packed(result, tfidf, _key(**keys)),
        SPLITS: keyed(pd.DataFrame(splits).rename_axis("draw").reset_index()),
        REPEATS: keyed(pd.DataFrame([_repeated(*repeat)] if repeat else [], columns=_REPEATS)),
    }


def table(run: Run, file: str) -> pd.DataFrame:
    """A record whose names stay text, even if a reader's concept is called ``1`` or ``NA``."""
    typed, as_text = run.table(file), run.table(file, as_text=True)
    return typed.assign(**{name: as_text[name] for name in typed if name in _NAMES})


def answers(arrays: Mapping[str, np.ndarray], concept: str, model: str) -> pd.DataFrame:
    """A row for each audited text: its ``unit``, whether it is ``scored``, and the classes."""
    key = _key(concept, model)
    units = arrays[f"{key} | units"]
    flags = np.unpackbits(arrays[f"{key} | flags"], axis=1, count=len(units))
    return pd.DataFrame(flags.T, columns=_FLAGS).astype({"scored": bool}).assign(unit=units)


def _key(concept: str, model: str) -> str:
    return f"{concept} | {model}"


def _packed(result: Audit, tfidf: np.ndarray, key: str) -> dict[str, np.ndarray]:
    said = result.predictions
    flags = [said[name] for name in ("scored", "label", "overall.linear", "overall.nonlinear")]
    return {
        f"{key} | flags": np.packbits(np.array([*flags, tfidf], bool), axis=1),
        f"{key} | units": said["unit"].to_numpy(np.min_scalar_type(said["unit"].max())),
    }


def _repeated(result: Audit, test: PairedTest | None) -> dict[str, Any]:
    row = result.verdicts.iloc[0][["verdict", "gap", "gap_low", "gap_high"]].to_dict()
    if test is None:
        return row | {"unused": 0}
    return row | {
        "unused": test.n,
        "gain": test.delta,
        "gain_low": test.low,
        "gain_high": test.high,
    }
