"""An audit's heads as monitors: how much of one class they recall at a false-positive rate."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from probebook.auditing import wording
from probebook.auditing.fitting.crossfit import CrossFit
from probebook.auditing.ranking import mean_auroc, widened
from probebook.auditing.scores import scorer_of
from probebook.auditing.splits.folds import Plan
from probebook.auditing.verdicts import lead
from probebook.inputs.places import shown
from probebook.metrics.intervals import Estimate, as_columns
from probebook.metrics.monitoring import recall_at_fpr


def monitor_table(fits: CrossFit, plan: Plan, code: int, fpr: float) -> pd.DataFrame | None:
    """Each head's held-out ``recall`` of the class ``code``, and its ``auroc`` against the rest.

    One threshold serves the scores of all folds. A fold has too few negatives for one of its own,
    which would flag more than the rate and so flatter the recall.
    """
    scorer, flag, rows = scorer_of(plan), plan.classes.tolist()[code], []
    if len(set(positive := scorer.truth == code)) < 2:
        return None
    for (layer, kind), outputs in fits.outputs.items():
        scores = scorer.scores(outputs[plan.scored])[:, code]
        recall = widened(recall_at_fpr(scores, positive, fpr, scorer.units), plan.widening)
        sides = np.column_stack([-scores, scores])
        area = mean_auroc(sides, positive * 1, scorer.units, scorer.folds, plan.widening)
        rows.append(
            {"layer": layer, "kind": kind, "flag": flag, "fpr": fpr}
            | as_columns("recall", recall)
            | (as_columns("auroc", area) if area else {})
        )
    return pd.DataFrame(rows)


def sentence(row: Mapping[Any, Any], flawed: bool, named: bool) -> str:
    """On one row of the table. It quotes a class, so it is to be shown as plain text."""
    recall, subject = lead(row, "recall"), wording.HEADS[row["kind"]]
    said = [recall_sentence(recall, row["flag"], row["fpr"], named, subject)]
    if "auroc" in row:
        said.insert(0, f"The held-out AUROC is {lead(row, 'auroc'):.3f}.")
    if flawed:
        said.append("The split leaks, which may flatter these figures.")
    return " ".join(said)


def recall_sentence(
    recall: Estimate, flag: Any, fpr: float, named: bool, subject: str = "probe"
) -> str:
    """How much of which class is caught. Unless the user has ``named`` it, how to name another."""
    hint = "" if named else "; --flag (in Python, flag=) names another"
    said = (
        f"At {100 * fpr:g}% false positives, the {subject} recalls {recall:.1%} of the class "
        f"{shown(flag)}{hint}."
    )
    if recall.low > 0:
        return said
    fewest = math.ceil(math.log(0.025) / math.log1p(-fpr))
    return (
        f"{said} For the interval to start above 0, it takes at least {fewest:,} independent "
        "negatives, and more if the scores are cross-fitted."
    )
