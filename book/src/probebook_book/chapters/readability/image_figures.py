"""Pictures of single examples: the PCA panel, and images that heads disagree on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from probebook.plotting.looks import FAMILIES
from probebook.plotting.pictures import picture_of
from probebook.plotting.style import panels

# Paul Tol's muted colours and black, with orange for his sand, which the dark theme would lose.
# Ten are too many to tell by colour, so each has a marker.
_CLASS_COLOURS = "332288 88CCEE 44AA99 117733 999933 EE7733 CC6677 882255 AA4499 000000"
_CLASS_MARKERS = "os^vDPX<>*"

_STEPPER_CSS = """<style>
.pca-stepper {text-align: center}
.pca-stepper input {margin: 0 .25em 0 .8em}
.pca-stepper label {display: inline; cursor: pointer}
.pca-stepper > div {display: none; margin: .5em auto}
</style>"""


def pca_panel(points: pd.DataFrame, names: Sequence[str]) -> Figure:
    """One checkpoint's points, with each class named at its median."""
    figure, ax = panels(height=4.2, width=4.6)
    for label, part in points.groupby("label"):
        colour = f"#{_CLASS_COLOURS.split()[label]}"
        look = {"color": colour, "marker": _CLASS_MARKERS[label]}
        ax.scatter(part["pc1"], part["pc2"], s=18, lw=0, alpha=0.75, **look)
        box = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": colour, "alpha": 0.9}
        ax.text(*part[["pc1", "pc2"]].median(), names[label], ha="center", va="center", bbox=box)
    epoch, variance = points["epoch"].iloc[0], points["variance"].iloc[0]
    ax.set_title(f"Epoch {epoch}: {variance:.0%} of the variance")
    ax.set(xlabel="first principal axis", ylabel="second principal axis")
    return figure


def pca_stepper(points: pd.DataFrame, names: Sequence[str]) -> str:
    """HTML with one panel a checkpoint, switched by radio buttons: no script and no request."""
    buttons, images, rules = [], [], []
    for epoch, part in points.groupby("epoch"):
        key, checked = f"pca-epoch-{epoch}", " checked" if epoch == points["epoch"].max() else ""
        buttons.append(
            f'<input type="radio" name="pca-epoch" id="{key}"{checked}>'
            f'<label for="{key}">{epoch}</label>'
        )
        description = f"Test images on the first two principal axes at epoch {epoch}, by class"
        picture = picture_of(pca_panel(part, names), description)
        images.append(f'<div class="{key}">{picture.html}</div>')
        rules.append(f".pca-stepper #{key}:checked ~ .{key} {{display: block}}")
    return (
        f"{_STEPPER_CSS}<style>{' '.join(rules)}</style>"
        '<div class="pca-stepper" role="radiogroup" aria-label="Checkpoint">'
        f"<b>Epoch</b>{''.join(buttons + images)}</div>"
    )


def disagreements(table: pd.DataFrame, pixels: np.ndarray, names: Sequence[str]) -> Figure:
    """Each image under its true label, and above both heads' answers; a right one is bold."""
    columns, size = min(len(table), 6), pixels.shape[1]
    rows = -(-len(table) // columns)
    figure, axes = panels(columns, 1.25 * rows + 0.1, rows, 0.76 * columns, squeeze=False)
    for ax in axes.flat:
        ax.set_axis_off()
    for ax, image, row in zip(axes.flat, pixels, table.itertuples(), strict=False):
        ax.imshow(image, cmap="gray_r")
        ax.set_title(names[row.label], loc="center", fontsize=9, pad=2)
        for y, (family, look) in zip((1.16 * size, 1.38 * size), FAMILIES.items(), strict=True):
            guess = getattr(row, family)
            weight = "bold" if guess == row.label else "normal"
            ax.text(size / 2, y, names[guess], c=look["color"], weight=weight, ha="center", size=9)
    return figure
