"""Accuracies and paired tests between heads, from a run's predictions."""

from dataclasses import astuple

import numpy as np
import pandas as pd

from probebook.metrics.intervals import proportion
from probebook.metrics.paired import PairedTest, detectable_gain, holm, paired_test
from probebook.metrics.rulings import ruling
from probebook.probes.selection import first_best
from probebook_book.chapters.readability.records import probe_name
from probebook_book.chapters.readability.settings import LINEAR

VERDICTS = {
    "better": "nonlinear is better",
    "equivalent": "equivalent within the margin",
    "worse": "linear is better",
    "inconclusive": "inconclusive",
}
# The note picks each family's best head on test data; the strict protocol, on validation data.
PICKED_ON = {"untuned": "accuracy", "tuned": "validation_accuracy"}
_STRICT = "protocol == 'tuned' and against == 'best linear' and best"


def correct(predictions: pd.DataFrame, epoch: int, protocol: str, head: str) -> pd.Series:
    """Whether one probe gets each test image right."""
    return predictions[probe_name(epoch, protocol, head)] == predictions["label"]


def head_results(tuning: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    """Each head's test accuracy under both protocols; ``best`` marks the pick of its family."""
    tables = []
    for protocol, criterion in PICKED_ON.items():
        table = tuning[tuning[protocol]].drop(columns=list(PICKED_ON))
        table.insert(0, "protocol", protocol)
        hits = [correct(predictions, row.epoch, protocol, row.head) for row in table.itertuples()]
        tables.append(scored_heads(table, hits, "epoch", criterion))
    return pd.concat(tables, ignore_index=True)


def scored_heads(
    heads: pd.DataFrame, hits: list[pd.Series], stage: str, criterion: str
) -> pd.DataFrame:
    """Add each head's accuracy, and mark its family's ``best`` by ``criterion`` at each stage."""
    table = heads.assign(family=np.where(heads["head"].isin(LINEAR), "linear", "nonlinear"))
    table[["accuracy", "low", "high"]] = [astuple(proportion(each)) for each in hits]
    families = table.groupby([stage, "family"])[criterion]
    table["best"] = table.index.isin([first_best(scores.to_dict()) for _, scores in families])
    return table


def pairs(results: pd.DataFrame) -> pd.DataFrame:
    """Every nonlinear head against logistic regression, and against the best linear head."""
    rows = []
    for (protocol, epoch), heads in results.groupby(["protocol", "epoch"], sort=False):
        accuracy = heads.set_index("head")["accuracy"]
        best_linear = heads.query("best and family == 'linear'")["head"].item()
        for against, baseline in (("logistic", "logistic"), ("best linear", best_linear)):
            for row in heads.query("family == 'nonlinear'").itertuples():
                rows.append(
                    (protocol, epoch, row.head, row.best, against, baseline, accuracy[baseline])
                )
    columns = ["protocol", "epoch", "head", "best", "against", "baseline", "baseline_accuracy"]
    return pd.DataFrame(rows, columns=columns)


def best_pairs(results: pd.DataFrame) -> pd.DataFrame:
    """By epoch, the tuned nonlinear ``head`` and linear ``baseline`` that validation picks."""
    return pairs(results).query(_STRICT).reset_index(drop=True)


def verdict_table(strict: pd.DataFrame, margin: float) -> pd.DataFrame:
    """The strict tests with their ``ruling`` in words, and the gain that each could have found.

    ``detectable`` is the gain found with 80% power at Holm's strictest level.
    """
    table = strict.drop(columns=["protocol", "against", "best"], errors="ignore")
    table = table.reset_index(drop=True)
    alpha = 0.05 / len(table)
    table["detectable"] = [detectable_gain(test, alpha) for test in table.itertuples()]
    table["margin"] = margin
    table["verdict"] = table.pop("ruling").map(VERDICTS)
    return table


def paired_tests(results: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    """The test of each of ``pairs``, with Holm's correction over the heads of one baseline."""
    table, outcomes = pairs(results), []
    for pair in table.itertuples():
        ours = correct(predictions, pair.epoch, pair.protocol, pair.head)
        theirs = correct(predictions, pair.epoch, pair.protocol, pair.baseline)
        outcomes.append(paired_test(ours, theirs))
    table = table.join(pd.DataFrame(outcomes))
    families = table.groupby(["protocol", "epoch", "against"])
    return table.assign(p_holm=families["p_value"].transform(holm))


def verdicts(tests: pd.DataFrame, margin: float) -> pd.DataFrame:
    """The chapter's ``verdicts.csv``, recomputed for ``verify`` and the scorecard."""
    return ruled(tests.query(_STRICT), margin)


def ruled(strict: pd.DataFrame, margin: float) -> pd.DataFrame:
    """The ``verdict_table`` of these tests, with Holm's correction over all of them."""
    strict = strict.assign(p_holm=holm(strict["p_value"]))
    strict["ruling"] = [ruling(test, margin, p_value=test.p_holm) for test in strict.itertuples()]
    return verdict_table(strict, margin)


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
