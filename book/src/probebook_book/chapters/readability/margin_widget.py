"""A slider for the equivalence margin. ``ruling`` gives each stop's verdicts beforehand."""

from pathlib import Path

import numpy as np
import pandas as pd

from probebook.metrics.rulings import ruling
from probebook_book.reporting.templates import render_html

_WINNER = {"better": "nonlinear wins", "worse": "linear wins"}


def margin_widget(verdicts: pd.DataFrame, margin: float) -> str:
    """HTML for the strict tests, with margins from a tenth of ``margin`` to three times as much."""
    tests = list(verdicts.itertuples())
    margins = [each for each in margin * np.arange(1, 31) / 10 if each < 1]
    per_unit = 48 / margins[-1]  # The picture runs from 0 to 100, with no difference at 50.
    stops = []
    for each in margins:
        rulings = [ruling(test, each, p_value=test.p_holm) for test in tests]
        words = [_WINNER.get(found, found) for found in rulings]
        stops.append({"points": f"{100 * each:.3g}", "half": per_unit * each, "verdicts": words})
    rows = [
        {"epoch": test.epoch, "text": f"{100 * test.delta:+.2f}".replace("-", "−")}
        | {"low": 50 + per_unit * test.low, "high": 50 + per_unit * test.high}
        for test in tests
    ]
    whole = margins[9::10]
    ticks = [
        {"x": 50 + per_unit * each, "text": f"{100 * each:.3g}".replace("-", "−")}
        for each in sorted([0, *whole, *np.negative(whole)])
    ]
    template = Path(__file__).with_suffix(".html")
    return render_html(template, stops=stops, rows=rows, ticks=ticks, start=9)
