"""A line that the reader drags through the XOR points."""

from pathlib import Path

import numpy as np

from probebook.plotting.looks import CONDITIONS, FAMILIES
from probebook_book.reporting.templates import render_html


def line_widget(Z: np.ndarray, y: np.ndarray) -> str:
    """HTML for points of two features and two classes, which scores the line as it moves."""
    return render_html(
        Path(__file__).with_suffix(".html"),
        points=np.column_stack([Z.round(2), y]).tolist(),
        colours=[look["color"] for look in CONDITIONS[:2]],
        ink=FAMILIES["linear"]["color"],
    )
