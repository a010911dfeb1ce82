"""One committed readability run, as the comparisons between runs and the scorecard read it."""

from functools import cached_property
from pathlib import Path

import pandas as pd

from probebook.metrics.intervals import Estimate
from probebook.storage.runs import load_run
from probebook_book.chapters.readability import comparisons
from probebook_book.scoring.rules import Z, around

# The note's figures on set sizes are for this coverage, and come from this score.
TARGET, SCORE = 0.9, "mass"


class Evidence:
    """The chapter's statistics, recomputed from the run's predictions."""

    def __init__(self, folder: Path) -> None:
        self.run = load_run(folder)
        self.settings = self.run.config["settings"]
        self.n, self.last = self.settings["n_test"], self.settings["checkpoints"][-1]
        self.predictions = self.run.table("predictions.csv.gz")
        self.results = comparisons.head_results(self.run.table("tuning.csv"), self.predictions)
        self.tests = comparisons.paired_tests(self.results, self.predictions)
        self.verdicts = comparisons.verdicts(self.tests, self.settings["margin"]).set_index("epoch")
        self.geometry = self.run.table("readability_metrics.csv").set_index("epoch")

    @cached_property
    def coverage(self) -> pd.DataFrame:
        """Coverage and size of every tuned head's sets at ``TARGET``, under each score."""
        return self.run.table("conformal_results.csv").query("target == @TARGET")

    @cached_property
    def size_differences(self) -> pd.DataFrame:
        """The best nonlinear head's mean set size minus the best linear head's, at ``TARGET``."""
        return self.run.table("conformal_size_differences.csv").query("target == @TARGET")

    @cached_property
    def as_reported(self) -> pd.DataFrame:
        """By epoch, the figures that the note reports, named as in ``published/``."""
        untuned = self.results.query("protocol == 'untuned'")
        accuracy = untuned.pivot(index="epoch", columns="head", values="accuracy")
        best = untuned.query("family == 'nonlinear'").groupby("epoch")["accuracy"].max()
        sets = self.coverage.query("score == @SCORE and head == 'logistic'").set_index("epoch")
        parts = [
            accuracy[["logistic", "linear_svm"]].assign(best_nonlinear=best),
            self.geometry[["rho_test", "margin_median"]],
            sets[["avg_set_size", "singleton_rate"]],
        ]
        return pd.concat(parts, axis=1)

    def correct(self, epoch: int, head: str) -> pd.Series:
        """Whether an untuned head gets each test image right."""
        return comparisons.correct(self.predictions, epoch, "untuned", head)

    def as_noted(self, epoch: int, against: str) -> pd.DataFrame:
        """The untuned nonlinear heads' tests against one baseline, from least gain to most."""
        chosen = (self.tests["epoch"] == epoch) & (self.tests["against"] == against)
        return self.tests[chosen].query("protocol == 'untuned'").sort_values(["delta", "best"])

    def rho(self, epoch: int) -> Estimate:
        """The within/between ratio on the test images."""
        return Estimate(*self.geometry.loc[epoch, ["rho_test", "rho_test_low", "rho_test_high"]])

    def margin(self, epoch: int) -> Estimate:
        """The median normalised margin, with the error of McGill, Tukey and Larsen (1978)."""
        names = [f"normalised_margin_{name}" for name in ("q25", "median", "q75")]
        lower, median, upper = self.geometry.loc[epoch, names]
        return around(median, Z * 0.93 * (upper - lower) / self.n**0.5)


def interval(row: pd.Series) -> Estimate:
    """One row's ``delta``, ``low`` and ``high``."""
    return Estimate(float(row["delta"]), float(row["low"]), float(row["high"]))
