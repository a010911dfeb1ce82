"""The chapter on interventions."""

import pandas as pd

from probebook.storage.runs import Run
from probebook_book.chapters.interventions import records
from probebook_book.chapters.interventions.checks import check
from probebook_book.chapters.interventions.settings import InterventionsSettings
from probebook_book.chapters.interventions.trials import rates
from probebook_book.runner.chapter import Chapter, NamedRun


def tables(run: Run) -> dict[str, pd.DataFrame]:
    """The verdicts, the steering and the error rates that follow from the records."""
    results = records.results_of(run)
    return {
        "layers.csv": records.stacked(results, "layers"),
        "steering.csv": records.stacked(results, "steering"),
        "rates.csv": rates(run.table(records.TRIALS)),
    }


INTERVENTIONS = Chapter(
    "interventions",
    InterventionsSettings,
    {"interventions-sst": NamedRun()},
    tables,
    check,
    shown="interventions-sst",
)
