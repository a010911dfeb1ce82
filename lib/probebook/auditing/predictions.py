"""The table of an audit's held-out answers and scores: its layout, and its text."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from probebook.auditing.fitting.crossfit import OVERALL, Layer
from probebook.auditing.scores import scorer_of
from probebook.auditing.splits.folds import Plan
from probebook.inputs.examples import Examples
from probebook.storage.runs import Run

FILE = "predictions.csv.gz"
# Scores keep so many decimals. Up to so many classes, the overall heads give one for each class.
DECIMALS, LISTED_CLASSES = 4, 50
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?$)(\s*[=+@-]|[\t\r])")


def probe_name(layer: Layer, kind: str) -> str:
    """What a head's column is called."""
    return f"{layer if layer == OVERALL else f'layer{layer}'}.{kind}"


def column_names(name: str, targets: Sequence[str] | None) -> list[str]:
    """Several targets take a column each."""
    return [name] if targets is None or len(targets) == 1 else [f"{name}.{t}" for t in targets]


def prediction_table(
    examples: Examples,
    plan: Plan,
    outputs: Mapping[str, np.ndarray],
    baselines: Mapping[str, tuple[np.ndarray, np.ndarray]],
    first: int = 0,
) -> pd.DataFrame:
    """A row for each test example. The plan's rows for the ``examples`` begin at ``first``.

    Each head has ``outputs`` for all examples. A baseline has rows and their answers, and its other
    cells are empty.
    """

    def columns(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
        each = [plan.classes[values]] if plan.targets is None else values.T
        return dict(zip(column_names(name, examples.target_names), each, strict=True))

    fold = plan.fold_numbers()[first:]
    table: dict[str, Any] = {"id": examples.ids} | columns("label", plan.truth[first:])
    table |= {"fold": fold} | ({} if examples.groups is None else {"group": examples.groups})
    scored = np.isin(first + np.arange(len(fold)), plan.scored)
    table |= {"unit": plan.units[first:], "scored": scored}
    for name, each in outputs.items():
        table |= columns(name, plan.answers(each))
    for name, (rows, answers) in baselines.items():
        for column, values in columns(name, answers).items():
            cells = pd.Series(values, rows, object).reindex(range(len(fold)), fill_value="")
            table[column] = cells.infer_objects()
    table = {name: cells[fold >= 0] for name, cells in table.items()}
    if plan.targets is None:  # Predicted targets are their own scores.
        scorer = scorer_of(plan)
        for name, each in outputs.items():
            table |= _score_columns(name, scorer.scores(each[fold >= 0]), plan.classes)
    return pd.DataFrame(table).reset_index(drop=True)


def _score_columns(name: str, scores: np.ndarray, classes: np.ndarray) -> dict[str, np.ndarray]:
    """A column for each layer and class would be too many, so a layer gives its answer's score."""
    scores = scores.round(DECIMALS)
    if len(classes) == 2:
        return {f"{name}.score": scores[:, 1]}
    found = {f"{name}.top_score": scores.max(axis=1)}
    if name.startswith(OVERALL) and len(classes) <= LISTED_CLASSES:
        found |= {f"{name}.score.{each}": scores[:, k] for k, each in enumerate(classes)}
    return found


def as_text(table: pd.DataFrame, exact: bool = False) -> pd.DataFrame:
    """Put an apostrophe before what a spreadsheet would run as a formula.

    If ``exact``, numbers keep all their digits: large weights may cancel, and targets may vary in
    their last digits alone.
    """

    def quoted(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    changed = {}
    for name, cells in table.items():
        if not pd.api.types.is_numeric_dtype(cells):
            changed[name] = cells.map({value: quoted(value) for value in cells.unique()})
        elif cells.dtype.kind == "f" and (exact or name in ("id", "group")):
            changed[name] = cells.astype(str)
    return pd.DataFrame({**table, **changed})


def read_text(run: Run, name: str) -> pd.DataFrame:
    """A table that ``as_text`` prepared, with every cell as the text that it was before."""

    def unquoted(cell: str) -> str:
        return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell

    return run.table(name, as_text=True).map(unquoted)
