"""Figures of the readability chapter: accuracy, gains and geometry."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator
from scipy.special import expit, logit

from probebook.metrics.intervals import proportion
from probebook.plotting import looks, style
from probebook.plotting.looks import CONDITIONS, REFERENCE
from probebook.plotting.style import bars, legend_below, panels, percent

HEADS = {head: each["label"] for head, each in looks.HEADS.items()} | {"rbf": "RBF ridge"}
DATASETS = {
    "mnist": "MNIST",
    "fashion-mnist": "Fashion-MNIST",
    "cifar10": "CIFAR-10",
    "mnist-sample": "MNIST sample",
}
_MNIST = "MNIST (LeCun, Cortes and Burges)"
CREDITS = {
    "mnist": _MNIST,
    "fashion-mnist": "Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017)",
    "cifar10": "CIFAR-10 (Krizhevsky, 2009)",
    "mnist-sample": _MNIST,
}


def dataset_look(dataset: str) -> dict[str, Any]:
    """A data set's colour, marker and label, for points that no line joins."""
    return CONDITIONS[list(DATASETS).index(dataset)] | {"linestyle": "", "label": DATASETS[dataset]}


def by_epoch(ax: Any, table: pd.DataFrame) -> pd.Series:
    """Space the checkpoints evenly along the axis, and give each row's position."""
    epochs = sorted(table["epoch"].unique())
    ax.set_xticks(range(len(epochs)), epochs)
    ax.set_xlabel("checkpoint (epoch)")
    return table["epoch"].map(epochs.index)


def side_by_side(ax: Any, table: pd.DataFrame) -> Iterator[tuple[str, pd.Series, pd.DataFrame]]:
    """Each head with its positions and its rows, spread out within each checkpoint."""
    x, groups = by_epoch(ax, table), table.groupby("head", sort=False)
    for index, (head, part) in enumerate(groups):
        yield head, x[part.index] + 0.11 * (index - (groups.ngroups - 1) / 2), part


def with_intervals(ax: Any, table: pd.DataFrame, column: str, scale: float = 1) -> None:
    """Each head's ``column`` with its interval, side by side at each checkpoint."""
    for head, x, part in side_by_side(ax, table):
        errors = bars(part, column, scale)
        ax.errorbar(x, scale * part[column], errors, ls="", ms=4, lw=1, **looks.HEADS[head])


def overview(verdicts: pd.DataFrame, margin: float) -> Figure:
    """The best head of each family at each checkpoint, and the gain of the nonlinear one."""
    figure, (left, right) = panels(2, 3.4)
    x, linear = by_epoch(left, verdicts), verdicts["baseline_accuracy"]
    left.plot(x, linear, **looks.FAMILIES["linear"] | {"label": "best linear"})
    hollow = {"label": "best nonlinear", "ls": "--", "mfc": "none", "ms": 8}
    left.plot(x, linear + verdicts["delta"], **looks.FAMILIES["nonlinear"] | hollow)
    left.set(title="Accuracy", ylabel="test accuracy")
    percent(left.yaxis)
    right.axhspan(-100 * margin, 100 * margin, color="#DDDDDD", label="too small to matter")
    right.axhline(0, **REFERENCE)
    gains = 100 * verdicts["delta"], bars(verdicts, "delta", 100)
    right.errorbar(by_epoch(right, verdicts), *gains, fmt="o", color="black")
    right.set(title="What the nonlinear one adds", ylabel="gain (points)")
    legend_below(figure)
    return figure


