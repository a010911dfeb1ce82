"""Accuracies and paired tests between heads, from a run's predictions."""

from dataclasses import asdict, fields

import numpy as np
import pandas as pd

from probebook.chapters.readability.heads import LINEAR
from probebook.chapters.readability.pipeline import probe_name
from probebook.metrics.intervals import proportion
from probebook.metrics.paired import PairedTest, detectable_gain, holm, paired_test
from probebook.metrics.rulings import ruling

VERDICTS = {
    "better": "nonlinear is better",
    "equivalent": "equivalent within the margin",
    "worse": "linear is better",
    "inconclusive": "inconclusive",
}
# The note picks each family's best head on test data; the strict protocol, on validation data.
PICKED_ON = {"untuned": "accuracy", "tuned": "validation_accuracy"}


def correct(predictions: pd.DataFrame, epoch: int, protocol: str, head: str) -> pd.Series:
    """Whether one probe gets each test image right."""
    return predictions[probe_name(epoch, protocol, head)] == predictions["label"]


def head_results(tuning: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    """Each head's test accuracy under both protocols; ``best`` marks the pick of its family."""
    tables = []
    for protocol, criterion in PICKED_ON.items():
        table = tuning[tuning[protocol]].drop(columns=list(PICKED_ON))
        table.insert(0, "protocol", protocol)
        table["family"] = ["linear" if head in LINEAR else "nonlinear" for head in table["head"]]
        table[["accuracy", "low", "high"]] = [
            list(asdict(proportion(correct(predictions, epoch, protocol, head))).values())
            for epoch, head in zip(table["epoch"], table["head"], strict=True)
        ]
        table["best"] = table.index.isin(table.groupby(["epoch", "family"])[criterion].idxmax())
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def paired_tests(
    results: pd.DataFrame, predictions: pd.DataFrame, draws: int, seed: int
) -> pd.DataFrame:
    """Every nonlinear head against logistic regression, and against the best linear head.

    ``p_holm`` adjusts for the heads that meet the same baseline at the same checkpoint.
    """
    rows = []
    for (protocol, epoch), heads in results.groupby(["protocol", "epoch"], sort=False):
        best_linear = heads.query("best and family == 'linear'")["head"].item()
        for against, baseline in (("logistic", "logistic"), ("best linear", best_linear)):
            theirs = correct(predictions, epoch, protocol, baseline)
            for head in heads.query("family == 'nonlinear'").itertuples():
                ours = correct(predictions, epoch, protocol, head.head)
                rows.append(
                    {"protocol": protocol, "epoch": epoch, "head": head.head, "best": head.best}
                    | {"against": against, "baseline": baseline, "baseline_accuracy": theirs.mean()}
                    | asdict(paired_test(ours, theirs, draws=draws, seed=seed))
                )
    table = pd.DataFrame(rows)
    families = table.groupby(["protocol", "epoch", "against"])
    return table.assign(p_holm=families["p_value"].transform(holm))


def verdicts(tests: pd.DataFrame, margin: float) -> pd.DataFrame:
    """The strict comparison: one test a checkpoint, with Holm's correction over the checkpoints.

    ``detectable`` is the gain found with 80% power at Holm's strictest level.
    """
    table = tests.query("protocol == 'tuned' and against == 'best linear' and best")
    table = table.drop(columns=["protocol", "against", "best"]).reset_index(drop=True)
    table["p_holm"] = holm(table["p_value"])
    columns = table[[field.name for field in fields(PairedTest)]]
    paired = [PairedTest(**row) for row in columns.to_dict("records")]
    table["detectable"] = [detectable_gain(test, alpha=0.05 / len(table)) for test in paired]
    table["margin"] = margin
    table["verdict"] = [
        VERDICTS[ruling(test, margin, p_value=p)]
        for test, p in zip(paired, table["p_holm"], strict=True)
    ]
    return table


def from_counts(n01: int, n10: int, n: int) -> PairedTest:
    """The paired test behind published counts, which are all that it depends on."""
    outcomes = np.repeat([1, -1, 0], [n01, n10, n - n01 - n10])
    return paired_test(outcomes >= 0, outcomes <= 0)


def disagreements(predictions: pd.DataFrame, pair: pd.Series) -> pd.DataFrame:
    """The test images that the two heads in a row of ``verdicts`` label differently."""
    table = predictions[["id", "label"]].assign(
        linear=predictions[probe_name(pair["epoch"], "tuned", pair["baseline"])],
        nonlinear=predictions[probe_name(pair["epoch"], "tuned", pair["head"])],
    )
    return table.query("linear != nonlinear")
