"""The figures of the interventions chapter."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from probebook.interventions import figures as shared
from probebook.interventions.files import costliest_layer
from probebook.plotting.looks import CONDITIONS, GREY, REFERENCE
from probebook.plotting.style import legend_below, named_bars, panels, percent

MODELS = {"pretrained": "Pretrained", "finetuned": "Fine-tuned"}
_CONCEPTS = {"sentiment": CONDITIONS[2], "length": CONDITIONS[0]}


def readable_and_used(layers: pd.DataFrame, margin: float) -> Figure:
    """A row for each model: both concepts' readability beside the cost of erasing them."""
    figure, axes = panels(2, 6.4, rows=2, sharex=True, sharey="col")
    for (left, right), (model, title) in zip(axes, MODELS.items(), strict=True):
        own = layers[layers["model"] == model]
        for concept, look in _CONCEPTS.items():
            _draw_concept(left, right, own[own["concept"] == concept], concept, look)
        left.axhline(own["probe_chance"].iloc[0], **REFERENCE)
        shared.draw_margin_and_verdicts(right, own, margin)
        left.set(title=f"{title}: can it be read?", ylabel="Probe's balanced accuracy")
        right.set(title=f"{title}: what does erasing it cost?", ylabel="Cost (points)")
        percent(left.yaxis)
    for ax in axes[-1]:
        ax.set(xlabel="Layer", xticks=layers["layer"].unique())
    legend_below(figure, 4)
    return figure


def _draw_concept(left: Any, right: Any, rows: pd.DataFrame, concept: str, look: Any) -> None:
    solid, at = look | {"linestyle": "-", "label": concept}, rows["layer"]
    hollow = look | {"linestyle": "--", "mfc": "white", "label": f"{concept}, after erasure"}
    left.errorbar(at, rows["before"], named_bars(rows, "before"), **solid)
    left.errorbar(at, rows["after"], named_bars(rows, "after"), **hollow)
    right.errorbar(at, 100 * rows["cost"], named_bars(rows, "cost", 100), **solid)
    for control in ("random", "shuffled"):
        cost = 100 * (rows["unedited"] - rows[control])
        right.plot(at, cost, color=GREY, linewidth=0.8, label="controls")


def steering(table: pd.DataFrame, layers: pd.DataFrame) -> Figure:
    """A row for each model, steered along sentiment."""
    figure, axes = panels(2, 6.2, rows=2, sharey="col")
    for (left, right), (model, title) in zip(axes, MODELS.items(), strict=True):
        own = f"model == '{model}' and concept == 'sentiment'"
        layer = costliest_layer(layers.query(own))
        shared.draw_response(left, table.query(own), layer)
        shared.draw_other_way(right, table.query(own))
        left.set_title(f"{title}: response at layer {layer}")
        right.set_title(f"{title}: moving the other way")
    legend_below(figure, 2)
    return figure
