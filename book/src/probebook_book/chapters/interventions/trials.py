"""Put questions with known answers to ``intervene``, and count its mistakes."""

import tempfile
from typing import Any

import numpy as np
import pandas as pd

from probebook.interventions.result import Intervention
from probebook.interventions.verdicts import INCONCLUSIVE, NO_EFFECT, USED
from probebook.metrics.intervals import proportion
from probebook_book.chapters.interventions.kinds import KINDS, draw_question
from probebook_book.chapters.interventions.networks import build_network

TOLERATED = 0.05  # of each kind's trials may be wrong without a warning
POWER = {("used", USED): 0.9, ("unused", NO_EFFECT): 0.8}  # the least share of these verdicts
# Each kind of warning, by words that only it has.
WARNINGS = {
    "correlated": "correlated with the labels",
    "nonlinear": "a nonlinear probe still reads",
    "returns": "the concept returns",
    "reversal": "reversing the concept costs",
    "sways": "may sway the model",
    "few_groups": "independent groups",
}


def trial(name: str, draw: int, margin: float, seed: int) -> dict[str, Any]:
    """One of the page's trials by itself, so that it can be checked."""
    from probebook.interventions.pipeline import intervene

    question = draw_question(KINDS[name], np.random.default_rng([seed, draw, *name.encode()]))
    with tempfile.TemporaryDirectory() as folder:
        model = build_network(KINDS[name].rule, folder)
        result = intervene(model=model, **question, margin=margin, seed=draw, device="cpu")
    return trial_row(name, draw, result)


def trial_row(name: str, draw: int, result: Intervention) -> dict[str, Any]:
    """The verdict on one draw of one of ``KINDS``, its warnings, and some numbers."""
    warnings = " ".join(result.warnings)
    means = result.tables["layers"][["unedited", "cost", "before", "after"]].mean()
    row = {"kind": name, "draw": draw, "verdict": result.verdict}
    return row | {kind: words in warnings for kind, words in WARNINGS.items()} | means.to_dict()


def rates(trials: pd.DataFrame) -> pd.DataFrame:
    """For each kind and outcome, its share of the trials with Wilson's interval."""
    rows = []
    for name, drawn in trials.groupby("kind", sort=False):
        outcomes = {each: drawn["verdict"] == each for each in (USED, NO_EFFECT, INCONCLUSIVE)}
        outcomes["warned"] = drawn[list(WARNINGS)].any(axis=1)
        wrong = outcomes[NO_EFFECT if KINDS[str(name)].used else USED]
        outcomes["wrong_without_warning"] = wrong & ~outcomes["warned"]
        for outcome, hits in outcomes.items():
            about = {"kind": name, "outcome": outcome, "count": hits.sum(), "draws": len(hits)}
            rows.append(about | vars(proportion(hits)))
    return pd.DataFrame(rows)
