"""The tables that the atlas shows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from probebook_book.chapters.atlas.figures import short_names
from probebook_book.chapters.atlas.statistics import ALL
from probebook_book.reporting.report import Report
from probebook_book.reporting.templates import code

COUNT, SHARE, POINTS = "count", "share", "points"


def by_name(rates: pd.DataFrame, over: str) -> dict[str, dict[str, Any]]:
    """The rows that are ``over`` all audits, models or kinds: by their name, and then measure."""
    parts = rates[rates["over"] == over].groupby("name", sort=False)
    return {str(name): {row.measure: row for row in part.itertuples()} for name, part in parts}


def show_rates(
    report: Report,
    rates: pd.DataFrame,
    over: str,
    columns: Mapping[str, tuple[str, str]],
    name: str,
) -> None:
    """A row for each model or kind, and one for all. A column has a measure and its form."""
    parts = by_name(rates, over)
    labels = plain_names(list(parts)) if over == "model" else {k: k.capitalize() for k in parts}
    rows = [(labels[each], part) for each, part in parts.items()]
    rows.append(("**All**", by_name(rates, ALL)[ALL]))
    table = pd.DataFrame(
        {over.capitalize(): label}
        | {heading: _cell(part[measure], form) for heading, (measure, form) in columns.items()}
        for label, part in rows
    )
    report.table(table, name=name)


def show_kinds(report: Report, concepts: pd.DataFrame) -> None:
    """How many concepts and families each kind has, with an example."""
    kinds = concepts.groupby("kind", sort=False).agg(
        concepts=("concept", "size"), families=("family", "nunique"), example=("question", "last")
    )
    own = kinds["example"].isin(concepts["concept"])  # A reader's concept has only its name.
    kinds["example"] = kinds["example"].mask(own, kinds["example"].map(code))
    columns = {"Kind": "{kind}", "Concepts": "{concepts}", "Families": "{families}"}
    shown = kinds.rename(index=str.capitalize).reset_index()
    report.table(shown, columns | {"For example, whether": "{example}"}, "kinds")


def show_repeats(report: Report, verdicts: pd.DataFrame, repeats: pd.DataFrame) -> None:
    """Each verdict of ``nonlinear``, and how it fared."""
    rows = verdicts.merge(repeats, on=["concept", "model"], suffixes=("", "_again"))
    names = plain_names(list(verdicts["model"].unique()))
    table = pd.DataFrame(
        {
            "Concept": code(row["concept"]),
            "Model": names[row["model"]],
            "Gain (points)": _points(row["gap"], row["gap_low"], row["gap_high"]),
            "Survives the correction": "yes" if row["corrected"] else "no",
            "With another seed": row["verdict_again"].replace("_", " "),
            "On unused texts": _points(row["gain"], row["gain_low"], row["gain_high"]),
        }
        for row in rows.sort_values("gap_low", ascending=False).to_dict("records")
    )
    if len(table):
        report.table(table, name="repeats")


def plain_names(models: list[str]) -> dict[str, str]:
    """Short names for Markdown, in which a reader's own must not become markup."""
    return {
        model: name if name.replace("-", "").isalnum() else code(name)
        for model, name in short_names(models).items()
    }


def _cell(row: Any, form: str) -> str:
    if form == COUNT:
        return f"{row.hits} of {row.audits}"
    if form == POINTS:
        return _points(row.value, row.low, row.high)
    if np.isnan(row.value):
        return "–"
    low, high = np.clip([row.low, row.high], 0, 1)
    return f"{row.value:.0%}" + ("" if np.isnan(low) else f" [{100 * low:.0f}, {100 * high:.0f}]")


def _points(value: float, low: float, high: float) -> str:
    if np.isnan(value):
        return "–"
    interval = "" if np.isnan(low) else f" [{100 * low:+z.1f}, {100 * high:+z.1f}]"
    return f"{100 * value:+z.1f}{interval}"
