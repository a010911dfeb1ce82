"""From each scored text's answers to a verdict, for each layer and for all of them."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from probebook.metrics.intervals import Estimate, as_columns, balanced_mean
from probebook.metrics.paired import FewGroupsWarning, paired_test
from probebook.metrics.rulings import ruling

USED, NO_EFFECT, INCONCLUSIVE = "used", "no_effect", "inconclusive"
ALPHA = 0.05
KEPT = 0.25  # A concept is gone if a fresh probe keeps at most this share of its lead over chance.
ENOUGH = 20  # groups of one class within one label, to show that the class can be read there
# Why a layer is inconclusive.
AT_CHANCE = "the unedited model is not above chance"
UNREADABLE = "no linear probe reads the concept"
ONLY_COSTLY = "erasure costs, but no linear probe reads the concept"
ONLY_LABEL = "erasure costs, but no linear probe reads the concept within each label"
BYPASSED = "the text also reaches the answer by a path that the eraser does not touch"
NOT_GONE = "the eraser left the concept readable"
HELPS = "erasure improves the answers"
FRAGILE = "erasure costs, but not clearly more than the controls"
STRENGTH = "erasure costs, but reversing the concept does not cost as much"
TOO_WIDE = "the cost's interval reaches beyond the margin"
_PASSES = ("unedited", "erased", "random", "shuffled", "mirrored")
# Each is the first pass's gain over the second.
_COMPARED = {
    "cost": ("unedited", "erased"),
    "over_random": ("random", "erased"),
    "over_shuffled": ("shuffled", "erased"),
    "mirror_cost": ("unedited", "mirrored"),
    "over_mirrored": ("mirrored", "erased"),
}


def judge(answers: pd.DataFrame, margin: float, bypassed: Collection[int] = ()) -> pd.DataFrame:
    """A row for each layer. By Bonferroni's rule, a column's intervals hold for all layers at once.

    ``cost_alone`` is the cost with a plain 95% interval. An overall ``no_effect`` needs that to lie
    within the margin at every layer, so more layers give it no further chance to be wrong.

    Accuracies are balanced, so that a rare class counts as much as a common one. Erasure at a
    ``bypassed`` layer leaves the model another copy of the text, so it cannot show ``no_effect``.
    """
    level = 1 - ALPHA / answers["layer"].nunique()
    rows = []
    for layer, texts in answers.groupby("layer"):
        measured = _behaviour(texts, level) | _probes(texts, level)
        measured |= as_columns("within_labels", _lead_within_labels(texts, level))
        measured["bypassed"] = layer in bypassed
        verdict, reason = decide(measured, margin)
        rows.append({"layer": layer, "verdict": verdict, "reason": reason} | measured)
    return pd.DataFrame(rows)


def decide(row: Mapping[str, Any], margin: float) -> tuple[str, str]:
    """One layer's verdict, and the reason if it is inconclusive."""
    if row["unedited_low"] <= row["chance"]:
        return INCONCLUSIVE, AT_CHANCE
    intervals = {name: (row[f"{name}_low"], row[f"{name}_high"]) for name in _COMPARED}
    positive = {name for name, interval in intervals.items() if ruling(interval) == "better"}
    costly = positive >= {"cost", "over_random", "over_shuffled"}
    if row["before_low"] <= row["probe_chance"]:
        return INCONCLUSIVE, ONLY_COSTLY if costly else UNREADABLE
    if costly and row["within_labels_low"] <= 0:
        return INCONCLUSIVE, ONLY_LABEL
    if costly:
        # A model may need a direction's strength and not its sign, if only through a LayerNorm.
        sign_matters = "mirror_cost" in positive and "over_mirrored" not in positive
        return (USED, "") if sign_matters else (INCONCLUSIVE, STRENGTH)
    small = ruling((row["cost_alone_low"], row["cost_alone_high"]), margin) == "equivalent"
    if not small and (cost := ruling(intervals["cost"])) != "inconclusive":
        return INCONCLUSIVE, FRAGILE if cost == "better" else HELPS
    if row["bypassed"]:
        return INCONCLUSIVE, BYPASSED
    if not row["gone"]:
        return INCONCLUSIVE, NOT_GONE
    return (NO_EFFECT, "") if small else (INCONCLUSIVE, TOO_WIDE)


