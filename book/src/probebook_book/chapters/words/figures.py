"""The figures of the words chapter."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from probebook.plotting import looks
from probebook.plotting.style import bars, legend_below, panels, percent
from probebook_book.chapters.words.records import BACKBONES

_BACKBONES = {
    "pretrained": looks.backbone("pretrained"),
    "random": looks.backbone("random-0") | {"label": "random weights"},
}
_SUBSETS = {"all": "All words", "unseen": "Unseen words", "ambiguous": "Ambiguous words"}
_TITLES = {"pretrained": "Pretrained", "random": "Random weights"}


def overview(accuracy: pd.DataFrame, selectivity: pd.DataFrame) -> Figure:
    """Accuracy beside selectivity, for the linear probe."""
    figure, (left, right) = panels(2, 3.3)
    _draw_accuracy(left, accuracy[accuracy["words"] == "all"])
    for backbone, rows in selectivity[selectivity["probe"] == "linear"].groupby("backbone"):
        _draw(right, rows, _BACKBONES[str(backbone)], 100)
    left.set(title="Can the tag be read?", ylabel="Accuracy")
    right.set(title="Is that more than memory?", ylabel="Selectivity (points)")
    legend_below(figure, 3)
    return figure


def accuracy_by_subset(accuracy: pd.DataFrame) -> Figure:
    """A panel for each kind of test word."""
    subsets = accuracy["words"].unique()
    figure, axes = panels(len(subsets), 3.3, sharey=True, squeeze=False)
    for ax, subset in zip(axes[0], subsets, strict=True):
        _draw_accuracy(ax, accuracy[accuracy["words"] == subset])
        ax.set_title(_SUBSETS[subset])
    axes[0, 0].set_ylabel("Accuracy")
    legend_below(figure, 3)
    return figure


def selectivity_by_probe(selectivity: pd.DataFrame) -> Figure:
    """A panel for each backbone. Wider MLPs are drawn in stronger colour."""
    figure, axes = panels(2, 3.5, sharey=True)
    mlps = selectivity["probe"].unique()[1:]
    styles = {"linear": looks.FAMILIES["linear"]}
    for rank, name in enumerate(mlps):
        look = {"label": name, "marker": "v^sPX"[rank % 5], "alpha": (rank + 2) / (len(mlps) + 1)}
        styles[name] = looks.FAMILIES["nonlinear"] | look
    for ax, backbone in zip(axes, BACKBONES, strict=True):
        own = selectivity[selectivity["backbone"] == backbone]
        for probe, rows in own.groupby("probe", sort=False):
            _draw(ax, rows, styles[str(probe)], 100)
        ax.set_title(_TITLES[backbone])
    axes[0].set_ylabel("Selectivity (points)")
    legend_below(figure)
    return figure


def code_lengths(codes: pd.DataFrame) -> Figure:
    """A panel for each probe, with the real task and the control."""
    figure, axes = panels(2, 3.8, sharey=True)
    for ax, (probe, own) in zip(axes, codes.groupby("probe", sort=False), strict=True):
        for (backbone, task), rows in own.groupby(["backbone", "task"], sort=False):
            look = _BACKBONES[backbone] | {"label": f"{backbone}, {task} task"}
            _draw(ax, rows, look | ({"ls": "--", "mfc": "white"} if task == "control" else {}))
        ax.axhline(own["plain"].iloc[0], label="real task, no features", **looks.REFERENCE)
        ax.set(title=f"Coded by the {probe} probe", ylim=(0, None))
    axes[0].set_ylabel("Bits per word")
    legend_below(figure, 3)
    return figure


def conditional_gain(conditional: pd.DataFrame) -> Figure:
    """What each layer adds to layer 0."""
    figure, ax = panels(1, 3.2)
    for backbone, rows in conditional.groupby("backbone"):
        _draw(ax, rows, _BACKBONES[str(backbone)])
    ax.axhline(0, **looks.REFERENCE)
    ax.set_ylabel("Bits per word saved, given layer 0")
    legend_below(figure)
    return figure


def _draw_accuracy(ax: Any, accuracy: pd.DataFrame) -> None:
    for backbone, look in _BACKBONES.items():
        _draw(ax, accuracy[accuracy["backbone"] == backbone], look)
    lookup = accuracy.loc[accuracy["backbone"] == "none", "value"].item()
    ax.axhline(lookup, label="most frequent tag", **looks.REFERENCE)
    percent(ax.yaxis)


def _draw(ax: Any, rows: pd.DataFrame, look: looks.Look, scale: float = 1) -> None:
    ax.errorbar(rows["layer"], scale * rows["value"], bars(rows, "value", scale), **look)
    ax.set(xlabel="Layer", xticks=rows["layer"][:: 1 + len(rows) // 14])
