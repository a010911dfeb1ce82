"""The two chapters that count the audit's mistakes on data whose truth is known."""

import pandas as pd

from probebook.storage.runs import Run
from probebook_book.chapters.calibration import rates
from probebook_book.chapters.calibration.checks import check
from probebook_book.chapters.calibration.settings import CalibrationSettings, RegressionSettings
from probebook_book.runner.chapter import Chapter, NamedRun


def tables(run: Run) -> dict[str, pd.DataFrame]:
    """The rates that follow from the trials."""
    trials = run.table("trials.csv.gz")
    return {
        "outcomes.csv": rates.outcomes(trials),
        "error_rates.csv": rates.error_rates(trials),
        "coverage.csv": rates.coverage(trials),
    }


CALIBRATION, REGRESSION = (
    Chapter(each.chapter, each, {name: NamedRun()}, tables, check, shown=name)
    for name, each in (
        ("calibration-verdicts", CalibrationSettings),
        ("regression-verdicts", RegressionSettings),
    )
)
