"""What follows from the DINOv2 run's predictions: accuracies, and a verdict for each block."""

from dataclasses import asdict

import pandas as pd

from probebook.metrics.paired import paired_test
from probebook.storage.runs import Run
from probebook_book.chapters.readability.comparisons import ruled, scored_heads
from probebook_book.chapters.readability.dinov2.design import LINEAR_HEAD, probe_name
from probebook_book.chapters.readability.records import PREDICTIONS
from probebook_book.runner.chapter import Tables
from probebook_book.runner.checking.tables import as_stored


def tables(run: Run) -> Tables:
    """The run's statistics and its summary."""
    design, predictions = run.config["settings"], run.table(PREDICTIONS)
    right = predictions.eq(predictions["label"], axis=0)
    results = as_stored(_head_results(run.table("tuning.csv"), right))
    verdicts = as_stored(_verdicts(results, right, design["margin"]))
    title = "# The strict comparison on {dataset}, by block of {model}".format(**design)
    summary = f"{title}\n\n{verdicts.to_markdown(index=False)}\n"
    return {"head_results.csv": results, "verdicts.csv": verdicts, "summary.md": summary.encode()}


def _head_results(tuning: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    """Each tuned head's test accuracy. ``best`` marks its family's pick on validation data."""
    table = tuning[tuning["tuned"]].drop(columns="tuned").reset_index(drop=True)
    hits = [right[probe_name(row.layer, row.head)] for row in table.itertuples()]
    return scored_heads(table, hits, "layer", "validation_accuracy")


def _verdicts(results: pd.DataFrame, right: pd.DataFrame, margin: float) -> pd.DataFrame:
    """The best nonlinear head against the linear one, with Holm's correction over the blocks."""
    rows = []
    for best in results.query("best and family == 'nonlinear'").itertuples():
        ours, theirs = (right[probe_name(best.layer, head)] for head in (best.head, LINEAR_HEAD))
        pair = {"layer": best.layer, "head": best.head, "baseline": LINEAR_HEAD}
        rows.append(pair | {"baseline_accuracy": theirs.mean()} | asdict(paired_test(ours, theirs)))
    return ruled(pd.DataFrame(rows), margin)
