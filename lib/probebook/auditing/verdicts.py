"""From held-out predictions to a verdict for each layer, and one for all of them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from probebook.auditing.fitting.crossfit import KINDS, OVERALL, CrossFit, Layer
from probebook.auditing.scores import ACCURACY, Scorer, auroc_columns, metric_of, scorer_of
from probebook.auditing.splits.folds import Plan
from probebook.metrics.intervals import Estimate, as_columns
from probebook.metrics.permutation import permutation_test
from probebook.metrics.rulings import ruling

# A signal counts as found at a p-value of ALPHA, and is still in doubt up to DOUBT. It counts as
# not detected only if the data would have shown a score of CEILING above chance.
ALPHA, DOUBT, CEILING = 0.025, 0.1, 0.1
ABSENT = ("linear", "not_detected")


def judge(fits: CrossFit, plan: Plan, margin: float, seed: int) -> pd.DataFrame:
    """The overall row, then one for each layer. Accuracies are balanced, unless called plain.

    The layers' intervals for the gap hold for all layers at once, by Bonferroni's correction.
    """
    scorer, answers = scorer_of(plan), {key: fits.answers(plan, *key) for key in fits.outputs}
    stacked, truth = np.array(list(answers.values())), scorer.truth
    test = permutation_test(stacked, truth, scorer.units, widening=scorer.widening, seed=seed)
    rows, layers = [], fits.layers()
    # If the test lacks a class, chance depends on how often the heads name it.
    chance = max(scorer.chance(each) for each in stacked)
    for layer in layers:
        row: dict[str, Any] = {"layer": layer, "verdict": None, "chance": chance}
        own = {kind: answers[layer, kind] for kind in KINDS}
        for kind in KINDS:
            column = list(answers).index((layer, kind))
            row |= scorer.test_columns(kind, own[kind], test.p_values[column], test.null[:, column])
        level = 1 - 0.05 / (1 if layer == OVERALL else len(layers) - 1)
        paired = scorer if is_widened({**row, **scorer.metric.tag}) else replace(scorer, widening=1)
        row |= as_columns("gap", paired.gain(own["nonlinear"], own["linear"], level))
        if fits.jackknife[layer, "linear"]:
            row |= _with_fitting(row, scorer, fits, layer, level)
        below = [scorer.is_below_chance(each, chance, len(answers)) for each in own.values()]
        row |= {"examples_needed": None, "below_chance": any(below)}
        for kind in KINDS:
            scores = scorer.scores(fits.outputs[layer, kind][plan.scored])
            row |= auroc_columns(kind, scorer.auroc(scores))
        rows.append(row | dict(scorer.metric.tag) | {"flawed": bool(plan.flaws)})
    return ruled(pd.DataFrame(rows), margin, len(plan.codes))


def is_widened(row: Mapping[str, Any]) -> bool:
    """Whether the interval of the gain allows for cross-fitting.

    That doubles a score's variance where the heads mostly fit noise. Where a linear probe is well
    above chance, the two heads disagree only on the few examples at its boundary, and the luck of
    those examples' own labels outweighs it. A gain in R² has no such boundary.
    """
    return metric_of(row) is not ACCURACY or row["linear_low"] <= row["chance"] + CEILING


def _with_fitting(
    row: Mapping[str, Any], scorer: Scorer, fits: CrossFit, layer: Layer, level: float
) -> dict[str, float]:
    """The row's intervals with the variance of tuning and fitting, from a split's jackknife."""
    scores = {kind: [scorer.score(a).value for a in fits.jackknife[layer, kind]] for kind in KINDS}
    scores["gap"] = list(np.subtract(scores["nonlinear"], scores["linear"]))
    columns: dict[str, float] = {}
    for name, values in scores.items():
        error = float(np.sqrt((len(values) - 1) * np.var(values)))
        if name == "gap":
            found = with_error(lead(row, name), error, level)
        else:
            found = scorer.bounded(with_error(lead(row, name), error))
        columns |= as_columns(name, found) | {f"{name}_fitting_error": error}
    return columns


def with_error(estimate: Estimate, error: float, level: float = 0.95) -> Estimate:
    """An interval that also allows for an independent standard ``error``."""
    value, more = estimate.value, stats.norm.isf((1 - level) / 2) * error
    down, up = np.hypot([value - estimate.low, estimate.high - value], more).tolist()
    return Estimate(value, value - down, value + up)


def ruled(
    table: pd.DataFrame, margin: float, examples: int, control_failed: bool = False
) -> pd.DataFrame:
    """The table of ``judge`` with its verdicts. If the positive control failed, none is absence."""
    rows = table.assign(control_failed=control_failed).to_dict("records")
    rows = [row | {"verdict": decide(row, margin)} for row in rows]
    elsewhere = any(
        row["verdict"] in ("linear", "nonlinear") or row["below_chance"] for row in rows
    )
    if rows[0]["verdict"] == "not_detected" and elsewhere:
        rows[0]["verdict"] = "inconclusive"
    needed = [examples_needed(row, margin, examples) for row in rows]
    return pd.DataFrame(rows).assign(examples_needed=pd.array(needed, dtype="Int64"))


def nonlinear_targets(fits: CrossFit, plan: Plan, margin: float) -> list[dict[str, Any]]:
    """Those of several continuous targets for which the overall linear probe is not enough.

    The nonlinear head's R² and its gain lie above zero, and the gain is not shown to be below the
    margin. The intervals hold for all targets at once, by Bonferroni's correction.
    """
    if plan.targets is None or (count := plan.targets.shape[1]) == 1:
        return []
    everything, level, rows = scorer_of(plan), 1 - 0.05 / count, []
    for target in range(count):
        scorer = replace(everything, truth=everything.truth[:, [target]])
        line, curve = (fits.answers(plan, OVERALL, kind)[:, [target]] for kind in KINDS)
        row = as_columns("gap", scorer.gain(curve, line, level))
        matters = ruling(lead(row, "gap")) == "better" and row["gap_high"] >= margin
        if matters and ruling(scorer.score(curve, level)) == "better":
            rows.append({"target": target} | row | dict(scorer.metric.tag))
    return rows


def is_found(row: Mapping[str, Any], kind: str) -> bool:
    """Whether a head beats chance. The null takes a group's rows as exchangeable, which they may
    not be; the interval does not, so both must agree."""
    return row[f"{kind}_p"] <= ALPHA and ruling(lead(row, kind, row["chance"])) == "better"


def decide(row: Mapping[str, Any], margin: float) -> str:
    """The verdict on one row of ``judge``. A split that leaks allows none."""
    if row.get("flawed"):
        return "inconclusive"
    verdict = by_the_tests(row, margin)
    if verdict in ABSENT and row.get("control_failed"):
        return "inconclusive"
    return "inconclusive" if verdict == "not_detected" and row.get("below_chance") else verdict


def by_the_tests(row: Mapping[str, Any], margin: float) -> str:
    """What the p-values and the intervals say, before the checks on the audit itself."""
    if is_found(row, "linear") and ruling(lead(row, "gap", margin)) == "worse":
        return "linear"
    if is_found(row, "nonlinear") and ruling(lead(row, "gap")) == "better":
        return "nonlinear"
    quiet = all(row[f"{kind}_p"] > DOUBT for kind in KINDS)
    low = all(ruling(lead(row, kind, row["chance"] + CEILING)) == "worse" for kind in KINDS)
    return "not_detected" if quiet and low else "inconclusive"


def lead(row: Mapping[str, Any], name: str, origin: float = 0.0) -> Estimate:
    """How far a quantity lies above ``origin``."""
    return Estimate(*(row[name + end] - origin for end in ("", "_low", "_high")))


def examples_needed(row: Mapping[str, Any], margin: float, examples: int) -> int | None:
    """About how many examples would settle an inconclusive row, if its estimates are right.

    Intervals shrink as ``1 / √n``. Twice the size at which one would just clear its nearest
    threshold gives a power of about 80%. There is no such number if a check failed instead.
    """
    if by_the_tests(row, margin) != "inconclusive" or row.get("below_chance") or row.get("flawed"):
        return None

    def growth(name: str, origin: float, limit: float) -> float:
        half = max(row[f"{name}_high"] - row[name], row[name] - row[f"{name}_low"])
        excess = max(row[name] - origin, 0)
        return 2 * max(half / max(excess, limit - excess), 1) ** 2

    best = max(KINDS, key=row.__getitem__)
    factor = 2.0 if is_found(row, best) else growth(best, row["chance"], CEILING)
    if is_found(row, best) or row[best] - row["chance"] > CEILING / 2:
        factor = max(factor, growth("gap", 0, margin))  # A signal still leaves the second question.
    return int(float(f"{factor * examples:.2g}"))
