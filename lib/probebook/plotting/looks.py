"""What each colour means. A colour keeps its meaning on every page, and a marker repeats it.

Heads take Okabe and Ito's colours: blues if they are linear, and the others if not. Backbones and
conditions take colours that no head has.
"""

from typing import Any

Look = dict[str, Any]

HEADS: dict[str, Look] = {
    "logistic": {"color": "#0072B2", "marker": "o", "label": "logistic regression"},
    "linear_svm": {"color": "#56B4E9", "marker": "D", "label": "linear SVM"},
    "knn": {"color": "#009E73", "marker": "^", "label": "kNN"},
    "random_forest": {"color": "#E69F00", "marker": "v", "label": "random forest"},
    "rbf_svm": {"color": "#CC79A7", "marker": "P", "label": "RBF-SVM"},
    "mlp": {"color": "#D55E00", "marker": "s", "label": "MLP"},
}
# The best head of a family looks like the family's usual probe.
FAMILIES: dict[str, Look] = {
    "linear": HEADS["logistic"] | {"label": "linear"},
    "nonlinear": HEADS["mlp"] | {"label": "nonlinear"},
}
BACKBONES = {"pretrained": "#542788", "random": "#999933"}
# For whatever else a figure compares: data sets, tasks, labels, layers, poolings.
CONDITIONS: tuple[Look, ...] = (
    {"color": "#000000", "marker": "o", "linestyle": "-"},
    {"color": "#A67C52", "marker": "s", "linestyle": "--"},
    {"color": "#882255", "marker": "^", "linestyle": "-."},
    {"color": "#A3A9B3", "marker": "v", "linestyle": "-"},
)
GREY = "#6B6B6B"
REFERENCE: Look = {"color": GREY, "linestyle": ":", "linewidth": 1.2}


def backbone(name: str) -> Look:
    """``pretrained``, or ``random-SEED``: random models share a colour and differ in marker."""
    if name == "pretrained":
        return {"color": BACKBONES[name], "marker": "o", "label": name}
    marker = "s^vPX"[int(name.partition("-")[2]) % 5]
    return {"color": BACKBONES["random"], "marker": marker, "label": name}
