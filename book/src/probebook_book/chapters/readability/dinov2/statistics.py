"""What follows from the DINOv2 run's predictions: accuracies, and a verdict for each block."""

from dataclasses import asdict
from pathlib import Path

import pandas as pd

from probebook.metrics.intervals import proportion
from probebook.metrics.paired import holm, paired_test
from probebook.metrics.rulings import ruling
from probebook.probes.selection import first_best
from probebook.storage.runs import Run, load_run
from probebook_book.chapters.readability.comparisons import verdict_table
from probebook_book.chapters.readability.dinov2.design import (
    LINEAR_HEAD,
    NAME,
    PREDICTIONS,
    probe_name,
)
from probebook_book.runner.locations import book_root


def committed(data: Path | None = None) -> Run | None:
    """The run in ``data``, by default the book's, with its statistics recomputed."""
    folder = (data or book_root() / "data") / NAME
    return restated(load_run(folder)) if folder.exists() else None


def restated(run: Run) -> Run:
    """A copy of ``run`` whose statistics and summary follow from its records."""
    run = Run(run.config, dict(run.files), run.source)
    predictions = run.table(PREDICTIONS)
    right = predictions.eq(predictions["label"], axis=0)
    results = run.put_table("head_results.csv", _head_results(run.table("tuning.csv"), right))
    margin = run.config["settings"]["margin"]
    verdicts = run.put_table("verdicts.csv", _verdicts(results, right, margin))
    title = "# The strict comparison on {dataset}, by block of {model}"
    blocks = title.format(**run.config["settings"]), verdicts.to_markdown(index=False)
    run.files["summary.md"] = ("\n\n".join(blocks) + "\n").encode()
    return run


def _head_results(tuning: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    """Each tuned head's test accuracy. ``best`` marks its family's pick on validation data."""
    table = tuning[tuning["tuned"]].drop(columns="tuned").reset_index(drop=True)
    table["family"] = ["linear" if head == LINEAR_HEAD else "nonlinear" for head in table["head"]]
    table[["accuracy", "low", "high"]] = [
        list(asdict(proportion(right[name])).values())
        for name in map(probe_name, table["layer"], table["head"])
    ]
    families = table.groupby(["layer", "family"])["validation_accuracy"]
    table["best"] = table.index.isin([first_best(scores.to_dict()) for _, scores in families])
    return table


def _verdicts(results: pd.DataFrame, right: pd.DataFrame, margin: float) -> pd.DataFrame:
    """The best nonlinear head against the linear one, with Holm's correction over the blocks."""
    rows = []
    for best in results.query("best and family == 'nonlinear'").itertuples():
        ours, theirs = (right[probe_name(best.layer, head)] for head in (best.head, LINEAR_HEAD))
        pair = {"layer": best.layer, "head": best.head, "baseline": LINEAR_HEAD}
        rows.append(pair | {"baseline_accuracy": theirs.mean()} | asdict(paired_test(ours, theirs)))
    tests = pd.DataFrame(rows)
    tests["p_holm"] = holm(tests["p_value"])
    tests["ruling"] = [ruling(test, margin, p_value=test.p_holm) for test in tests.itertuples()]
    return verdict_table(tests, margin)
