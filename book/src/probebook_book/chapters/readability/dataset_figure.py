"""The figure that sets the data sets side by side."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from probebook.plotting import looks, style
from probebook.plotting.style import bars, legend_below, panels
from probebook_book.chapters.readability.datasets import set_sizes
from probebook_book.chapters.readability.evidence import SCORE, Evidence
from probebook_book.chapters.readability.figures import DATASETS, by_epoch

_OWN: dict[str, Any] = {"color": "black", "marker": "o", "ms": 4, "lw": 1, "ls": ""}
_OTHER: dict[str, Any] = _OWN | {"color": looks.GREY, "mfc": "white", "ms": 3, "alpha": 0.7}


def side_by_side(runs: list[Evidence], backbones: list[Evidence]) -> Figure:
    """A column for each of ``runs``. Further ``backbones`` stand behind their data set's run."""
    figure, axes = panels(len(runs), 7.4, rows=3, sharey="row", squeeze=False)
    for run, (gain, size, gap) in zip(runs, axes.T, strict=True):
        dataset, seed = run.settings["dataset"], run.settings["seed"]
        others = [
            each
            for each in backbones
            if each.settings["dataset"] == dataset and each.settings["seed"] != seed
        ]
        gain.set_title(DATASETS[dataset])
        _gain(gain, run, others)
        _sizes(size, run)
        _gap(gap, run, others)
    labels = ("nonlinear gain (points)", "mean set size", "size, nonlinear − linear")
    for ax, label in zip(axes[:, 0], labels, strict=True):
        ax.set_ylabel(label)
    legend_below(figure)
    return figure


def _gain(ax: Any, run: Evidence, others: list[Evidence]) -> None:
    margin, table = 100 * run.settings["margin"], run.verdicts
    ax.axhspan(-margin, margin, color=looks.GREY, alpha=0.15, lw=0, label="equivalence margin")
    ax.axhline(0, **looks.REFERENCE)
    for other in others:
        error = 100 * (1 - other.verdicts["baseline_accuracy"])
        ax.plot(error, 100 * other.verdicts["delta"], label="other backbones", **_OTHER)
    error = 100 * (1 - table["baseline_accuracy"])
    ax.errorbar(error, 100 * table["delta"], bars(table, "delta", 100), **_OWN)
    # Labels stand below and above their bars in turn, as late checkpoints lie close together.
    for place, (epoch, row) in enumerate(table.iterrows()):
        below = place == 0 or place % 2
        end, shift, side = ("low", -4, "top") if below else ("high", 3, "bottom")
        text = {"textcoords": "offset points", "ha": "center", "va": side, "size": 8}
        ax.annotate(epoch, (error[epoch], 100 * row[end]), (0, shift), **text)
    ax.set(xscale="log", xlabel="linear error (%, log scale)", ymargin=0.12)
    style.plain_log(ax.xaxis)
    if error.max() < 5 * error.min():  # Too short a range for ticks at 1, 2 and 5.
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 4, 5, 6, 8)))
    ax.minorticks_off()
    ax.margins(0.1)


def _sizes(ax: Any, run: Evidence) -> None:
    sizes = run.coverage[run.coverage["score"] == SCORE].set_index(["epoch", "head"])
    pairs = run.verdicts.reset_index()
    x = by_epoch(ax, pairs)
    for family, column in (("linear", "baseline"), ("nonlinear", "head")):
        best = sizes.loc[pd.MultiIndex.from_frame(pairs[["epoch", column]]), "avg_set_size"]
        marks = looks.FAMILIES[family] | {"label": f"best {family} head"}
        ax.plot(x, best, ms=4, lw=1, **marks)


def _gap(ax: Any, run: Evidence, others: list[Evidence]) -> None:
    table = set_sizes(run).reset_index()
    x = by_epoch(ax, table)
    ax.axhline(0, **looks.REFERENCE)
    for other in others:
        ax.plot(x + 0.2, set_sizes(other)["delta"], **_OTHER)
    ax.errorbar(x, table["delta"], bars(table, "delta"), **_OWN)
