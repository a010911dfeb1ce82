"""The figures of the atlas."""

from itertools import cycle
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from probebook.plotting import looks
from probebook.plotting.style import legend_below, panels, percent
from probebook_book.chapters.atlas.standings import STANDINGS

LOOKS: dict[str, looks.Look] = {
    "enough": looks.FAMILIES["linear"] | {"ms": 3.5},
    "open": {"color": "#333333", "marker": "o", "mfc": "none", "mew": 0.7, "ms": 3.8},
    "unread": {"color": "#A3A9B3", "marker": "x", "ms": 3.8},
    "more": looks.FAMILIES["nonlinear"] | {"ms": 4.5},
}
_AGAINST_TFIDF: dict[str, looks.Look] = {
    "better": {"color": looks.BACKBONES["pretrained"], "marker": ">", "label": "model wins"},
    "inconclusive": {"color": "#A3A9B3", "marker": "o", "label": "cannot be told apart"},
    "worse": {"color": looks.CONDITIONS[1]["color"], "marker": "<", "label": "TF-IDF wins"},
}
_SHORT = {
    "sentence-transformers/all-MiniLM-L6-v2": "MiniLM",
    "distilbert/distilbert-base-uncased": "DistilBERT",
    "EleutherAI/pythia-70m": "Pythia",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "SmolLM2",
}


def short_names(models: list[str]) -> dict[str, str]:
    """The last part of each model's name, if that tells them apart."""
    names = {model: _SHORT.get(model, PurePath(model).name or model) for model in models}
    return names if len(set(names.values())) == len(names) else {each: each for each in models}


def overview(verdicts: pd.DataFrame, margin: float) -> Figure:
    """A row for each concept, with a mark for each model: its accuracy, and its nonlinear gain."""
    figure, (left, right) = _by_concept(verdicts, 2)
    height = _heights(verdicts)
    for standing, look in LOOKS.items():
        own = verdicts["standing"] == standing
        look = look | {"label": STANDINGS[standing], "ls": ""}
        left.plot(verdicts["linear"][own], height[own], **look)
        right.plot(100 * verdicts["gap"][own], height[own], **look)
    left.axvline(0.5, **looks.REFERENCE)
    right.axvline(0, color=looks.GREY, lw=0.6)
    right.axvline(100 * margin, **looks.REFERENCE)
    left.set(title="Can it be read?", xlabel="Linear probe's balanced accuracy")
    right.set(title="Does a nonlinear head read it better?", xlabel="Its gain (points)")
    percent(left.xaxis)
    legend_below(figure, 4)
    return figure


def against_tfidf(verdicts: pd.DataFrame) -> Figure:
    """The same rows, with each model's lead over TF-IDF."""
    figure, ax = _by_concept(verdicts, 1)
    height = _heights(verdicts)
    for word, look in _AGAINST_TFIDF.items():
        own = verdicts["against_tfidf"] == word
        ax.plot(100 * verdicts["lead"][own], height[own], ls="", ms=3.8, **look)
    ax.axvline(0, color=looks.GREY, lw=0.6)
    ax.set_xlabel("Linear probe's lead over TF-IDF (points)")
    legend_below(figure, 3)
    return figure


def depths(curves: pd.DataFrame) -> Figure:
    """A panel for each kind of concept, with a curve for each model."""
    count = curves["kind"].nunique()
    columns, rows = min(count, 3), (count + 2) // 3
    figure, axes = panels(columns, 0.7 + 2.2 * rows, rows, sharex=True, squeeze=False)
    styles = model_looks(curves)
    for ax, (kind, own) in zip(axes.flat, curves.groupby("kind", sort=False), strict=False):
        for model, curve in own.groupby("model", sort=False):
            depth = curve["layer"] / curve["layer"].max()
            ax.plot(depth, curve["score"], **styles[str(model)] | {"marker": ""})
        ax.set_title(str(kind).capitalize())
        # A flat curve is to look flat, so no axis spans less than 20 points.
        low = min(own["score"].min() - 0.01, 0.8)
        ax.set_ylim(low, max(own["score"].max() + 0.01, low + 0.2))
        ax.locator_params(axis="y", steps=[1, 5, 10], nbins=5)
        percent(ax.xaxis)
        percent(ax.yaxis)
    for ax in axes.flat[count:]:
        ax.remove()
    for ax in axes[-1]:
        ax.set_xlabel("Share of the model's depth")
    for ax in axes[:, 0]:
        ax.set_ylabel("Balanced accuracy")
    legend_below(figure, 4)
    return figure


