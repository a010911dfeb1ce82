"""Cross-validation within each fold's training rows, which chooses that fold's heads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations

import numpy as np
import pandas as pd

from probebook.auditing.fitting.models import Rows
from probebook.auditing.fitting.selection import Choice, Validation, choose, pooled
from probebook.auditing.fitting.training import Training
from probebook.auditing.fitting.workers import Workers
from probebook.auditing.splits.copies import are_frequent
from probebook.auditing.splits.folds import Fold, Plan, stratified_group_folds
from probebook.probes.losses import class_weights

# Fewer validation rows than this choose badly, so more of the training rows then take their turn.
VALIDATED = 300
# Candidates are tried on at most so many rows, and validated on so many scores in each turn.
TUNED_ON, MOST_SCORES = 30_000, 200_000


@dataclass(frozen=True, eq=False)
class Turn:
    """All candidates learn on the rows ``fit``, and score the rows ``held``."""

    fit: np.ndarray
    held: np.ndarray


@dataclass(frozen=True)
class Tuning:
    """Heads that are chosen on the validation rows of some ``turns``, and fitted on ``train``."""

    turns: tuple[Turn, ...]
    train: np.ndarray


def plan_tuning(plan: Plan, seed: int, thorough: bool = True) -> list[Tuning]:
    """One for each fold. A user's split has one fold, which is followed by its jackknife: the
    same tuning and fitting, each time without one part of the training and validation rows.

    Unless it is ``thorough``, a fold validates as few rows as if there were plenty.
    """
    rng = np.random.default_rng([seed, 3])
    plan = replace(plan, folds=tuple(thinned(plan, rng)))
    if len(plan.folds) > 1:
        return _within_folds(plan, thorough, rng)
    return _within_a_split(plan, thorough, rng)


def tune(
    Z: np.ndarray,
    plan: Plan,
    tunings: Sequence[Tuning],
    nonlinear: bool,
    seed: int,
    workers: Workers,
) -> list[dict[str, Choice]]:
    """The choices of each tuning, for one layer. Turns that fit the same rows share that fit."""
    shared: dict[int, list[Turn]] = {}
    for turn in dict.fromkeys(turn for tuning in tunings for turn in tuning.turns):
        shared.setdefault(id(turn.fit), []).append(turn)
    groups = list(shared.values())
    given = (plan.truth, class_count(plan), plan.units, nonlinear, seed)
    tasks = ((Z, turns, *given) for turns in groups)
    found = workers.map("Tuning heads", validate, tasks, len(groups), task_size(Z, plan))
    scored = dict(zip(chain(*groups), chain(*found), strict=True))
    return [choose(pooled([scored[turn] for turn in tuning.turns])) for tuning in tunings]


def validate(
    Z: np.ndarray,
    turns: Sequence[Turn],
    truth: np.ndarray,
    classes: int,
    units: np.ndarray,
    nonlinear: bool,
    seed: int,
) -> list[Validation]:
    """Every candidate's scores in each of the ``turns``, which all fit on the same rows."""
    training = Training(Z[turns[0].fit], truth[turns[0].fit], classes, seed)
    families, loss, found = training.fit(training.grid(nonlinear)), training.loss, []
    candidates = [each for family, _ in families for each in family]
    for held in (turn.held for turn in turns):
        rows = Rows(Z[held])
        weights = training.weights(rows.Z, truth[held])
        scores = np.concatenate([model.scores(rows) for _, model in families])
        scores, targets = scores.clip(-1e12, 1e12).astype(np.float32), loss.targets(truth[held])
        found.append(Validation(candidates, scores, targets, weights, units[held], loss))
    return found


def task_size(Z: np.ndarray, plan: Plan) -> int:
    """About how many values fitting one layer holds. With many classes, most are scores."""
    if (classes := class_count(plan)) <= 50:
        return Z.size
    return max(Z.size, 20 * min(len(Z), TUNED_ON) * classes)


def class_count(plan: Plan) -> int:
    """Zero for continuous targets."""
    return len(plan.classes) if plan.targets is None else 0


