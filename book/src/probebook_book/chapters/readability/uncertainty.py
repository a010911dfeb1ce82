"""Coverage and size of conformal sets, from a run's ``conformal_sets.csv.gz``."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from probebook.metrics.intervals import proportion
from probebook.metrics.paired import holm
from probebook.metrics.rulings import ruling


def _columns(sets: pd.DataFrame) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
    for column in sets.filter(like="@"):
        score, _, target = column.partition("@")
        yield {"score": score, "target": float(target)}, sets[column].to_numpy()


def _covered(bits: np.ndarray, labels: pd.Series) -> np.ndarray:
    return (bits >> labels.to_numpy()) & 1 == 1


def conformal_results(sets: pd.DataFrame) -> pd.DataFrame:
    """Coverage with its interval, and set sizes, for each checkpoint, head, score and target."""
    rows = []
    for (epoch, head), part in sets.groupby(["epoch", "head"], sort=False):
        for method, bits in _columns(part):
            sizes, coverage = np.bitwise_count(bits), proportion(_covered(bits, part["label"]))
            rows.append(
                {"epoch": epoch, "head": head}
                | method
                | {"coverage": coverage.value, "low": coverage.low, "high": coverage.high}
                | {"avg_set_size": sizes.mean(), "singleton_rate": (sizes == 1).mean()}
                | {"empty_rate": (sizes == 0).mean()}
            )
    return pd.DataFrame(rows)


def class_coverage(sets: pd.DataFrame, pair: pd.Series) -> pd.DataFrame:
    """Coverage within each class, for the two heads in a row of ``verdicts``."""
    rows = []
    chosen = sets[(sets["epoch"] == pair["epoch"]) & sets["head"].isin(pair[["baseline", "head"]])]
    for (head, label), part in chosen.groupby(["head", "label"]):
        for method, bits in _columns(part):
            coverage = proportion(_covered(bits, part["label"]))
            rows.append(
                {"epoch": pair["epoch"], "head": head, "label": label, "n": len(part)}
                | method
                | {"coverage": coverage.value, "low": coverage.low, "high": coverage.high}
            )
    return pd.DataFrame(rows)


def undercovered(by_class: pd.DataFrame, score: str, target: float) -> pd.DataFrame:
    """The rows of ``class_coverage`` ruled short of ``target``, after Holm's correction."""
    table = by_class[(by_class["score"] == score) & (by_class["target"] == target)]
    rows = list(table.itertuples())
    tests = [stats.binomtest(round(row.coverage * row.n), row.n, target) for row in rows]
    rulings = [
        ruling((row.low - target, row.high - target), p_value=p_value)
        for row, p_value in zip(rows, holm([test.pvalue for test in tests]), strict=True)
    ]
    return table[[each == "worse" for each in rulings]]


def doubt(predictions: pd.DataFrame, sets: pd.DataFrame, pair: pd.Series) -> pd.DataFrame:
    """How often the linear head is in doubt, by whether the tuned heads ``disagree`` on an image.

    It is in doubt where its LAC set at the highest target is not one label. ``pair`` is a row of
    ``verdicts``.
    """
    own = sets[(sets["epoch"] == pair["epoch"]) & (sets["head"] == pair["baseline"])]
    lac = {method["target"]: bits for method, bits in _columns(own.filter(like="lac@"))}
    doubted = pd.Series(np.bitwise_count(lac[max(lac)]) != 1)
    answers = predictions.set_index("id").filter(like=f"epoch{pair['epoch']}.tuned.").loc[own["id"]]
    disagree = answers.ne(answers.iloc[:, 0], axis=0).any(axis=1).to_numpy()
    rows = [(key, len(part), proportion(part)) for key, part in doubted.groupby(disagree)]
    return pd.DataFrame(rows, columns=["disagree", "n", "share"])


def conformal_examples(sets: pd.DataFrame, count: int = 10) -> pd.DataFrame:
    """The sets of ``count`` evaluation images, evenly spaced, as text, at the lowest target."""
    ids = sets["id"].unique()
    part = sets[sets["id"].isin(ids[:: max(1, len(ids) // count)][:count])]
    examples = pd.concat(
        part[["epoch", "head", "id", "label"]].assign(**method, members=list(map(_members, bits)))
        for method, bits in _columns(part)
    )
    return examples[examples["target"] == examples["target"].min()]


def _members(bits: int) -> str:
    return "{" + " ".join(str(k) for k in range(int(bits).bit_length()) if bits >> k & 1) + "}"
