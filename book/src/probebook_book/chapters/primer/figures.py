"""The primer's three pictures."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from probebook.metrics.paired import PairedTest
from probebook.metrics.rulings import ruling
from probebook.plotting.looks import CONDITIONS, FAMILIES, GREY, REFERENCE
from probebook.plotting.style import legend_below, panels


def two_by_two(baseline: np.ndarray, rival: np.ndarray, names: tuple[str, str]) -> Figure:
    """How many examples each pair of outcomes has. The two disagreements are in colour."""
    figure, ax = panels(height=3.1, width=4.4)
    cells = {
        (True, True): ("both right", "#EEEEEE", GREY),
        (True, False): (f"{names[0]} alone: $n_{{10}}$", FAMILIES["linear"]["color"], "white"),
        (False, True): (f"{names[1]} alone: $n_{{01}}$", FAMILIES["nonlinear"]["color"], "white"),
        (False, False): ("both wrong", "#EEEEEE", GREY),
    }
    for (first, second), (label, fill, ink) in cells.items():
        x, y, count = 1 - second, int(first), ((baseline == first) & (rival == second)).sum()
        ax.add_patch(Rectangle((x, y), 1, 1, fc=fill, ec="white", lw=4))
        ax.text(x + 0.5, y + 0.58, f"{count:,}", size=22, c=ink, ha="center", va="center")
        ax.text(x + 0.5, y + 0.24, label, c=ink, ha="center", va="center")
    ax.set(xlim=(0, 2), ylim=(0, 2), frame_on=False)
    ax.set_xticks([0.5, 1.5], [f"{names[1]} right", f"{names[1]} wrong"])
    ax.set_yticks([1.5, 0.5], [f"{names[0]}\nright", f"{names[0]}\nwrong"])
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.grid(False)
    return figure


def against_margin(tests: Mapping[str, PairedTest], margin: float) -> Figure:
    """Each test's interval and its ruling, over the band of differences that do not matter."""
    figure, ax = panels(height=1.1 + 0.55 * len(tests))
    ax.axvspan(-100 * margin, 100 * margin, color="#DDDDDD", label="within the margin")
    ax.axvline(0, label="no difference", **REFERENCE)
    for row, test in enumerate(tests.values()):
        ax.plot([100 * test.low, 100 * test.high], [row, row], color="black", lw=2)
        ax.plot(100 * test.delta, row, "o", color="black")
        place = (100 * test.delta, row), (0, 7)
        ax.annotate(ruling(test, margin), *place, textcoords="offset points", ha="center", size=11)
    ax.set_yticks(range(len(tests)), list(tests))
    ax.set(xlabel="gain in accuracy (points)", ylim=(len(tests) - 0.5, -0.8))
    ax.grid(False)
    legend_below(figure)
    return figure


def conformal_quantile(scores: np.ndarray, k: int, example: np.ndarray) -> Figure:
    """The calibration scores in order, beside one new ``example``'s score for each label."""
    figure, (left, right) = panels(2, 3.4, sharey=True)
    ordered = np.sort(scores)
    threshold, ranks = ordered[k - 1], np.arange(1, len(scores) + 1)
    left.plot(ranks, ordered, ".", color="black", ms=3)
    left.plot(k, threshold, "o", ms=9, mfc="none", color=CONDITIONS[2]["color"])
    left.annotate(f"rank {k}", (k, threshold), (-52, -16), textcoords="offset points")
    left.set(title="Calibration digits", xlabel="rank", ylabel="score: 1 − probability")
    inside = example <= threshold
    for rows, look, label in ((inside, CONDITIONS[2], "in"), (~inside, CONDITIONS[3], "not in")):
        right.bar(
            np.flatnonzero(rows), example[rows], color=look["color"], label=f"{label} the set"
        )
    right.set(title="One new digit", xlabel="candidate label", xticks=range(len(example)))
    for ax in (left, right):
        ax.axhline(threshold, label="threshold", **REFERENCE | {"color": "black"})
    legend_below(figure)
    return figure
