"""Join the committed readability runs, one for each data set."""

import pandas as pd

from probebook.chapters.committed import committed_runs
from probebook.chapters.readability import comparisons
from probebook.storage.runs import load_run


def across_datasets() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each run's strict verdicts, recomputed from its predictions, and its set-size differences."""
    verdicts, sizes = [], []
    for folder in reversed(committed_runs("readability")):
        run = load_run(folder)
        settings, predictions = run.config["settings"], run.table("predictions.csv.gz")
        resampling = settings["bootstrap_draws"], settings["seed"]
        results = comparisons.head_results(run.table("tuning.csv"), predictions)
        tests = comparisons.paired_tests(results, predictions, *resampling)
        pairs = comparisons.verdicts(tests, settings["margin"])
        differences = run.table("conformal_size_differences.csv")
        verdicts.append(pairs.assign(dataset=settings["dataset"]))
        sizes.append(differences.assign(dataset=settings["dataset"]))
    if not verdicts:
        return pd.DataFrame(), pd.DataFrame()
    return pd.concat(verdicts, ignore_index=True), pd.concat(sizes, ignore_index=True)
