"""Figures of the nonlinear-probing pages."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from probebook.metrics.intervals import Estimate, mean_interval, proportion
from probebook.plotting.looks import CONDITIONS, GREY, HEADS, REFERENCE
from probebook.plotting.style import legend_below, panels, percent

_PROBES = {"linear": HEADS["logistic"], "MLP": HEADS["mlp"]}


def _wilson(accuracy: float, tested: int) -> Estimate:
    return proportion(np.arange(tested) < round(accuracy * tested))


def _error_bar(ax: Any, x: float, estimate: Estimate, colour: str) -> None:
    centre, half = (estimate.high + estimate.low) / 2, (estimate.high - estimate.low) / 2
    ax.errorbar(x, centre, half, color=colour, lw=1.2, capsize=3)


def _mean_and_range(ax: Any, x: Any, groups: Any, **look: Any) -> None:
    ax.plot(x, groups.mean(), **look)
    ax.fill_between(x, groups.min(), groups.max(), fc=look["color"], alpha=0.15)


def boundaries(Z: np.ndarray, y: np.ndarray, probes: Mapping[str, Any]) -> Figure:
    """The data over each probe's decision regions; the keys are the panels' titles."""
    figure, axes = panels(len(probes), 4.4, sharey=True)
    grid = np.stack(np.meshgrid(*[np.linspace(-3.6, 3.6, 240)] * 2), axis=-1)
    for ax, (title, probe) in zip(axes, probes.items(), strict=True):
        regions = probe.predict_proba(grid.reshape(-1, 2))[:, 1].reshape(240, 240)
        colours = [look["color"] for look in CONDITIONS[:2]]
        shades = ["white", to_rgba(colours[1], 0.18)]
        ax.contourf(*grid.transpose(2, 0, 1), regions, [-1, 0.5, 2], colors=shades)
        border = _PROBES.get(title.partition(" ")[0], REFERENCE)["color"]
        ax.contour(*grid.transpose(2, 0, 1), regions, [0.5], colors=border, linewidths=2)
        for label, marker in enumerate("o^"):
            look = {"color": colours[label], "marker": marker, "label": f"class {label}"}
            ax.scatter(*Z[y == label].T, s=(8, 16)[label], lw=0, **look)
        ax.set(title=title, xlabel="$z_1$", aspect="equal", xlim=(-3.6, 3.6), ylim=(-3.6, 3.6))
        ax.grid(False)
    axes[0].set_ylabel("$z_2$")
    legend_below(figure)
    return figure


def accuracy_pairs(table: pd.DataFrame, tested: int | None = None) -> Figure:
    """Columns ``case``, ``linear`` and ``MLP``: a bar for the mean and a dot for each repeat.

    Intervals are over the repeats, or for a single one over its ``tested`` examples.
    """
    figure, ax = panels()
    for position, (_, part) in enumerate(table.groupby("case", sort=False)):
        for shift, hatch, (probe, look) in zip(
            (-0.19, 0.19), ("", "//"), _PROBES.items(), strict=True
        ):
            x, scores = position + shift, part[probe]
            fill = {"color": look["color"], "hatch": hatch, "edgecolor": "white", "lw": 0}
            ax.bar(x, scores.mean(), 0.36, alpha=0.8, label=f"{probe} probe", **fill)
            if len(part) > 1:
                ax.scatter(x + np.linspace(-0.15, 0.06, len(part)), scores, s=5, c="black", lw=0)
                _error_bar(ax, x + 0.125, mean_interval(scores), "black")
            elif tested:
                _error_bar(ax, x, _wilson(scores.item(), tested), "black")
    ax.axhline(0.5, label="chance", **REFERENCE)
    cases = table["case"].unique()
    ax.set_xticks(range(len(cases)), [f"{case} label" for case in cases])
    ax.set(ylabel="test accuracy", ylim=(0, 1.03))
    ax.xaxis.grid(False)
    percent(ax.yaxis)
    legend_below(figure)
    return figure


def selectivity_curves(
    table: pd.DataFrame, x: str, xlabel: str, tested: int | None = None
) -> Figure:
    """Columns ``real``, ``control`` and ``x``; the band spans the control draws.

    Given the number of ``tested`` examples, each accuracy gets its interval too.
    """
    figure, ax = panels()
    groups = table.assign(selectivity=table["real"] - table["control"]).groupby(x, sort=False)
    names = {"real": "real task", "control": "control task", "selectivity": "selectivity"}
    steps = range(groups.ngroups)
    for (column, label), look in zip(names.items(), CONDITIONS, strict=False):
        _mean_and_range(ax, steps, groups[column], label=label, **look)
        if tested and column != "selectivity":
            for step, accuracy in enumerate(groups[column].mean()):
                _error_bar(ax, step, _wilson(accuracy, tested), look["color"])
    ax.axhline(0.5, label="chance", **REFERENCE)
    ax.set_xticks(steps, table[x].unique())
    ax.set(xlabel=xlabel, ylabel="test accuracy, or its difference")
    legend_below(figure)
    return figure


def code_lengths(codes: Mapping[str, Sequence[Any]], baseline: str) -> Figure:
    """Cumulative bits and compression, as means over each name's repeats of a ``CodeLength``."""
    figure, (left, right) = panels(2, width_ratios=[3, 2])
    for x, ((name, repeats), look) in enumerate(zip(codes.items(), CONDITIONS, strict=False)):
        sent, bits = repeats[0].sent, np.mean([code.cumulative_bits for code in repeats], axis=0)
        left.plot([0, *sent], [0, *bits], ms=4, label=name, **look)
        ratios = np.array([code.compression for code in repeats])
        right.bar(name, ratios.mean(), color=look["color"])
        top = ratios.mean()
        if len(repeats) > 1:
            _error_bar(right, x, interval := mean_interval(ratios), GREY)
            top = interval.high
        label, above = f"{ratios.mean():.2f}×", (x, max(top, 1))
        right.annotate(label, above, (0, 3), textcoords="offset points", ha="center")
    plain = np.mean([code.baseline_bits for code in repeats])
    left.plot([0, sent[-1]], [0, plain], label=baseline, **REFERENCE)
    left.set(xlabel="labels sent", ylabel="bits so far", title="Cost of the labels")
    right.axhline(1, **REFERENCE)
    right.set(title="Compression", xlabel="signal in the features", ylabel="baseline bits / bits")
    right.margins(y=0.1)
    right.xaxis.grid(False)
    legend_below(figure)
    return figure


