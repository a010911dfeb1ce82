"""The two figures of an intervention. The chapter draws on the same axes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from probebook.interventions.verdicts import USED
from probebook.plotting.looks import CONDITIONS, FAMILIES, GREY, REFERENCE
from probebook.plotting.style import legend_below, named_bars, panels, percent

_CONCEPT, _RANDOM, _SHUFFLED = CONDITIONS[2], CONDITIONS[1], CONDITIONS[3]


def erasure(layers: pd.DataFrame, margin: float) -> Figure:
    """Readability beside the cost of erasure, layer by layer."""
    figure, (left, right) = panels(2, height=4)
    draw_readability(left, layers)
    draw_cost(right, layers, margin)
    left.set_title("Can the concept be read?")
    right.set_title("What does erasing it cost?")
    legend_below(figure, 3)
    return figure


def draw_readability(ax: Any, layers: pd.DataFrame) -> None:
    """The probes' balanced accuracy before and after erasure."""
    before = FAMILIES["linear"] | {"label": "linear probe, unedited"}
    after = before | {"label": "linear probe, erased", "linestyle": "--", "mfc": "white"}
    nonlinear = FAMILIES["nonlinear"] | {"label": "MLP, erased", "linestyle": "--", "mfc": "white"}
    ax.errorbar(layers["layer"], layers["before"], named_bars(layers, "before"), **before)
    ax.errorbar(layers["layer"], layers["after"], named_bars(layers, "after"), **after)
    ax.plot(layers["layer"], layers["nonlinear"], **nonlinear)
    ax.axhline(layers["probe_chance"].iloc[0], **REFERENCE)
    ax.set(xlabel="Layer", ylabel="Balanced accuracy", xticks=_ticks(layers))
    percent(ax.yaxis)


def draw_cost(ax: Any, layers: pd.DataFrame, margin: float) -> None:
    """The balanced accuracy that the model loses to the eraser and to its controls, in points."""
    controls = {"random": ("random edits", _RANDOM), "shuffled": ("shuffled labels", _SHUFFLED)}
    for name, (label, look) in controls.items():
        ax.plot(layers["layer"], 100 * (layers["unedited"] - layers[name]), label=label, **look)
    look = _CONCEPT | {"linestyle": "-", "label": "concept erased"}
    ax.errorbar(layers["layer"], 100 * layers["cost"], named_bars(layers, "cost", 100), **look)
    draw_margin_and_verdicts(ax, layers, margin)
    ax.set(xlabel="Layer", ylabel="Cost (points)", xticks=_ticks(layers))


def draw_margin_and_verdicts(ax: Any, layers: pd.DataFrame, margin: float) -> None:
    """Shade the margin, and ring each cost whose verdict is ``used``."""
    ax.axhspan(-100 * margin, 100 * margin, color=GREY, alpha=0.15, linewidth=0, label="margin")
    used = layers[layers["verdict"] == USED]
    if len(used):
        ring = {"s": 130, "facecolors": "none", "edgecolors": "black", "label": "verdict: used"}
        ax.scatter(used["layer"], 100 * used["cost"], **ring)


def steering(table: pd.DataFrame, layer: int) -> Figure:
    """The dose against the response at ``layer``, and the texts that resist at every layer."""
    figure, (left, right) = panels(2, height=3.8)
    draw_response(left, table, layer)
    draw_other_way(right, table)
    left.set_title(f"Response at layer {layer}")
    right.set_title("Texts that move the other way")
    legend_below(figure, 2)
    return figure


def draw_response(ax: Any, table: pd.DataFrame, layer: int) -> None:
    """The mean change in the watched answer's probability, with the middle 80% of the texts."""
    looks = {
        "random": ("random directions", _RANDOM),
        "concept": ("class-mean direction", _CONCEPT),
    }
    for direction, (label, look) in looks.items():
        rows = table[(table["layer"] == layer) & (table["direction"] == direction)]
        curve = 100 * rows.set_index("dose")[["change", "low", "high"]]
        curve = curve.reindex(sorted([0, *curve.index]), fill_value=0)
        ax.fill_between(
            curve.index, curve["low"], curve["high"], color=look["color"], alpha=0.2, linewidth=0
        )
        ax.plot(curve.index, curve["change"], label=label, **look)
    ax.set(xlabel="Dose (class-mean differences)", ylabel="Change in probability (points)")


def draw_other_way(ax: Any, table: pd.DataFrame) -> None:
    """The share of texts that move against the mean, averaged over the doses."""
    shares = table.pivot_table("other_way", "layer", "direction")
    ax.plot(shares.index, shares["random"], label="random directions", **_RANDOM)
    ax.plot(shares.index, shares["concept"], label="class-mean direction", **_CONCEPT)
    ax.set(xlabel="Layer", ylabel="Share of texts", xticks=_ticks(table))
    ax.set_ylim(-0.02, max(0.6, ax.get_ylim()[1]))
    percent(ax.yaxis)


def _ticks(table: pd.DataFrame) -> np.ndarray:
    layers = table["layer"].unique()
    return layers[:: 1 + len(layers) // 14]
