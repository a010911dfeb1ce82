"""Score an audit's heads on a second set of examples, and measure what they lose there.

Each test example goes to the heads of one fold: the fold that held its group out if the two sets
share that group, and else a random one. The score thus estimates the same heads as the held-out
score does, and the two can be subtracted.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from probebook.auditing import wording
from probebook.auditing.fitting.crossfit import OVERALL, CrossFit, Layer, held_out_outputs
from probebook.auditing.fitting.mean_difference import KEPT
from probebook.auditing.probe import class_codes
from probebook.auditing.scores import Scorer, auroc_columns, scorer_of
from probebook.auditing.splits import dependence
from probebook.auditing.splits.copies import input_keys
from probebook.auditing.splits.folds import Plan
from probebook.auditing.verdicts import lead
from probebook.inputs.examples import Examples
from probebook.inputs.places import Place
from probebook.metrics.intervals import Estimate, as_columns
from probebook.metrics.rulings import ruling

# From this share of repeated inputs on, a note becomes a warning.
OVERLAP = 0.05


@dataclass(frozen=True)
class SecondSet:
    """The test ``examples``, and a ``plan`` of both sets in which they begin at row ``first``."""

    examples: Examples
    plan: Plan
    first: int
    shares_groups: bool
    notes: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Transfer:
    """The heads' ``outputs`` for the ``test`` set's features ``Z``, and the ``table`` of scores."""

    test: SecondSet
    Z: np.ndarray
    outputs: dict[tuple[Layer, str], np.ndarray]
    table: pd.DataFrame


def plan_test(examples: Examples, plan: Plan, test: Examples, place: Place, seed: int) -> SecondSet:
    """Check the test examples against the first set, and give each of them a fold."""
    first, count = len(plan.codes), len(test.ids)
    warnings = [f"{warning} That is in the test set." for warning in test.warnings]
    notes = [f"In the test set: {note}" for note in test.notes if note not in examples.notes]
    codes, targets = np.zeros(count, int), None
    if plan.targets is None:
        codes = class_codes(test.y.tolist(), plan.classes, place)
    elif test.y.shape[1] != plan.targets.shape[1]:
        raise place.error(f"it has {test.y.shape[1]} targets, not {plan.targets.shape[1]}.")
    else:
        targets = np.concatenate([plan.targets, test.y])
    repeated, copies = _repeats(examples, plan, test)
    units = _units(examples, plan, test, copies)
    seen = [plan.units[np.union1d(fold.train, fold.validation)] for fold in plan.folds]
    unseen = np.column_stack([~np.isin(units, each) for each in seen])
    luck = 1 + np.random.default_rng([seed, 2]).random((units.max() + 1, len(seen)))
    chosen, usable = (luck[units] * unseen).argmax(axis=1), unseen.any(axis=1) & ~repeated
    if repeated.any():
        (warnings if repeated.mean() >= OVERLAP else notes).append(
            f"Overlap: {repeated.sum():,} of the test set's {count:,} examples have the same input "
            "as one in the training set. They show nothing about transfer, and are not scored."
        )
    if (shared := (units <= plan.units.max()) & usable).any():
        notes.append(
            f"{shared.sum():,} examples of the test set share a group with the training set. Each "
            "is scored by heads that never saw its group."
        )
    if (lost := ~usable & ~repeated).any():
        notes.append(
            f"{lost.sum():,} examples of the test set share a group with the training part of "
            "your split, and are not scored."
        )
    if examples.groups is not None and test.groups is None:
        warnings.append(
            "Unnamed group: the training set has groups and the test set has none, so a group "
            "that they share would flatter the transfer. Give the test set its groups too."
        )
    if len(set(units[usable])) < 2 or (targets is not None and not np.ptp(test.y[usable], 0).all()):
        raise place.error(
            "nothing can be scored: the test set needs two groups and targets that vary, not "
            "counting examples whose input or group the heads have been trained on."
        )
    rows = first + np.arange(count)
    joint = replace(
        plan,
        codes=np.concatenate([plan.codes, codes]),
        units=np.concatenate([plan.units, units]),
        copies=np.concatenate([plan.copies, first + copies]),
        folds=tuple(replace(fold, test=rows[chosen == k]) for k, fold in enumerate(plan.folds)),
        scored=rows[usable],
        targets=targets,
    )
    return SecondSet(test, joint, first, bool(shared.any()), notes, warnings)


def _repeats(examples: Examples, plan: Plan, test: Examples) -> tuple[np.ndarray, np.ndarray]:
    """Which test inputs the first set has too, and a number that copies among them share."""
    if examples.Z is not None and test.Z is not None:  # One file may have the other's rounded.
        examples, test = (
            replace(each, Z=np.asarray(each.Z, np.float32)) for each in (examples, test)
        )
    known, keys = set(input_keys(examples)), input_keys(test)
    if len(known) < (plan.copies.max() + 1) / 2:  # They are categories, which have to repeat.
        return np.zeros(len(keys), bool), np.arange(len(keys))
    return np.array([key in known for key in keys]), np.unique(keys, return_inverse=True)[1]


def _units(examples: Examples, plan: Plan, test: Examples, copies: np.ndarray) -> np.ndarray:
    """A shared group keeps its unit's number, and all others get new ones."""
    if test.groups is None:
        return plan.units.max() + 1 + copies
    known: dict[str, int] = {}
    # Two treebanks may number their sentences alike, and a sentence in both is a repeated input.
    sentences = examples.sentences is not None and examples.roles["group"] == "sentence"
    if examples.groups is not None and not sentences:
        known = dict(zip(map(str, examples.groups), plan.units, strict=True))
    new = plan.units.max() + 1 + pd.factorize(test.groups)[0]
    return np.array([known.get(str(g), n) for g, n in zip(test.groups, new, strict=True)])


