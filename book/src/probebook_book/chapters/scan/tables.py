"""The table of each label's best cell."""

import pandas as pd

from probebook.metrics.intervals import Estimate
from probebook_book.reporting.templates import code


def best_cells(best: pd.DataFrame) -> pd.DataFrame:
    """A row for each label that was scanned. Names are the user's, so they are set as code."""
    rows = []
    for row in best.dropna(subset="score").to_dict("records"):
        named = {key.title(): code(row[key]) for key in ("label", "model") if pd.notna(row[key])}
        cell = {key.title(): row[key] for key in ("layer", "head") if pd.notna(row[key])}
        measure, spec = ("R²", ".3f") if row["metric"] == "r2" else ("balanced accuracy", ".1%")
        score = format(Estimate(row["score"], row["low"], row["high"]), spec)
        detected = "yes" if row["detected"] else "no"
        rows.append(named | cell | {"Measure": measure, "Score": score, "Beats chance": detected})
    return pd.DataFrame(rows)
