"""The warnings that the heads' answers give. Those on the split are its plan's ``flaws``."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from probebook.auditing.fitting.crossfit import KINDS
from probebook.auditing.scores import scorer_of
from probebook.auditing.splits.folds import Plan
from probebook.auditing.wording import BASELINES, scored
from probebook.inputs.examples import Examples
from probebook.inputs.places import listed

# Tails are heavy if one row in a hundred holds this share of a sum of squares.
HEAVY = 0.5


def heavy_tails(targets: np.ndarray, predicted: np.ndarray) -> list[str]:
    """A warning if a few rows decide R², through their targets or the linear probe's errors."""
    deviations, errors = (targets - targets.mean(axis=0)) ** 2, (targets - predicted) ** 2
    costly = errors.sum(axis=0) > 0.1 * deviations.sum(axis=0)
    if (share := _tail_share(deviations)) > HEAVY:
        what, advice = "a target's variance", "or audit the target's logarithm or ranks"
    elif (share := _tail_share(errors * costly)) > HEAVY:
        what, advice = "the linear probe's squared error", "and their features"
    else:
        return []
    return [
        f"Heavy tails: one example in a hundred holds {share:.0%} of {what}, so R² says little "
        f"about the others. Check the most extreme examples, {advice}."
    ]


def _tail_share(squares: np.ndarray) -> float:
    """The largest share of a column's total that one row in a hundred holds."""
    top = np.sort(squares, axis=0)[-math.ceil(len(squares) / 100) :]
    return float((top.sum(axis=0) / squares.sum(axis=0).clip(min=1e-300)).max())


def below_chance(
    plan: Plan, verdicts: pd.DataFrame, baselines: Mapping[str, np.ndarray], examples: Examples
) -> list[str]:
    """The warning, if any, that a head or a baseline is far below chance."""
    chance, rows = verdicts["chance"].iloc[0], verdicts.query("below_chance").to_dict("records")
    low = [
        BASELINES[name]
        for name, answers in baselines.items()
        if scorer_of(plan).is_below_chance(answers[plan.scored], chance, len(baselines))
    ]
    if rows:
        row, kind = min(((r, k) for r in rows for k in KINDS), key=lambda pair: pair[0][pair[1]])
        what = f"a {kind} head has {scored(row, kind)}"
        if plan.targets is not None:
            what = "a head's predictions fall as the targets rise"
    elif low:
        what = f"the baseline, {' and '.join(low)}, does worse than guessing"
    else:
        return []
    warning = (
        f"Far below chance: {what}. Most likely, near-identical examples with different labels, "
        "such as contrast pairs, fall on both sides of a split. Give each pair one group, with "
        "--group (in Python, groups=). Otherwise the test examples follow another rule than the "
        "training ones."
    )
    if columns := dict(examples.possible_groups):
        warning += f" The group may be in the file already: {listed(columns)}."
    return [warning]
