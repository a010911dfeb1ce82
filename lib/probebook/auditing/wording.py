"""Say what an audit found and how, in plain sentences that quote nothing of the user's."""

from collections.abc import Mapping
from typing import Any

from probebook.auditing import evidence
from probebook.auditing.crossfit import KINDS
from probebook.auditing.folds import Plan
from probebook.auditing.heads import landmark_count
from probebook.auditing.verdicts import is_found, raised_lead
from probebook.probes import network


def interval(row: Mapping[str, Any], name: str, signed: bool = False) -> str:
    """A column with its interval: in per cent, or if ``signed`` in points."""
    form = "{:+.1f} [{:+.1f}, {:+.1f}]" if signed else "{:.1f}% [{:.1f}, {:.1f}]"
    values = (100 * row[name + end] for end in ("", "_low", "_high"))
    return form.format(*values).replace("-", "−")


def sentence(row: Mapping[str, Any], margin: float, layers: Mapping[str, int] | None) -> str:
    """The verdict on the overall row. ``layers`` names each kind's best, if there is a choice."""
    linear, nonlinear, gap = (
        interval(row, "linear"),
        interval(row, "nonlinear"),
        interval(row, "gap", True),
    )
    chance, points = f"{100 * row['chance']:.3g}%", f"the margin of {100 * margin:g} points"
    where = {kind: f", best at layer {layers[kind]}" if layers else "" for kind in KINDS}
    if row["verdict"] == "linear":
        return (
            f"The label can be read with a straight line{where['linear']}: a linear probe has a "
            f"balanced accuracy of {linear} where chance is {chance}, and the best nonlinear "
            f"head's gain, {gap} points, stays below {points}."
        )
    if row["verdict"] == "nonlinear":
        return (
            f"The label can be read{where['nonlinear']}, but a straight line misses some of it: a "
            f"nonlinear head has a balanced accuracy of {nonlinear} where chance is {chance}, "
            f"which is {gap} points more than a linear probe's."
        )
    if row["verdict"] == "not_detected":
        bound = row["chance"] + max(raised_lead(row, kind, row["chance"]).high for kind in KINDS)
        return (
            f"The label was not detected: no head beats shuffled labels, and their balanced "
            f"accuracy is at most {bound:.1%} where chance is {chance}. That does not show the "
            "label to be absent."
        )
    needed = f"About {row['examples_needed']:,} examples as varied as these would likely settle it."
    if any(is_found(row, kind) for kind in KINDS):
        return (
            f"The label can be read, but these data cannot tell whether a straight line is enough: "
            f"a linear probe has a balanced accuracy of {linear} where chance is {chance}, and a "
            f"nonlinear head gains {gap} points, against {points}. {needed}"
        )
    return (
        f"These data cannot tell whether the label can be read: balanced accuracy is {linear} "
        f"for a linear probe and {nonlinear} for a nonlinear head, where chance is {chance}. "
        f"{needed}"
    )


def method(plan: Plan, grouped: bool) -> list[str]:
    """How this audit split its data, and where it approximated."""
    n, fold, units = len(plan.codes), plan.folds[0], len(set(plan.units))
    if len(plan.folds) > 1:
        lines = [
            f"The {n:,} examples were cross-fitted in {len(plan.folds)} folds. Scaling, settings, "
            "head and layer were chosen anew in each, without its test examples. Intervals and the "
            "null are widened by √2, because the folds train each other's heads."
        ]
    else:
        lines = [
            f"Your split was used: {len(fold.train):,} examples trained the heads and "
            f"{len(plan.scored):,} scored them. Settings, head and layer were chosen on "
            f"{len(fold.validation):,} examples outside the test part."
        ]
    if grouped:
        lines.append(
            f"Intervals and permutations treat each of the {units:,} groups as one unit, so more "
            "groups help more than larger ones."
        )
    else:
        lines.append(
            "No groups were given, so examples count as independent unless their input is the "
            "same. If several come from one document, speaker or patient, name that group and "
            "audit again."
        )
    if (landmarks := landmark_count(len(fold.train))) < len(fold.train):
        lines.append(f"The RBF kernel is approximated through {landmarks:,} training examples.")
    if (passes := network.MOST_STEPS * network.BATCH / len(fold.train)) < network.EPOCHS:
        lines.append(f"The networks stop after {passes:.0f} passes over the training examples.")
    if len(plan.known) > evidence.CODED_ROWS:
        lines.append(f"Code length and geometry use a sample of {evidence.CODED_ROWS:,} examples.")
    if grouped and len(plan.known) > evidence.CONTROL_ROWS:
        lines.append(f"The control tasks use a sample of {evidence.CONTROL_ROWS:,} examples.")
    return lines
