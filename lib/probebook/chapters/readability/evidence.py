"""One readability run, with the tables that its rows are read from."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from probebook.chapters.readability import comparisons, uncertainty
from probebook.metrics.intervals import Estimate
from probebook.storage.runs import load_run

HEADS = "readability#fit-the-heads"
GEOMETRY = "readability#what-training-does-to-the-features"
AS_NOTED = "readability#the-comparison-as-the-note-made-it"
STRICT = "readability#the-strict-comparison"
SETS = "readability#does-a-nonlinear-head-know-more-about-its-own-doubt"


class Evidence:
    """The chapter's statistics, recomputed from the run's predictions."""

    def __init__(self, folder: Path) -> None:
        self.run = load_run(folder)
        self.settings = self.run.config["settings"]
        self.n, self.last = self.settings["n_test"], self.settings["checkpoints"][-1]
        self.predictions = self.run.table("predictions.csv.gz")
        self.results = comparisons.head_results(self.run.table("tuning.csv"), self.predictions)
        self.resampling = {"draws": self.settings["bootstrap_draws"], "seed": self.settings["seed"]}
        self.tests = comparisons.paired_tests(self.results, self.predictions, **self.resampling)
        self.verdicts = comparisons.verdicts(self.tests, self.settings["margin"]).set_index("epoch")
        self.geometry = self.run.table("readability_metrics.csv").set_index("epoch")

    @cached_property
    def sets(self) -> pd.DataFrame:
        """Every evaluation image's conformal sets."""
        return self.run.table("conformal_sets.csv.gz")

    @cached_property
    def coverage(self) -> pd.DataFrame:
        """Coverage and size under the rank score, which is the one that the note defines."""
        return uncertainty.conformal_results(self.sets.filter(regex="^(epoch|head|label|rank@)"))

    def sizes(self, epoch: int, score: str, target: float) -> np.ndarray:
        """The size of each of logistic regression's sets."""
        chosen = (self.sets["epoch"] == epoch) & (self.sets["head"] == "logistic")
        return np.bitwise_count(self.sets.loc[chosen, f"{score}@{target:g}"].to_numpy()).astype(int)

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

    def median(self, epoch: int, name: str) -> tuple[float, float]:
        """A median margin, and its standard error (McGill, Tukey and Larsen, 1978)."""
        at = self.geometry.loc[epoch]
        return at[f"{name}_median"], 0.8 * (at[f"{name}_q75"] - at[f"{name}_q25"]) / self.n**0.5


def interval(row: pd.Series, value: str = "delta") -> Estimate:
    """One row's ``value``, ``low`` and ``high``."""
    return Estimate(float(row[value]), float(row["low"]), float(row["high"]))
