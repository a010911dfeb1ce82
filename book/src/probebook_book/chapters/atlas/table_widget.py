"""A table of all concepts that can be searched and sorted. Each row opens its layer curves."""

from pathlib import Path
from typing import Any

import pandas as pd

from probebook_book.chapters.atlas.figures import LOOKS, short_names
from probebook_book.chapters.atlas.standings import STANDINGS
from probebook_book.reporting.templates import render_html

_MARKS = {"enough": "●", "more": "■", "open": "○", "unread": "×"}
_IN_POINTS = ["linear", "gap", "gap_low", "gap_high", "lead", "random", "tfidf", "gemma"]


def table_widget(verdicts: pd.DataFrame, concepts: pd.DataFrame, scans: pd.DataFrame) -> str:
    """HTML that holds no text of the data sets. ``verdicts`` also have a column ``gemma``."""
    points = (100 * verdicts[_IN_POINTS]).round(1)
    shown = verdicts[["concept", "model", "pooling", "layer", "verdict", "standing"]].join(points)
    shown = shown.astype(object).where(shown.notna(), None)
    scores = scans.groupby(["concept", "model", "pooling"])["score"]
    curves: dict[Any, dict[str, list[float]]] = {}
    for (concept, model, pooling), each in scores:
        curves.setdefault((concept, model), {})[str(pooling)] = (100 * each).round(1).tolist()
    rows = []
    for about in concepts[["concept", "family", "kind", "question"]].to_dict("records"):
        own = shown[shown["concept"] == about["concept"]].to_dict("records")
        audits = [each | {"curves": curves[each.pop("concept"), each.pop("model")]} for each in own]
        rows.append(about | {"audits": audits})
    return render_html(
        Path(__file__).with_suffix(".html"),
        rows=rows,
        models=list(short_names(list(verdicts["model"].unique())).values()),
        standings={
            name: {"words": words, "mark": _MARKS[name], "colour": LOOKS[name]["color"]}
            for name, words in STANDINGS.items()
        },
    )
