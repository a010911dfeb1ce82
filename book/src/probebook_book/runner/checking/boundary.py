"""Compare committed predictions with a linear probe's scores, allowing for rounding."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from probebook_book.runner.checking.tables import place

LOGIT_TOLERANCE = 0.02


def disagreements(
    file: str,
    sample: pd.DataFrame,
    probe: str,
    scores: np.ndarray,
    tolerance: float = LOGIT_TOLERANCE,
    excusable: float = 1 / 500,
) -> Iterator[str]:
    """The rows of ``sample`` at which the column ``probe`` is not the class with the best score.

    ``scores`` is (rows, classes). A class within ``tolerance`` of the best is accepted too, but
    only for one row and the ``excusable`` share of all: weights of zero would otherwise excuse any
    prediction. A probe that gives one answer throughout claims nothing, and may sit on its boundary
    everywhere.
    """
    said, best = sample[probe].to_numpy(), scores.argmax(axis=1)
    chosen = said[:, None] == np.arange(scores.shape[1])
    behind = scores.max(axis=1) - np.where(chosen, scores, -np.inf).max(axis=1)
    wrong = ~(behind <= tolerance)  # Written so that a NaN is wrong.
    excused = (said != best) & ~wrong
    if excused.sum() > 1 + len(sample) * excusable and len(set(said)) > 1:
        wrong |= excused
    for row in np.flatnonzero(wrong).tolist():
        yield (
            f"{place(file, sample, row)}: {probe} is {said[row]}, but the model gives {best[row]}, "
            f"by {behind[row]:.3g} in the logit"
        )
