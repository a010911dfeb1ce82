"""Figures of an audit."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from probebook.auditing.scores import metric_of
from probebook.auditing.wording import HEADS
from probebook.plotting.looks import CONDITIONS, FAMILIES, GREY, REFERENCE
from probebook.plotting.style import bars, legend_below, named_bars, panels, percent

_DIFFERENCE: dict[str, Any] = {"fmt": "D", "color": "black"}


def _own(table: pd.DataFrame) -> pd.DataFrame:
    """The layers' rows, numbered from 0, which is where they are drawn."""
    return table[table["layer"] != "overall"].reset_index(drop=True)


def _layer_axis(ax: Any, table: pd.DataFrame) -> None:
    ticks = table["layer"].iloc[:: 1 + len(table) // 14]
    ax.set_xticks(ticks.index, ticks.astype(str))
    ax.set(xlabel="layer", xlim=(-0.6, len(table) - 0.4))


def _score_axis(ax: Any, table: pd.DataFrame) -> None:
    """R² has no lower bound, and one wild layer must not flatten the others."""
    metric = metric_of(table.iloc[0])
    bottom, top = ax.get_ylim()
    ax.set(ylabel=metric.name, ylim=(max(bottom, -1.05), min(max(top, 0.05), 1.05)))
    if metric.sign == "%":
        percent(ax.yaxis)
    _layer_axis(ax, table)


def _differences(ax: Any, table: pd.DataFrame, name: str, label: str, margins: list[float]) -> None:
    metric = metric_of(table.iloc[0])
    scale, unit = metric.scale, metric.unit or metric.name
    ax.errorbar(table.index, scale * table[name], named_bars(table, name, scale), **_DIFFERENCE)
    for margin in margins:
        ax.axhline(scale * margin, color=GREY, linestyle="--", linewidth=1.2, label="margin")
    ax.axhline(0, **REFERENCE)
    ax.set_ylabel(f"{label} ({unit})")
    _layer_axis(ax, table)


def accuracy(verdicts: pd.DataFrame, margin: float) -> Figure:
    """Both heads against the null, and their paired difference against the margin."""
    figure, (left, right) = panels(2, 3.5)
    table = _own(verdicts)
    if "linear_null_95" in table:
        null = table[["linear_null_95", "nonlinear_null_95"]].max(axis=1)
        look = {
            "fill": True,
            "color": "#E4E4E4",
            "label": "shuffled labels, to the 95th percentile",
        }
        edges = np.arange(len(table) + 1) - 0.5
        left.stairs(null, edges, baseline=table["chance"].iloc[0], **look).sticky_edges.y.clear()
    left.axhline(table["chance"].iloc[0], **REFERENCE)
    for shift, (kind, head) in zip((-0.06, 0.06), FAMILIES.items(), strict=True):
        errors = named_bars(table, kind)
        left.errorbar(table.index + shift, table[kind], errors, elinewidth=1, **head)
    _score_axis(left, table)
    _differences(right, table, "gap", "nonlinear minus linear", [margin])
    left.set_title("Can the label be read?")
    right.set_title("Is a line enough?")
    legend_below(figure)
    return figure


def transfer(scores: pd.DataFrame, kind: str = "linear") -> Figure:
    """One kind of head on held-out examples and on the test set."""
    figure, ax = panels(height=3.2)
    table = _own(scores[scores["kind"] == kind])
    _curves(ax, table, {"held_out": "held out from the training set", "test": "test set"})
    ax.axhline(table["chance"].mean(), label="chance", **REFERENCE)
    _score_axis(ax, table)
    if "test_classes" in table and table["test_classes"].iloc[0] == 1:
        ax.set_ylabel("recall")
    ax.set_title(f"Does the {HEADS[kind]} transfer?")
    legend_below(figure)
    return figure


def comparison(scores: pd.DataFrame, names: tuple[str, str], margin: float) -> Figure:
    """Two audits' linear probes by layer, and their paired difference at the layers they share."""
    figure, (left, right) = panels(2, 3.5)
    table = _own(scores)
    _curves(left, table, dict(zip("ab", names, strict=True)))
    _score_axis(left, table)
    # The overall difference stands first: it is the one that decides, and there always is one.
    shared = scores.dropna(subset="delta").replace({"layer": {"overall": "best"}})
    _differences(right, shared.reset_index(drop=True), "delta", "A minus B", [-margin, margin])
    left.set_title("The linear probes")
    right.set_title("Their paired difference")
    legend_below(figure, 3)
    for text in figure.legends[0].get_texts():  # The names are the user's, and no formulas.
        text.set_parse_math(False)
    return figure


def _curves(ax: Any, table: pd.DataFrame, labels: dict[str, str]) -> None:
    for shift, (name, label), look in zip((-0.04, 0.04), labels.items(), CONDITIONS, strict=False):
        part = table.dropna(subset=name)
        errors = named_bars(part, name)
        ax.errorbar(part.index + shift, part[name], errors, elinewidth=1, label=label, **look)


def evidence(codes: pd.DataFrame, sizes: pd.DataFrame) -> Figure:
    """Compression, the within-between ratio and conformal set sizes, by layer."""
    figure, axes = panels(3, 2.9)
    look: dict[str, Any] = {"marker": "D", "color": "black"}
    axes[0].errorbar(codes.index, codes["compression"], named_bars(codes, "compression"), **look)
    axes[0].axhline(1, **REFERENCE)
    axes[1].plot(codes.index, codes["within_between"].replace(np.inf, np.nan), **look)
    axes[1].axhline(0, **REFERENCE)
    for shift, (kind, head) in zip((-0.06, 0.06), FAMILIES.items(), strict=True):
        part = _own(sizes[sizes["kind"] == kind])
        axes[2].errorbar(part.index + shift, part["size"], bars(part, "size"), **head)
    titles = ("compression of the labels", "within / between classes", "labels in a 90% set")
    for ax, title in zip(axes, titles, strict=True):
        ax.set_ylabel(title)
        _layer_axis(ax, codes)
    legend_below(figure)
    return figure