def walks(table: pd.DataFrame) -> Figure:
    """Columns ``case``, ``step`` and ``probability``."""
    figure, ax = panels()
    for (case, part), look in zip(table.groupby("case", sort=False), CONDITIONS, strict=False):
        ax.plot(part["step"], part["probability"], ms=4, label=f"{case} label", **look)
    ax.axhline(0.5, label="decision threshold", **REFERENCE)
    ax.set(xlabel="distance along the class-mean difference", ylabel="probe's P(class 1)")
    legend_below(figure)
    return figure


def steering(flips: pd.DataFrame, directions: pd.DataFrame, best: float) -> Figure:
    """How many points a diagonal step flips, and how many walks never fall, by direction.

    Where a step or a direction has several rows, a band spans them. A line marks the ``best``
    that XOR's walks reach.
    """
    figure, (left, right) = panels(2, sharey=True)
    by_step = flips.groupby("step")
    left.plot(by_step["formula"].mean(), color=GREY, label="formula")
    dots = CONDITIONS[1] | {"linestyle": ""}
    _mean_and_range(left, list(by_step.groups), by_step["probe"], ms=4, **dots)
    step, share = flips["step"].max(), by_step["probe"].mean().iloc[-1]
    left.annotate(f"{share:.0%}", (step, share), (0, -16), textcoords="offset points", ha="center")
    left.set(
        title="Class-0 points flipped",
        xlabel=r"step along $(1, -1)/\sqrt{2}$",
        ylabel="share of the starts",
    )
    for (case, part), look in zip(directions.groupby("case", sort=False), CONDITIONS, strict=False):
        rising = part.groupby("angle")["rising"]
        _mean_and_range(right, list(rising.groups), rising, ms=4, label=f"{case} label", **look)
    right.axhline(best, **REFERENCE)
    right.text(202, best + 0.025, f"XOR at best: {best:.0%}", ha="center", size=9)
    right.set(title="Walks that never fall", xlabel="direction (degrees)", xticks=range(0, 361, 90))
    percent(left.yaxis)
    legend_below(figure)
    return figure


def cut_accuracy(cuts: np.ndarray, measured: np.ndarray, exact: np.ndarray) -> Figure:
    """The accuracy of the diagonal line against where it cuts, on a sample and by the integral."""
    figure, ax = panels(height=3.0)
    ax.plot(cuts, exact, color=GREY, label="integral")
    ax.plot(cuts, measured, "o", color="black", ms=4, label="sample")
    ax.axhline(0.5, label="chance", **REFERENCE)
    ax.set(xlabel="cut along $u$", ylabel="accuracy")
    percent(ax.yaxis)
    legend_below(figure)
    return figure
