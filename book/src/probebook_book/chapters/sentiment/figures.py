"""Figures of the sentiment chapter."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from probebook.plotting import looks
from probebook.plotting.looks import CONDITIONS, GREY, REFERENCE
from probebook.plotting.style import bars, legend_below, named_bars, panels, percent, plain_log
from probebook_book.chapters.sentiment.transfer import MEASURES

_POOLINGS = dict(zip(("mean", "max", "first", "last"), CONDITIONS, strict=True))
_FINETUNED = CONDITIONS[0] | {"marker": "D", "label": "fine-tuned"}
_LEXICAL = {
    "counts": CONDITIONS[3] | {"label": "token counts"},
    "tfidf": CONDITIONS[1] | {"label": "TF-IDF"},
    "bigrams": CONDITIONS[2] | {"label": "TF-IDF with bigrams"},
}


def _by_layer(ax: Any, table: pd.DataFrame, column: str, scale: float = 1) -> None:
    """A line with error bars for each backbone, shifted a little so that the bars stay apart."""
    groups = table.groupby("backbone", sort=False)
    for index, (backbone, part) in enumerate(groups):
        shifted = part["layer"] + 0.08 * (index - (groups.ngroups - 1) / 2)
        errors = bars(part, column, scale)
        ax.errorbar(shifted, scale * part[column], errors, elinewidth=1, **looks.backbone(backbone))
    ax.set(xlabel="layer", xticks=table["layer"].unique())


def _strict(curve: pd.DataFrame) -> pd.DataFrame:
    return curve.assign(
        accuracy=curve["own_accuracy"], low=curve["own_low"], high=curve["own_high"]
    )


def overview(curve: pd.DataFrame, baselines: pd.DataFrame) -> Figure:
    """Each layer's probe, against the levels of the lexical baselines."""
    figure, ax = panels(height=3.6)
    _by_layer(ax, _strict(curve), "accuracy")
    for row in baselines.query("baseline in ('tfidf', 'bigrams')").itertuples():
        ax.axhline(row.accuracy, lw=1.2, **_LEXICAL[row.baseline] | {"marker": ""})
    ax.set_ylabel("test accuracy")
    percent(ax.yaxis)
    legend_below(figure)
    return figure


def tuning_curves(tuning: pd.DataFrame) -> Figure:
    """Validation accuracy against C: the mean over layers, and their range."""
    figure, ax = panels(height=3.0)
    for backbone, part in tuning.groupby("backbone", sort=False):
        values = part.groupby("C")["validation_accuracy"].agg(["mean", "min", "max"])
        (line,) = ax.plot(values["mean"], **looks.backbone(backbone))
        ax.fill_between(values.index, values["min"], values["max"], fc=line.get_color(), alpha=0.15)
    ax.set(xscale="log", xlabel="C (larger is less regularised)", ylabel="validation accuracy")
    percent(ax.yaxis)
    legend_below(figure)
    return figure


def layer_curve(
    curve: pd.DataFrame, post: pd.DataFrame | None = None, fine_tuned: float | None = None
) -> Figure:
    """The source's figure: the bootstrap fits' mean and deviation, and the figures it quotes."""
    figure, ax = panels(height=3.9)
    for backbone, part in curve.groupby("backbone", sort=False):
        mean, sd, look = part["bootstrap_mean"], part["bootstrap_sd"], looks.backbone(backbone)
        ax.plot(part["layer"], mean, **look)
        ax.fill_between(part["layer"], mean - sd, mean + sd, fc=look["color"], alpha=0.2)
    for weights, part in [] if post is None else post.groupby("weights"):
        look = looks.backbone("random-0" if weights == "random" else weights)
        hollow = look | {"mfc": "none", "ms": 10, "label": f"the post, {weights}"}
        ax.plot(part["layer"], part["accuracy"], ls="", **hollow)
    if fine_tuned is not None:
        ax.axhline(fine_tuned, color=GREY, linestyle="--", linewidth=1.2)
        place = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
        label = "fine-tuned: quoted from another protocol"
        ax.annotate(label, (0, fine_tuned), (8, -12), color=GREY, **place)
    ax.set(xlabel="layer", ylabel="test accuracy", xticks=curve["layer"].unique())
    percent(ax.yaxis)
    legend_below(figure)
    return figure