def overall(layers: pd.DataFrame) -> str:
    """``used`` at any layer, or ``no_effect`` at every layer that had something to erase."""
    verdicts = set(layers["verdict"][layers["reason"] != UNREADABLE])
    if USED in verdicts:
        return USED
    return NO_EFFECT if verdicts == {NO_EFFECT} else INCONCLUSIVE


def _behaviour(texts: pd.DataFrame, level: float) -> dict[str, Any]:
    labels = texts["label"].to_numpy()
    right = {name: texts[name].to_numpy() == labels for name in _PASSES}
    row: dict[str, Any] = {"chance": 1 / len(set(labels))}
    row |= as_columns("unedited", _share(right["unedited"], texts, "label", 1 - ALPHA))
    for name in _PASSES[1:]:
        row[name] = _share(right[name], texts, "label", level).value
    for name, (first, second) in _COMPARED.items():
        row |= as_columns(name, _gain(right[first], right[second], texts, level))
    row |= as_columns("cost_alone", _gain(right["unedited"], right["erased"], texts, 1 - ALPHA))
    changed = (texts["erased"] != texts["unedited"]).to_numpy()
    return row | as_columns("changed", _share(changed, texts, "concept", level))


def _probes(texts: pd.DataFrame, level: float) -> dict[str, Any]:
    chance, found = 1 / texts["concept"].nunique(), {}
    for name in ("before", "after", "nonlinear", "next", "last"):
        guesses = texts.get(f"probe_{name}")
        if guesses is not None and guesses.notna().all():
            hits = guesses.to_numpy(int) == texts["concept"].to_numpy()
            found[name] = _share(hits, texts, "concept", level)
    allowed = KEPT * (found["before"].value - chance)

    def reads(name: str) -> bool:
        return name in found and found[name].low > chance and found[name].value > chance + allowed

    row: dict[str, Any] = {"probe_chance": chance}
    for name in ("before", "after"):
        row |= as_columns(name, found[name])
    row |= {n: found[n].value if n in found else np.nan for n in ("nonlinear", "next", "last")}
    return row | {
        "gone": abs(found["after"].value - chance) <= allowed,
        "nonlinear_reads": reads("nonlinear"),
        "returns": reads("next") or reads("last"),
    }


def _lead_within_labels(texts: pd.DataFrame, level: float) -> Estimate:
    """The probe's lead over chance among texts of one label, for the label where it is least sure.

    A concept that only goes with the label seems readable, and its eraser removes the label. But
    it has no lead here. A class that is rare within a label is passed over, unless that leaves
    nothing to compare. If the label settles the concept, the lead is NaN.
    """
    sizes = texts.groupby(["label", "concept"])["group"].transform("nunique")
    for compared in (texts[sizes >= ENOUGH], texts):
        by_label = [rows for _, rows in compared.groupby("label")]
        leads = [_lead(rows, level) for rows in by_label if rows["concept"].nunique() > 1]
        if leads:
            return min(leads, key=lambda lead: lead.low)
    return Estimate(np.nan, np.nan, np.nan)


def _lead(texts: pd.DataFrame, level: float) -> Estimate:
    """A guess of a class that these texts lack has no chance to be right."""
    guesses, concept = texts["probe_before"].to_numpy(int), texts["concept"].to_numpy()
    chance = np.isin(guesses, concept) / len(set(concept))
    units = pd.factorize(texts["group"])[0]
    return balanced_mean((guesses == concept) - chance, concept, units, level=level)


def _gain(right: np.ndarray, other: np.ndarray, texts: pd.DataFrame, level: float) -> Estimate:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FewGroupsWarning)  # The result has a warning of its own.
        test = paired_test(right, other, texts["group"], level=level, labels=texts["label"])
    return Estimate(test.delta, test.low, test.high)


def _share(hits: np.ndarray, texts: pd.DataFrame, balanced_by: str, level: float) -> Estimate:
    units = pd.factorize(texts["group"])[0]
    share = balanced_mean(hits.astype(float), texts[balanced_by].to_numpy(), units, level=level)
    return Estimate(share.value, max(share.low, 0), min(share.high, 1))
