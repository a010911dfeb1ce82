"""The atlas."""

import pandas as pd

from probebook.storage.runs import Run
from probebook_book.chapters.atlas import records
from probebook_book.chapters.atlas.checks import check
from probebook_book.chapters.atlas.settings import AtlasSettings
from probebook_book.chapters.atlas.standings import verdicts
from probebook_book.chapters.atlas.statistics import curves, rates
from probebook_book.runner.chapter import Chapter, NamedRun


def tables(run: Run) -> dict[str, pd.DataFrame]:
    """The tables that follow from the records, by the names of their files."""
    found, scans = verdicts(run), records.table(run, records.SCANS)
    return {"verdicts.csv": found, "rates.csv": rates(found), "curves.csv": curves(scans, found)}


ATLAS = Chapter("atlas", AtlasSettings, {"atlas": NamedRun()}, tables, check, shown="atlas")
