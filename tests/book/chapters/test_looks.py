from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex, to_rgb

from probebook.plotting import looks
from probebook_book.chapters.nonlinear import figures as nonlinear
from probebook_book.chapters.readability import figures as readability

# Machado, Oliveira and Fernandes (2009), at full severity; they act on linear RGB.
VISION = {
    "typical": np.eye(3),
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
TOGETHER = [
    list(looks.HEADS.values()),
    list(looks.CONDITIONS),
    [looks.backbone("pretrained"), looks.backbone("random-0")],
]


def distance(colours, vision):
    """The CIE76 difference between two colours, as seen with that vision."""
    rgb = np.array([to_rgb(colour) for colour in colours])
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = (linear @ np.transpose(VISION[vision])).clip(0, 1) @ TO_XYZ.T / TO_XYZ.sum(axis=1)
    x, y, z = np.diff(np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116), axis=0)[0]
    return np.linalg.norm([116 * y, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("vision", VISION)
@pytest.mark.parametrize("group", TOGETHER)
def test_what_shares_a_figure_differs_in_colour_and_in_marker(group, vision):
    for one, other in combinations(group, 2):
        assert distance([one["color"], other["color"]], vision) > 15
        assert one["marker"] != other["marker"]


def test_the_simulation_confuses_red_with_green():
    pair = ["#d62728", "#2ca02c"]
    assert distance(pair, "deutan") < 15 < distance(pair, "typical")


def test_no_colour_has_two_meanings():
    colours = [look["color"] for group in TOGETHER for look in group]
    assert len(set(colours)) == len(colours)


def test_a_probe_keeps_its_colour_between_chapters():
    table = pd.DataFrame({"case": ["XOR"], "linear": [0.5], "MLP": [1.0]})
    bars = nonlinear.accuracy_pairs(table, tested=240).axes[0].patches
    heads = pd.DataFrame({"head": ["logistic", "mlp"]})
    results = heads.assign(epoch=1, accuracy=0.8, low=0.7, high=0.9)
    lines = readability.head_accuracy_by_epoch(results).axes[0].lines
    for bar, line, family in zip(bars, lines, looks.FAMILIES.values(), strict=True):
        assert to_hex(bar.get_fc()).upper() == line.get_color() == family["color"]
