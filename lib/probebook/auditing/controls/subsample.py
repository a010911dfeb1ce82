"""Some of an audit's examples in the same folds, so that a second model need not read all."""

from dataclasses import replace

import numpy as np
import pandas as pd

from probebook.auditing.features.recipe import sentence_numbers
from probebook.auditing.splits.folds import Plan, check_scorable
from probebook.inputs.examples import Examples
from probebook.inputs.places import InputError

# A subsample has this share of the examples, but no fewer than so many.
SHARE, FEWEST = 0.1, 400


def subsample(examples: Examples, plan: Plan, seed: int) -> tuple[np.ndarray, Plan]:
    """Some rows, and the plan for them alone. If they could not be scored, all rows.

    Each row keeps its roles, and every class stays in every part that had it. The smaller side of a
    user's split gives a larger share.
    """
    n, sides = len(plan.codes), pd.factorize(plan.fold_numbers())[0]
    sizes = np.bincount(sides)
    shares = np.maximum(max(SHARE, FEWEST / n), FEWEST / len(sizes) / sizes)[sides]
    parts = [part for fold in plan.folds for part in (fold.fit, fold.validation, fold.test)]
    roles = [np.isin(np.arange(n), part) for part in (*parts, plan.scored)]
    # A model reads whole sentences, so the words of one are drawn together.
    sources = np.arange(n)
    if examples.sentences is not None:
        sources = sentence_numbers(examples)[examples.positions]
    luck = np.random.default_rng([seed, 3]).random(sources.max() + 1)[sources]
    cells = pd.Series(luck).groupby([plan.codes, *roles])
    turns, counts = cells.rank(method="first") - 1, cells.transform("size")
    rows = np.flatnonzero(turns < shares * counts)
    part = _restricted(plan, rows)
    try:
        check_scorable(part.truth[part.scored], part.units[part.scored])
    except InputError:
        return np.arange(n), plan
    return rows, part


def _restricted(plan: Plan, rows: np.ndarray) -> Plan:
    def within(part: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(rows, part))

    folds = tuple(
        replace(
            fold,
            fit=within(fold.fit),
            validation=within(fold.validation),
            train=within(fold.train),
            test=within(fold.test),
        )
        for fold in plan.folds
    )
    return replace(
        plan,
        codes=plan.codes[rows],
        units=pd.factorize(plan.units[rows])[0],
        copies=pd.factorize(plan.copies[rows])[0],
        folds=folds,
        scored=within(plan.scored),
        known=within(plan.known),
        targets=None if plan.targets is None else plan.targets[rows],
    )