def geometry_diagnostics(metrics: pd.DataFrame, tested: int) -> Figure:
    """ρ, the share of negative margins among ``tested`` images, and the margins' quartiles."""
    figure, ((ratio, negative), (raw, normalised)) = panels(2, 5.4, rows=2)
    for ax in figure.axes:
        x = by_epoch(ax, metrics)
    ratio.plot(x, metrics["rho_test"], "o-", label="test images")
    ratio.fill_between(x, metrics["rho_test_low"], metrics["rho_test_high"], alpha=0.2)
    ratio.plot(x, metrics["rho_fit"], "s--", label="fitting images")
    ratio.set(title="Within/between ratio", ylabel="ρ (log scale)", yscale="log")
    style.plain_log(ratio.yaxis)
    ratio.legend()
    negative.plot(x, metrics["negative_margins"], "o-")
    counts = (tested * metrics["negative_margins"]).round()
    shares = [proportion(np.arange(tested) < count) for count in counts]
    negative.fill_between(x, [s.low for s in shares], [s.high for s in shares], alpha=0.2)
    negative.set(title="Negative margins", ylabel="share of test images", ylim=(0, None))
    percent(negative.yaxis)
    for ax, kind, title, unit in (
        (raw, "margin", "Raw", "difference of scores"),
        (normalised, "normalised_margin", "Normalised", "distance to a boundary"),
    ):
        ax.plot(x, metrics[f"{kind}_median"], "o-")
        ax.fill_between(x, metrics[f"{kind}_q25"], metrics[f"{kind}_q75"], alpha=0.2)
        ax.set(title=f"{title} margin", ylabel=unit)
    return figure


def head_accuracy_by_epoch(results: pd.DataFrame) -> Figure:
    """Accuracy, and the error on a log scale, where late differences can be seen."""
    figure, (left, right) = panels(2, 3.9, width_ratios=[2, 3])
    x = by_epoch(left, results)
    for head, part in results.groupby("head", sort=False):
        left.plot(x[part.index], part["accuracy"], ms=4, lw=1, **looks.HEADS[head])
    left.set(title="Accuracy", ylabel="test accuracy")
    percent(left.yaxis)
    errors = results.assign(
        error=1 - results["accuracy"], low=1 - results["high"], high=1 - results["low"]
    )
    with_intervals(right, errors, "error", 100)
    right.set(title="Error", ylabel="test error (%, log scale)", yscale="log")
    style.plain_log(right.yaxis)
    legend_below(figure, 3)
    return figure


def _gain_axis(ax: Any) -> None:
    """Gains span orders of magnitude and both signs: linear within ±1 point, logarithmic beyond."""
    ax.set_yscale("symlog", linthresh=1, linscale=1.5)
    ticks = [0.5, 1, 2, 5, 10, 20, 50]
    ax.yaxis.set_major_locator(FixedLocator([0, *ticks, *(-tick for tick in ticks)]))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.set_ylabel("gain (points; log scale beyond ±1)")
    ax.axhline(0, **REFERENCE)


def nonlinear_gain_by_epoch(tests: pd.DataFrame) -> Figure:
    """Each nonlinear head's paired gain over both baselines."""
    figure, axes = panels(2, 3.9, sharey=True)
    titles = {"logistic": "Over logistic regression", "best linear": "Over the best linear head"}
    for ax, (against, title) in zip(axes, titles.items(), strict=True):
        _gain_axis(ax)
        with_intervals(ax, tests[tests["against"] == against], "delta", 100)
        ax.set_title(title)
    axes[1].set_ylabel("")
    legend_below(figure)
    return figure


def gain_vs_linear_accuracy(tests: pd.DataFrame) -> Figure:
    """Each nonlinear head's gain over the best linear head, against that head's accuracy."""
    figure, ax = panels()
    _gain_axis(ax)
    groups = tests.query("against == 'best linear'").groupby("head", sort=False)
    for index, (head, part) in enumerate(groups):
        x = expit(logit(part["baseline_accuracy"]) + 0.035 * (index - (groups.ngroups - 1) / 2))
        errors = bars(part, "delta", 100)
        ax.errorbar(x, 100 * part["delta"], errors, ls="", ms=4, lw=1, **looks.HEADS[head])
    ax.set(xlabel="accuracy of the best linear head (logit scale)", xscale="logit")
    ax.xaxis.set_major_locator(FixedLocator([0.2, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99]))
    ax.xaxis.set_minor_locator(FixedLocator([]))
    percent(ax.xaxis)
    legend_below(figure)
    return figure


