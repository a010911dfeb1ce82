"""Figures of the calibration chapter."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from probebook.plotting.looks import CONDITIONS, FAMILIES, GREY, REFERENCE
from probebook.plotting.style import bars, legend_below, panels, percent

_VERDICTS: dict[str, dict[str, Any]] = {
    "linear": {"color": FAMILIES["linear"]["color"]},
    "nonlinear": {"color": FAMILIES["nonlinear"]["color"], "hatch": "///"},
    "not_detected": {"color": GREY, "hatch": ".."},
    "inconclusive": {"color": "#D9D9D9"},
}


def verdict_shares(trials: pd.DataFrame, titles: Mapping[str, str]) -> Figure:
    """What the audit and the usual rule say of each kind of data set."""
    figure, axes = panels(2, 4.4, sharey=True)
    for ax, column, title in zip(
        axes, ("verdict", "usual"), ("The audit", "The usual rule"), strict=True
    ):
        shares = pd.crosstab(trials["world"], trials[column], normalize="index")
        shares = shares.reindex(index=list(titles), columns=list(_VERDICTS), fill_value=0)
        starts = shares.cumsum(axis=1) - shares
        for verdict, fill in _VERDICTS.items():
            look = fill | {"edgecolor": "white", "lw": 0, "label": verdict.replace("_", " ")}
            ax.barh(list(titles.values()), shares[verdict], left=starts[verdict], **look)
        ax.set(title=title, xlabel="share of data sets", xlim=(0, 1))
        ax.grid(False)
        percent(ax.xaxis)
    axes[0].invert_yaxis()
    legend_below(figure)
    return figure


def coverage(table: pd.DataFrame, titles: Mapping[str, str]) -> Figure:
    """How often the interval for the gain holds the truth, with and without its widening."""
    figure, ax = panels(height=4.0)
    for name, shift, look in zip(("widened", "plain"), (-0.12, 0.12), CONDITIONS, strict=False):
        part = table[table["interval"] == name].set_index("world").loc[list(titles)]
        places, errors = np.arange(len(part)) + shift, bars(part, "value")
        ax.errorbar(part["value"], places, xerr=errors, label=name, **look | {"linestyle": ""})
    ax.axvline(0.95, label="nominal", **REFERENCE)
    ax.set_yticks(range(len(titles)), list(titles.values()))
    ax.invert_yaxis()
    ax.set_xlabel("intervals that hold the true gain")
    percent(ax.xaxis)
    legend_below(figure)
    return figure


def p_values(values: pd.Series) -> Figure:
    """A histogram of p-values, against the flat one of an exact test under its null."""
    figure, ax = panels(height=2.8)
    ax.hist(values, np.linspace(0, 1, 11), color=FAMILIES["linear"]["color"], rwidth=0.95)
    ax.axhline(len(values) / 10, label="uniform", **REFERENCE)
    ax.set(xlabel="p-value of the linear head", ylabel="data sets")
    legend_below(figure)
    return figure