def variations(table: pd.DataFrame, post: Mapping[tuple[str, int], float]) -> Figure:
    """A row for each backbone: accuracy by C with and without scaling, and by training size."""
    groups, first = table.groupby("backbone", sort=False), table["layer"].min()
    rows = groups.ngroups
    figure, axes = panels(3, 0.9 + 2.2 * rows, rows, sharex="col", sharey="row", squeeze=False)
    titles = {"standardised": "Standardised", "unscaled": "Not scaled", "size": "Fewer reviews"}
    for row, (backbone, part) in zip(axes, groups, strict=True):
        for ax, factor in zip(row, titles, strict=True):
            for layer, line in part[part["factor"] == factor].groupby("layer"):
                look = CONDITIONS[int(layer == first)] | {"label": f"layer {layer}"}
                ax.errorbar(line["value"], line["accuracy"], bars(line, "accuracy"), **look)
                if quoted := post.get((backbone.partition("-")[0], layer)):
                    label = f"the post, layer {layer}"
                    ax.axhline(quoted, label=label, **REFERENCE | {"color": look["color"]})
            ax.set(xscale="log", title=titles[factor])
        row[0].set_ylabel(f"accuracy, {backbone}")
        percent(row[0].yaxis)
    for bottom, factor in zip(axes[-1], titles, strict=True):
        bottom.set_xlabel("training reviews" if factor == "size" else "C")
    plain_log(axes[-1, -1].xaxis)
    legend_below(figure)
    return figure


def strict_curve(curve: pd.DataFrame, tests: pd.DataFrame) -> Figure:
    """Accuracy with each layer's own C, and each layer's paired gain over the one before."""
    steps = tests[tests["question"] == "step"]
    figure, axes = panels(1 + bool(len(steps)), 3.6, squeeze=False)
    _by_layer(axes[0, 0], _strict(curve), "accuracy")
    axes[0, 0].set(title="Each layer with its own C", ylabel="test accuracy")
    percent(axes[0, 0].yaxis)
    if len(steps):
        _by_layer(axes[0, 1], steps, "delta", 100)
        axes[0, 1].axhline(0, **REFERENCE)
        axes[0, 1].set(title="Gain over the layer before", ylabel="gain (points)")
    legend_below(figure)
    return figure


def random_models(layer0: pd.DataFrame | None, subsample: pd.DataFrame | None) -> Figure:
    """Several random models beside the pretrained one: at layer 0, and by layer on a subsample."""
    figure, axes = panels((layer0 is not None) + (subsample is not None), 3.6, squeeze=False)
    if layer0 is not None:
        ax = axes[0, 0]
        for place, (backbone, part) in enumerate(_strict(layer0).groupby("backbone", sort=False)):
            ax.errorbar(
                [place], part["accuracy"], bars(part, "accuracy"), **looks.backbone(backbone)
            )
        seeds = [name.partition("-")[2] or "none" for name in layer0["backbone"]]
        ax.set_xticks(range(len(seeds)), seeds)
        ax.set(title="Layer 0, all reviews", xlabel="seed of the random weights")
    if subsample is not None:
        _by_layer(axes[0, -1], _strict(subsample), "accuracy")
        axes[0, -1].set_title("All layers, subsample")
    for ax in axes.flat:
        percent(ax.yaxis)
    axes[0, 0].set_ylabel("test accuracy")
    legend_below(figure, 6)
    return figure


def poolings(table: pd.DataFrame) -> Figure:
    """Accuracy by layer under each pooling, in a panel for each backbone."""
    groups = table.groupby("backbone", sort=False)
    figure, axes = panels(groups.ngroups, 3.7, sharey=True, squeeze=False)
    for ax, (backbone, part) in zip(axes.flat, groups, strict=True):
        for pooling, line in part.groupby("pooling", sort=False):
            look = _POOLINGS[pooling] | {"label": pooling}
            ax.errorbar(line["layer"], line["accuracy"], bars(line, "accuracy"), **look)
        ax.axhline(0.5, label="chance", **REFERENCE)
        ax.set(title=backbone, xlabel="layer", xticks=part["layer"].unique())
    axes[0, 0].set_ylabel("test accuracy")
    percent(axes[0, 0].yaxis)
    legend_below(figure, 5)
    return figure