def best_gain_vs_linear_error(verdicts: pd.DataFrame) -> Figure:
    """The strict comparison for each ``dataset``; points are labelled by epoch."""
    figure, ax = panels(height=4)
    margin = 100 * verdicts["margin"].iloc[0]
    ax.axhspan(-margin, margin, color=looks.GREY, alpha=0.15, lw=0, label="equivalence margin")
    ax.axhline(0, **REFERENCE)
    for dataset, part in verdicts.groupby("dataset", sort=False):
        x, errors = 100 * (1 - part["baseline_accuracy"]), bars(part, "delta", 100)
        marks = dataset_look(dataset)
        ax.errorbar(x, 100 * part["delta"], errors, lw=1, **marks)
        text = {"textcoords": "offset points", "ha": "center", "size": 8, "c": marks["color"]}
        for epoch, *top in zip(part["epoch"], x, 100 * part["high"], strict=True):
            ax.annotate(epoch, top, (0, 3), **text)
    ax.set(xscale="log", xlabel="error left by the best linear head (%, log scale)")
    ax.set_ylabel("gain of the best nonlinear head (points)")
    ax.margins(y=0.1)
    style.plain_log(ax.xaxis)
    legend_below(figure)
    return figure


def over_backbones(table: pd.DataFrame) -> Figure:
    """The best linear head's error, ρ and the strict comparison, for each backbone's ``seed``."""
    figure, (error, ratio, gain) = panels(3, 3.5, width_ratios=(1, 1, 1.7))
    margin, seeds = 100 * table["margin"].iloc[0], table.groupby("seed")
    gain.axhspan(-margin, margin, color=looks.GREY, alpha=0.15, lw=0, label="equivalence margin")
    _gain_axis(gain)
    for ax in figure.axes:
        x = by_epoch(ax, table)
    for index, ((seed, part), marker) in enumerate(zip(seeds, cycle("osD^v"))):
        marks: dict[str, Any] = {"marker": marker, "ms": 3.5, "lw": 0.8, "label": f"seed {seed}"}
        marks["color"] = "black" if index == 0 else looks.GREY
        marks["mfc"] = "black" if index == 0 else "white"
        error.plot(x[part.index], 100 * (1 - part["baseline_accuracy"]), **marks)
        ratio.plot(x[part.index], part["rho_test"], **marks)
        shifted = x[part.index] + 0.15 * (index - (seeds.ngroups - 1) / 2)
        errors = bars(part, "delta", 100)
        gain.errorbar(shifted, 100 * part["delta"], errors, ls="", capsize=0, **marks)
    error.set(title="Best linear head", ylabel="test error (%, log scale)", yscale="log")
    ratio.set(title="Within/between", ylabel="ρ (log scale)", yscale="log")
    gain.set(title="Nonlinear gain", ylabel="points (log scale beyond ±1)")
    for ax in (error, ratio):
        style.plain_log(ax.yaxis)
    legend_below(figure, 6)
    return figure


def separability(table: pd.DataFrame) -> Figure:
    """Training and test accuracy by training size; the band spans the draws."""
    figure, axes = panels(2, sharey=True)
    titles = {"train_accuracy": "On the training images", "test_accuracy": "On the test images"}
    for ax, (column, title) in zip(axes, titles.items(), strict=True):
        for (task, part), line in zip(table.groupby("task", sort=False), CONDITIONS, strict=False):
            values = part.groupby("size")[column].agg(["mean", "min", "max"])
            ax.plot(values["mean"], label=task, **line)
            ax.fill_between(values.index, values["min"], values["max"], fc=line["color"], alpha=0.2)
        ax.axhline(0.1, label="chance", **REFERENCE)
        ax.set(title=title, xlabel="training images", xscale="log", ylim=(0, 1.03))
        ax.set_xticks(values.index, values.index)
        ax.minorticks_off()
    axes[0].set_ylabel("accuracy")
    percent(axes[0].yaxis)
    legend_below(figure)
    return figure
