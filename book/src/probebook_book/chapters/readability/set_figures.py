"""Figures of conformal sets."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from probebook.plotting.looks import HEADS, REFERENCE
from probebook.plotting.style import bars, legend_below, panels, percent
from probebook_book.chapters.readability.figures import (
    by_epoch,
    dataset_look,
    side_by_side,
    with_intervals,
)

SCORES = {"rank": "rank", "mass": "higher-ranked mass", "lac": "LAC", "aps": "APS", "raps": "RAPS"}
MEASURES = {
    "avg_set_size": "mean set size",
    "singleton_rate": "sets of one label",
    "coverage": "coverage",
}


def sets_by_epoch(results: pd.DataFrame, measure: str) -> Figure:
    """One measure of every head's sets, under the two rank-like scores at the lowest target."""
    figure, axes = panels(2, sharey=True)
    target = results["target"].min()
    for ax, score in zip(axes, ("rank", "mass"), strict=True):
        table = results[(results["score"] == score) & (results["target"] == target)]
        if measure == "coverage":
            with_intervals(ax, table, measure)
            ax.axhline(target, label="target", **REFERENCE)
        else:
            for head, x, part in side_by_side(ax, table):
                ax.plot(x, part[measure], ls="", ms=4, **HEADS[head])
        ax.set_title(f"Score: {SCORES[score]}, at {100 * target:g}%")
    axes[0].set_ylabel(MEASURES[measure])
    if measure != "avg_set_size":
        percent(axes[0].yaxis)
    legend_below(figure)
    return figure


def class_coverage(table: pd.DataFrame, names: Sequence[str]) -> Figure:
    """Each class's coverage under LAC, with a panel for each target."""
    groups = table.query("score == 'lac'").groupby("target")
    figure, axes = panels(1, 1 + 1.4 * groups.ngroups, groups.ngroups, sharex=True, squeeze=False)
    for ax, (target, panel) in zip(axes.flat, groups, strict=True):
        for shift, (head, part) in zip((-0.1, 0.1), panel.groupby("head"), strict=True):
            errors = bars(part, "coverage")
            ax.errorbar(part["label"] + shift, part["coverage"], errors, ls="", lw=1, **HEADS[head])
        ax.axhline(target, label="target", **REFERENCE)
        ax.set(title=f"LAC sets at {100 * target:g}%", ylabel="coverage")
        ax.set_xticks(range(len(names)), names)
        percent(ax.yaxis)
    axes[-1, 0].set_xlabel("true class")
    legend_below(figure)
    return figure


def size_differences(table: pd.DataFrame) -> Figure:
    """The paired difference in LAC set size for each ``dataset``, with a panel for each target."""
    groups = table.query("score == 'lac'").groupby("target")
    figure, axes = panels(groups.ngroups, 3.3, squeeze=False)
    for ax, (target, panel) in zip(axes.flat, groups, strict=True):
        x = by_epoch(ax, panel)
        datasets = panel.groupby("dataset", sort=False)
        for index, (dataset, part) in enumerate(datasets):
            shifted = x[part.index] + 0.22 * (index - (datasets.ngroups - 1) / 2)
            ax.errorbar(
                shifted, part["delta"], bars(part, "delta"), ms=4, lw=1, **dataset_look(dataset)
            )
        ax.axhline(0, **REFERENCE)
        ax.set(title=f"LAC sets at {100 * target:g}%", ylabel="mean size, nonlinear − linear")
    legend_below(figure)
    return figure
