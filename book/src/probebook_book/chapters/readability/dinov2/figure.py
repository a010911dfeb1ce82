"""The figure of the DINOv2 run."""

import pandas as pd
from matplotlib.figure import Figure

from probebook.plotting import looks, style
from probebook.plotting.style import bars, legend_below, panels


def by_block(results: pd.DataFrame, verdicts: pd.DataFrame, reported: float) -> Figure:
    """Both families' test errors beside the ``reported`` accuracy's, and the paired gain."""
    figure, (error, gain) = panels(2, 3.9)
    best = results[results["best"]]
    errors = best.assign(error=1 - best["accuracy"], low=1 - best["high"], high=1 - best["low"])
    for (family, part), shift in zip(errors.groupby("family"), (-0.1, 0.1), strict=True):
        label = "linear head" if family == "linear" else "best nonlinear head"
        marks = looks.FAMILIES[family] | {"label": label, "ms": 4, "lw": 1}
        error.errorbar(
            part["layer"] + shift, 100 * part["error"], bars(part, "error", 100), **marks
        )
    error.axhline(100 * (1 - reported), c="black", ls="--", lw=1, label="the paper's linear head")
    error.set(title="Error", ylabel="test error (%, log scale)", yscale="log")
    style.plain_log(error.yaxis)

    margin = 100 * verdicts["margin"].iloc[0]
    gain.axhspan(-margin, margin, color=looks.GREY, alpha=0.15, lw=0, label="equivalence margin")
    gain.axhline(0, **looks.REFERENCE)
    reach = bars(verdicts, "delta", 100)
    gain.errorbar(verdicts["layer"], 100 * verdicts["delta"], reach, fmt="ko", ms=4, lw=1)
    gain.set(title="Nonlinear gain", ylabel="points")
    for ax in figure.axes:
        ax.set(xlabel="block", xticks=verdicts["layer"])
    legend_below(figure)
    return figure
