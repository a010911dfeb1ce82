"""The chapter on words."""

import pandas as pd

from probebook.storage.runs import Run
from probebook_book.chapters.words.checks import check
from probebook_book.chapters.words.orderings import orderings
from probebook_book.chapters.words.settings import WordsSettings
from probebook_book.chapters.words.statistics import Evidence
from probebook_book.runner.chapter import Chapter, NamedRun


def tables(run: Run) -> dict[str, pd.DataFrame]:
    """The tables that follow from the records, by the names of their files."""
    return tables_of(Evidence(run))


def tables_of(evidence: Evidence) -> dict[str, pd.DataFrame]:
    """The same for the page, whose ``evidence`` has computed most of them already."""
    names = ("accuracy", "gains", "selectivity", "rivals", "conditional")
    found = {f"{name}.csv": getattr(evidence, name) for name in names}
    return found | {"orderings.csv": orderings(evidence)}


WORDS = Chapter("words", WordsSettings, {"words-ewt": NamedRun()}, tables, check, shown="words-ewt")