def measure_transfer(test: SecondSet, Z: np.ndarray, plan: Plan, fits: CrossFit) -> Transfer:
    """For each layer and head: the held-out score, the test score, and the drop between them.

    The held-out score counts only the classes that the test set has. Where a score counts one
    class, as ``held_out_classes`` and ``test_classes`` tell, it is the recall of that class.
    """
    joint, rows = test.plan, []
    outputs = held_out_outputs(fits.heads, Z, [fold.test - test.first for fold in joint.folds])
    after = scorer_of(joint)
    after = after if test.shares_groups else replace(after, widening=1.0)
    own = replace(plan, scored=plan.scored[scorer_of(plan).comparable(after.truth)])
    if len(set(own.units[own.scored])) < 2:  # A split of the user's may lack those classes.
        own = plan
    before = scorer_of(own)
    for key, each in outputs.items():
        held_outputs, new_outputs = fits.outputs[key][own.scored], each[joint.scored - test.first]
        held, new = plan.answers(held_outputs), plan.answers(new_outputs)
        high, low = before.score(held), after.score(new)
        effects = _effects(before, held, own, joint), _effects(after, new, joint, joint)
        area = after.auroc(after.scores(new_outputs))
        rows.append(
            {"layer": key[0], "kind": key[1], "examples": len(new), "chance": after.chance(new)}
            | as_columns("held_out", high)
            | as_columns("test", low)
            | as_columns("drop", paired_drop(high, low, *effects))
            | {"below_chance": after.inverts(new, area, len(outputs))}
            | before.class_columns("held_out")
            | after.class_columns("test")
            | auroc_columns("held_out", before.auroc(before.scores(held_outputs)))
            | auroc_columns("test", area)
            | dict(after.metric.tag)
        )
    return Transfer(test, Z, outputs, pd.DataFrame(rows))


def _effects(scorer: Scorer, answers: np.ndarray, plan: Plan, joint: Plan) -> np.ndarray:
    effects = np.zeros(joint.units.max() + 1)
    effects[pd.unique(plan.units[plan.scored])] = scorer.effects(answers)
    return effects


def paired_drop(a: Estimate, b: Estimate, of_a: np.ndarray, of_b: np.ndarray) -> Estimate:
    """``a - b``. Their errors add in quadrature, less what shared groups make them share.

    A probe that inverts is wrong on the very groups where it was right, which widens the interval.
    """
    size = np.linalg.norm(of_a) * np.linalg.norm(of_b)
    correlation = of_a @ of_b / size if size else 0.0

    def combined(first: float, second: float) -> float:
        return float(np.sqrt(max(first**2 + second**2 - 2 * correlation * first * second, 0)))

    value = a.value - b.value
    down = combined(a.value - a.low, b.high - b.value)
    up = combined(a.high - a.value, b.value - b.low)
    return Estimate(value, value - down, value + up)