def shortcuts(verdicts: pd.DataFrame) -> Figure:
    """What each of two shortcuts adds to each audit's score."""
    figure, (left, right) = panels(2, 3.6)
    for model, look in model_looks(verdicts).items():
        own, look = verdicts[verdicts["model"] == model], look | {"linestyle": "", "ms": 3}
        left.plot(own["random_seen"], 100 * (own["random"] - own["together"]), **look)
        right.plot(own["by_validation"], 100 * (own["by_test"] - own["by_validation"]), **look)
    left.set(title="Copies on both sides of the split", ylabel="AUROC added (points)")
    left.set_xlabel("Test rows that also occur in training")
    right.set(title="The layer with the best test score", ylabel="Accuracy added (points)")
    right.set_xlabel("Accuracy when validation chooses")
    for ax in (left, right):
        ax.axhline(0, color=looks.GREY, lw=0.6)
        percent(ax.xaxis)
    legend_below(figure, 4)
    return figure


def beside_gemma(verdicts: pd.DataFrame) -> Figure:
    """Each audit's AUROC under the published split, against that of ``gemma`` in the paper."""
    figure, ax = panels(1, 4.6, width=5.6)
    for model, look in model_looks(verdicts).items():
        own = verdicts[verdicts["model"] == model]
        ax.plot(own["gemma"], own["random"], **look | {"linestyle": "", "ms": 3.5})
    ax.axline((1, 1), slope=1, **looks.REFERENCE)
    ax.set(xlabel="AUROC of Gemma-2-9B, as published", ylabel="AUROC of the small models")
    legend_below(figure, 4)
    return figure


def model_looks(table: pd.DataFrame) -> dict[str, looks.Look]:
    """By model. Those that a reader adds take the colours of the backbones."""
    names = short_names(list(table["model"].unique()))
    added = [{"color": each, "marker": "D", "linestyle": ":"} for each in looks.BACKBONES.values()]
    pairs = zip(names.items(), cycle([*looks.CONDITIONS, *added]), strict=False)
    return {model: look | {"label": name.replace("$", r"\$")} for (model, name), look in pairs}


def _heights(verdicts: pd.DataFrame) -> pd.Series:
    """Kinds, and the concepts within them, go from the best read to the worst."""
    means = {by: verdicts.groupby(by)["linear"].transform("mean") for by in ("kind", "concept")}
    order = verdicts.iloc[np.lexsort((-means["concept"], verdicts["kind"], -means["kind"]))]
    lines = pd.factorize(order["concept"])[0] + 2 * pd.factorize(order["kind"])[0]
    return pd.Series(lines, order.index).sort_index()


def _by_concept(verdicts: pd.DataFrame, columns: int) -> tuple[Figure, Any]:
    spans = _heights(verdicts).groupby(verdicts["kind"]).agg(["min", "max"]).sort_values("min")
    height = min(2.2 + 0.042 * spans["max"].max(), 9)
    figure, axes = panels(columns, height, sharey=True)
    for ax in figure.axes:
        for first, last in spans[::2].to_numpy():
            ax.axhspan(first - 1.5, last + 1.5, color="#F3F3F3", zorder=0)
        ax.set_yticks(spans.mean(axis=1), [kind.capitalize() for kind in spans.index])
        ax.set_ylim(spans["max"].max() + 1.5, -1.5)
        ax.tick_params(axis="y", length=0)
        ax.grid(False, axis="y")
    return figure, axes