def thinned(plan: Plan, rng: np.random.Generator) -> Iterator[Fold]:
    """The folds with few copies of each frequent input, which would else sway the heads."""
    frequent = rng.permutation(np.flatnonzero(are_frequent(plan.copies, plan.codes)))
    inputs = pd.Series(plan.copies[frequent])
    spare = frequent[inputs.groupby(inputs).cumcount() >= max(10, len(plan.known) // 50)]
    for fold in plan.folds:
        yield replace(fold, train=np.setdiff1d(fold.train, spare))


def _within_folds(plan: Plan, thorough: bool, rng: np.random.Generator) -> list[Tuning]:
    """Candidates that learn without two folds' test rows serve both: each fold validates them on
    the other's. With few rows every pair of folds does so, which is a full cross-validation."""
    folds, count = plan.folds, len(plan.folds)
    pairs = [(k, (k + 1) % count) for k in range(count)]
    size = _effective_size(plan, plan.known) / count
    if size >= VALIDATED or not thorough:
        pairs = pairs[::2]
    elif 2 * size < VALIDATED and len(plan.known) <= 5000:
        pairs = list(combinations(range(count), 2))
    turns: list[list[Turn]] = [[] for _ in folds]
    for a, b in pairs:
        fit = _at_most(np.intersect1d(folds[a].train, folds[b].train), TUNED_ON, plan, rng)
        for own, other in ((a, b), (b, a)):
            held = np.intersect1d(folds[other].test, folds[own].train)
            turns[own].append(Turn(fit, _validated(held, fit, plan, rng)))
    return [Tuning(tuple(each), fold.train) for each, fold in zip(turns, folds, strict=True)]


def _within_a_split(plan: Plan, thorough: bool, rng: np.random.Generator) -> list[Tuning]:
    """A validation part of the user's is dealt out among the turns. If it is large, it alone
    chooses."""
    fold = plan.folds[0]
    given = np.setdiff1d(fold.validation, fold.train)
    count = 5 if thorough and _effective_size(plan, fold.train) < 5 * VALIDATED else 3
    parts, shares = (_dealt(rows, count, plan, rng) for rows in (fold.train, given))
    alone, turns = len(given) and _effective_size(plan, given) >= VALIDATED, []
    for part in np.unique(parts):
        train, held = fold.train[parts != part], given[shares == part]
        held = held if alone else np.union1d(held, fold.train[parts == part])
        if len(train) and len(held):
            fit = _at_most(train, TUNED_ON, plan, rng)
            turns.append((Turn(fit, _validated(held, fit, plan, rng)), train))
    if len(turns) < 2:  # The training part is one group.
        return [Tuning((Turn(fold.fit, fold.validation),), fold.train)]
    everything = tuple(turn for turn, _ in turns)
    jackknife = [
        Tuning(tuple(t for t in everything if t is not turn), rows) for turn, rows in turns
    ]
    return [Tuning(everything, fold.train), *jackknife]


def _dealt(rows: np.ndarray, count: int, plan: Plan, rng: np.random.Generator) -> np.ndarray:
    if not len(rows):
        return rows
    return stratified_group_folds(plan.codes[rows], plan.units[rows], rng, count)


def _effective_size(plan: Plan, rows: np.ndarray) -> float:
    """What the rows are worth in independent examples of equally common classes."""
    weights = class_weights(plan.codes[rows])
    return min(len(rows) / (weights**2).mean(), len(pd.unique(plan.units[rows])))


def _validated(
    held: np.ndarray, fit: np.ndarray, plan: Plan, rng: np.random.Generator
) -> np.ndarray:
    """Without copies of the rows that are fitted, which would reward learning by heart."""
    new = held[~np.isin(plan.copies[held], plan.copies[fit])]
    scores = class_count(plan) or plan.truth.shape[1]
    return _at_most(new if len(new) else held, max(MOST_SCORES // scores, 2000), plan, rng)


def _at_most(rows: np.ndarray, size: int, plan: Plan, rng: np.random.Generator) -> np.ndarray:
    """A sample in which the classes take turns, so that a rare one keeps all its rows."""
    if len(rows) <= size:
        return rows
    rows = rng.permutation(rows)
    labels = pd.Series(plan.codes[rows])
    return np.sort(rows[np.argsort(labels.groupby(labels).cumcount(), kind="stable")[:size]])