def bag_of_words(table: pd.DataFrame) -> Figure:
    """The layer-0 logit against the formula, and the misfit by length, for up to 2,000 reviews."""
    groups = table.groupby("backbone", sort=False)
    figure, axes = panels(2, 0.4 + 2.7 * groups.ngroups, groups.ngroups, squeeze=False)
    for (left, right), (backbone, part) in zip(axes, groups, strict=True):
        line = np.polynomial.Polynomial.fit(part["formula"], part["logit"], 1)
        shown = part.sample(min(len(part), 2000), random_state=0)
        look = {"s": 7, "c": looks.backbone(backbone)["color"], "lw": 0, "alpha": 0.5}
        left.scatter(shown["formula"], shown["logit"], **look)
        left.set(title=backbone, xlabel=r"$c^\top E w / T$", ylabel="the probe's logit")
        left.locator_params(axis="x", nbins=4)
        right.scatter(shown["tokens"], shown["logit"] - line(shown["formula"]), **look)
        right.axhline(0, **REFERENCE)
        right.set(xlabel="tokens read, $T$", ylabel="logit left over")
    return figure


def compression(table: pd.DataFrame) -> Figure:
    """How many times shorter the labels' code is with each layer's features than without."""
    figure, ax = panels(height=3.2)
    _by_layer(ax, table, "compression")
    ax.axhline(1, label="no features", **REFERENCE)
    ax.set_ylabel("compression of the labels")
    legend_below(figure)
    return figure


def finetuned_layers(frozen: pd.DataFrame, tuned: pd.DataFrame) -> Figure:
    """Each layer's accuracy before and after fine-tuning, and the paired gain.

    ``frozen`` has the accuracies. ``tuned`` has them too, and the gains as ``delta_*``.
    """
    figure, (both, gain) = panels(2, 3.6)
    before = looks.backbone("pretrained") | {"label": "frozen"}
    for table, look, shift in ((frozen, before, -0.04), (tuned, _FINETUNED, 0.04)):
        errors = bars(table, "accuracy")
        both.errorbar(table["layer"] + shift, table["accuracy"], errors, elinewidth=1, **look)
    both.set(title="A probe on each layer", ylabel="test accuracy")
    percent(both.yaxis)
    errors = named_bars(tuned, "delta", 100)
    gain.errorbar(tuned["layer"], 100 * tuned["delta"], errors, elinewidth=1, **_FINETUNED)
    gain.axhline(0, **REFERENCE)
    gain.set(title="Fine-tuned minus frozen", ylabel="gain (points)")
    for ax in (both, gain):
        ax.set(xlabel="layer", xticks=tuned["layer"])
    legend_below(figure)
    return figure


def transfer(accuracies: pd.DataFrame) -> Figure:
    """A panel for each measure: the probes by layer, and to their right the other classifiers."""
    figure, axes = panels(2, 6.2, 2, sharey="row")
    names = accuracies["probe"].str.extract(r"(?P<backbone>.+)\.layer(?P<layer>\d+)").dropna()
    by_layer = accuracies.join(names.astype({"layer": int}), how="inner")
    layers = by_layer["layer"].unique()
    step = max(np.ptp(layers), 4) / 12
    others = _LEXICAL | {"finetuned": _FINETUNED}
    for ax, (measure, title) in zip(axes.flat, MEASURES.items(), strict=True):
        _by_layer(ax, by_layer[by_layer["measure"] == measure], "accuracy")
        for place, (name, look) in enumerate(others.items(), start=2):
            row = accuracies[(accuracies["measure"] == measure) & (accuracies["probe"] == name)]
            if len(row):
                x, marks = [layers.max() + place * step], look | {"linestyle": "", "elinewidth": 1}
                ax.errorbar(x, row["accuracy"], bars(row, "accuracy"), **marks)
        ax.axvline(layers.max() + step, color=GREY, linewidth=0.6)
        ax.set_title(title)
        percent(ax.yaxis)
    for ax in axes[:, 0]:
        ax.set_ylabel("share right")
    legend_below(figure, 3)
    return figure
