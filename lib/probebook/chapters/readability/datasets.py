"""Join the committed readability runs, one for each data set."""

import pandas as pd

from probebook.chapters.committed import committed_runs
from probebook.chapters.readability.evidence import Evidence


def across_datasets() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each run's strict verdicts, recomputed from its predictions, and its set-size differences."""
    verdicts, sizes = [], []
    for folder in reversed(committed_runs("readability")):
        study = Evidence(folder)
        differences = study.run.table("conformal_size_differences.csv")
        verdicts.append(study.verdicts.reset_index().assign(dataset=study.settings["dataset"]))
        sizes.append(differences.assign(dataset=study.settings["dataset"]))
    if not verdicts:
        return pd.DataFrame(), pd.DataFrame()
    return pd.concat(verdicts, ignore_index=True), pd.concat(sizes, ignore_index=True)
