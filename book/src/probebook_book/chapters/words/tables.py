"""The statistics that the page saves with a run, and that ``verify`` computes again."""

import pandas as pd

from probebook_book.chapters.words.orderings import orderings
from probebook_book.chapters.words.statistics import Evidence


def tables(evidence: Evidence) -> dict[str, pd.DataFrame]:
    """The tables that follow from the records, by the names of their files."""
    names = ("accuracy", "gains", "selectivity", "rivals", "conditional")
    found = {f"{name}.csv": getattr(evidence, name) for name in names}
    return found | {"orderings.csv": orderings(evidence)}