def joined(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame | None:
    """The rows of all test sets, if there are any, with their names as ``test_set``."""
    named = [table.assign(test_set=name) for name, table in tables.items()]
    if any("group" in each for each in named):  # A gap would turn whole numbers into floats.
        named = [each if "group" in each else each.assign(group="") for each in named]
    return pd.concat(named, ignore_index=True) if named else None


def by_set(table: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
    """A ``joined`` table apart again, each part without the columns that only others fill."""
    parts = [] if table is None else table.groupby("test_set", sort=False)
    return {str(name): part.dropna(axis=1, how="all") for name, part in parts}


def overall_row(table: pd.DataFrame, kind: str) -> pd.DataFrame:
    """The table's one row for the overall head of a kind."""
    return table[(table["layer"] == OVERALL) & (table["kind"] == kind)]


def sentence(table: pd.DataFrame, margin: float, kind: str, flawed: bool = False) -> str:
    """What becomes of the overall head of a ``kind`` on the test set.

    If the first set's split is ``flawed``, its leak may flatter both scores.
    """
    row = overall_row(table, kind).to_dict("records")[0]
    subject = "probe" if kind == "linear" else wording.HEADS[kind]
    if row.get("test_classes") == 1:
        return _of_one_class(row, margin, subject)
    numbers = (
        f"On the test set the {wording.HEADS[kind]} has {wording.scored(row, 'test')} where chance "
        f"is {wording.chance(row)}, against {wording.interval(row, 'held_out')} on held-out "
        f"examples of the training set. The drop is {wording.difference(row, 'drop', margin)}."
    )
    outcome = f"The {subject} {_outcome(row, margin)}."
    if flawed and not row["below_chance"]:
        outcome = f"The split leaks, so whether the {subject} transfers is open."
    return " ".join([outcome, numbers, *_ranking(row), *_of_the_kept(table)])


def _of_the_kept(table: pd.DataFrame) -> list[str]:
    """A sentence, if the kept probe is of a kind of its own."""
    said = []
    for row in overall_row(table, KEPT).to_dict("records"):
        area = f" and an AUROC of {wording.area(row, 'test')}" if "test_auroc" in row else ""
        said.append(f"The kept probe has {wording.scored(row, 'test')}{area} there.")
    return said


def _ranking(row: Mapping[Any, Any]) -> list[str]:
    """The AUROC, and what it shows that the accuracy at the head's threshold may hide."""
    if "test_auroc" not in row:
        return []
    held = f", against {wording.area(row, 'held_out')} held out" if "held_out_auroc" in row else ""
    said = [f"Its AUROC on the test set is {wording.area(row, 'test')}{held}."]
    ranks = ruling(lead(row, "test_auroc", 0.5))
    if ranks == "worse" and row["below_chance"]:
        said.append("So its scores rank the classes the wrong way round.")
    if ranks == "better" and ruling(lead(row, "test", row["chance"])) != "better":
        said.append("So its scores still rank the classes, and another threshold may work.")
    return said


def _of_one_class(row: Mapping[str, Any], margin: float, subject: str) -> str:
    said = (
        f"The test set has one class, so it cannot show that the {subject} transfers: always "
        f"giving that class would score 100%. The {wording.HEADS[row['kind']]}'s recall of it is "
        f"{wording.interval(row, 'test')}"
    )
    if row["held_out_classes"] > 1:
        return f"{said}."
    return (
        f"{said}, against {wording.interval(row, 'held_out')} on held-out examples of the "
        f"training set. The drop is {wording.difference(row, 'drop', margin)}."
    )


def _outcome(row: Mapping[str, Any], margin: float) -> str:
    if row["below_chance"]:
        return "inverts"
    if ruling(lead(row, "test", row["chance"])) != "better":
        return "is not shown to transfer"
    if ruling(lead(row, "drop", margin)) == "worse":
        return f"transfers, and loses less than {wording.amount(row, margin)}"
    if ruling(lead(row, "drop")) == "better":
        return "transfers in part"
    return "transfers, though whether it loses anything is open"


def transfer_warnings(
    test: SecondSet, table: pd.DataFrame, both: np.ndarray, kind: str
) -> list[str]:
    """``both`` are the two sets' features at the best layer of the leading ``kind`` of head.

    If that head does not invert, the kept or the linear probe still may.
    """
    found, inverted = list(test.warnings), table.query("below_chance")
    kind = next((each for each in (kind, KEPT) if (inverted["kind"] == each).any()), "linear")
    if len(rows := inverted[inverted["kind"] == kind]):
        ranked = "test_auroc" in rows
        worst = rows.sort_values("test_auroc" if ranked else "test").to_dict("records")[0]
        scores = f"an AUROC of {wording.area(worst, 'test')} and " if ranked else ""
        scores += wording.scored(worst, "test")
        layers = [layer for layer in rows["layer"] if layer != OVERALL]
        where = f" at {wording.layers(layers)}" if layers and table["layer"].nunique() > 2 else ""
        found.append(
            f"Inverts: on the test set the {wording.HEADS[kind]}{where} does worse than guessing, "
            f"down to {scores}. It reads something that goes with the label in one set and against "
            "it in the other, or else the two sets code the label in opposite ways."
        )
    return found + near_copy_warnings(test, both)


def near_copy_warnings(test: SecondSet, both: np.ndarray) -> list[str]:
    """A warning, if the features of ``both`` sets show that the test set all but repeats rows."""
    if not (share := dependence.near_copies(both, test.plan)):
        return []
    return [
        f"Near copies: {share:.0%} of the test set lies far closer to a few training examples "
        "than to any others, so the transfer may rest on recognising them. Give related "
        "examples the same group in both sets."
    ]
